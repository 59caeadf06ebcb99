from enum import Enum

from numpy import ndarray

ROW_ALIGNMENT: int
BYTES_IN_MEAN: int
GRID_REACH: float
TOKEN_ALIGNMENT: int
WEIGHT_REACH: int
WEIGHT_NORM: int

class Metric(Enum):
    l1 = 0
    l2 = 1
    cosine = 2

class Index:
    def __init__(
        self,
        instruction_set: str,
        metric: Metric,
        rows: ndarray,
        order: ndarray,
        centre: ndarray | None = None,
        step: float = 1.0,
        in_bytes: bool = True,
        columns: ndarray | None = None,
        by_means: bool = False,
    ) -> None: ...
    def store(self, first_row: int, block: ndarray) -> None: ...
    def scan(
        self,
        queries: ndarray,
        first_row: int,
        last_row: int,
        distances: ndarray,
        nearest: ndarray,
        row_groups: ndarray | None,
        query_groups: ndarray | None,
    ) -> None: ...

class Attention:
    padded: int
    def __init__(self, count: int, width: int) -> None: ...

class Layer:
    def __init__(self, *matrices_and_epsilon: object) -> None: ...
    def project(
        self, instruction_set: str, attention: Attention, tokens: ndarray, first: int, last: int
    ) -> None: ...
    def update(
        self, instruction_set: str, attention: Attention, tokens: ndarray, first: int, last: int
    ) -> None: ...

def instruction_sets() -> list[str]: ...
def align(
    fixed: ndarray, moving: ndarray, steps: int, warps: ndarray, correlations: ndarray
) -> None: ...
def resample(pictures: ndarray, warps: ndarray, results: ndarray) -> None: ...
def linear_pass(
    instruction_set: str,
    precise: bool,
    features: ndarray,
    centre: ndarray,
    rows: ndarray,
    labels: ndarray,
    weights: ndarray,
    coefficients: ndarray,
    gradient: ndarray,
    curvature: ndarray,
    hinge: tuple[float, float, float, ndarray, bool] | None,
) -> tuple[float, float, float, float]: ...
