"""Many values of reg on many folds. Each fold's solver starts from its previous answer."""

from collections.abc import Callable, Sequence
from math import log10

import numpy as np

from firstsight.linear.solver import Solution, Solver
from firstsight.utils.parallel import parallel_map, thread_count

_GRID_SIZE = 6
_MOST_GROWTH = 8


def solve_folds(solvers: Sequence[Solver], reg: float, tol: float) -> list[Solution]:
    """Whole folds go to the threads, which beats sharing each pass, until too few are left."""
    even = len(solvers) - len(solvers) % thread_count()
    solutions = list(parallel_map(lambda solver: solver.solve(reg, tol), solvers[:even]))
    return solutions + [solver.solve(reg, tol) for solver in solvers[even:]]


def walk_grid(
    solver: Solver, score: Callable[[float], float], drop_losers: bool = False, coarse: bool = False
) -> None:
    """Calls `score` on a grid of reg that suits the data, and grows it while an edge is best.

    The walk runs from strong to weak, and with `drop_losers` ends after two values below the best.
    Its steps are factors of about 3, or if `coarse` of 10.
    """
    top, step = round(2 * log10(solver.strongest_useful_reg)), 1 + coarse
    scores: dict[int, float] = {}
    for rung in range(top, top - _GRID_SIZE, -step):
        scores[rung] = score(_reg_at(rung))
        if drop_losers and max(list(scores.values())[-2:]) < max(scores.values()):
            break
    for _ in range(_MOST_GROWTH // step):
        first, second = sorted(scores, key=scores.__getitem__, reverse=True)[:2]
        if scores[first] == scores[second] or min(scores) < first < max(scores):
            return
        rung = first + (step if first == max(scores) else -step)
        scores[rung] = score(_reg_at(rung))


def _reg_at(rung: int) -> float:
    """..., 0.01, 0.03, 0.1, 0.3, 1, ..."""
    return float(np.format_float_scientific(10 ** (rung / 2), precision=0))
