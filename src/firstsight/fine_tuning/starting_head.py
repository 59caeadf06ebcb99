"""The head learns first, on frozen tokens. That is cheap, and tuning gains little without it."""

from math import ceil

import numpy as np

from firstsight.features.transformer.network import layer_norm
from firstsight.features.transformer.tuning import PEAK_POOL
from firstsight.fine_tuning.head import TunedHead
from firstsight.fine_tuning.one_cycle import OneCycle
from firstsight.fine_tuning.tensors import our_thread_count, tensor
from firstsight.fine_tuning.tokens import TokenSource
from firstsight.selection.task import Task
from firstsight.utils.parallel import parallel_map
from firstsight.utils.progress import tracked

_VIEWS_OF_AN_IMAGE, _EPOCHS, _BATCH = 2, 4, 32
_FEWEST_VIEWS, _FEWEST_STEPS = 500, 200  # or a small set's head has hardly begun to learn
_MOST_VALUES = 1 << 26


def starting_head(
    source: TokenSource,
    task: Task,
    rows: np.ndarray,
    prior: np.ndarray,
    epsilon: float,
    device: str,
) -> TunedHead:
    random = np.random.default_rng(task.seed)
    width = source.backbone.width // len(source.backbone.pools)
    rows = np.resize(random.permutation(rows), max(_FEWEST_VIEWS, _VIEWS_OF_AN_IMAGE * len(rows)))
    rows = rows[: max(_BATCH, _MOST_VALUES // (source.patches_seen * width))]
    patches = np.empty((len(rows), source.patches_seen, width), np.float16)

    def look(view: int) -> None:
        own_random = np.random.default_rng([task.seed, 0, view])
        tokens = source.drawn(rows[view], own_random, PEAK_POOL.twelfths)
        patches[view] = layer_norm(tokens[-source.patches_seen :], epsilon)

    list(tracked(parallel_map(look, range(len(rows))), "Tokens for the head", len(rows)))
    head = TunedHead(patches, task.target.objective.width, task.seed, device)
    epochs = max(_EPOCHS, round(_FEWEST_STEPS * _BATCH / len(rows)))
    views = np.concatenate([random.permutation(len(rows)) for _ in range(epochs)])
    batches = np.array_split(views, ceil(len(views) / _BATCH))
    cycle = OneCycle(head.parameter_groups(), task, prior)
    with our_thread_count():
        for done, batch in enumerate(tracked(batches, "Fitting the head", len(batches))):
            peaks = head.peaks(tensor(patches[batch], device))
            cycle.step(head.logits(peaks, random), rows[batch], done, len(batches))
    return head
