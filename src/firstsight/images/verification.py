"""Whether two pictures are related: lay one over the other, and look at what is left.

They are aligned at 16, 32 and then 64 pixels, and most candidates drop out on the way. The rest are
related if their patterns correlate well enough. How well depends on the evidence: an outline on a
plain ground is easily matched by another object, and a scene that is full of detail is not.

Different parts under one fixed camera correlate as well as a burst does. Where many pictures share
a layout, a pair must be far closer than its other look-alikes, or differ only by white noise.
"""

import numpy as np
from scipy import ndimage

from firstsight import _native
from firstsight.images.candidates import Pairs
from firstsight.images.miniature import (
    SIDE,
    blurred,
    chroma,
    luma,
    pattern,
    per_picture,
    true_pixels,
    warped,
)
from firstsight.utils.arrays import blocks, fixed_sample, unit_rows
from firstsight.utils.parallel import parallel_map

_COARSE_CORRELATION = 0.55
_FINALISTS = 4  # for each picture
# The correlation that a pair needs, by the share of its area that has corners.
_CORNERED, _NEEDED = (0.2, 0.4, 0.6), (0.78, 0.7, 0.56)
_NEEDED_IF_NOTHING_IS_LEFT, _NEEDED_IF_COLOURS_DIFFER = 0.5, 0.88
# Differences of light and of colour, from 0 to 255.
_NOISE, _INK, _OTHER_COLOUR = 8, 14, 10
_FEWEST_PICTURES, _BYSTANDERS = 30, 2000  # to tell what pictures share
_FEWEST_OF_ONE_LAYOUT = 6
_SAME_LAYOUT = 0.45  # the correlation, unaligned, that a layout gives
_LOOK_ALIKE_RANK = 10  # past any likely number of true relatives among the bystanders
_CLOSER = 0.2  # a relative leaves this share of what that look-alike leaves unexplained
_WHITE = 0.52  # the most that white noise has in slow changes, against quick ones


class Verifier:
    def __init__(self, miniatures: np.ndarray) -> None:
        self._miniatures = miniatures
        self._coarse = per_picture(miniatures, lambda part: _pattern(part, 16))
        self._shared = self._shared_correlation()
        self._look_alikes = self._look_alike_correlations()

    def shortlist(self, pairs: Pairs) -> Pairs:
        """Each picture's best few after a coarse alignment, the best of all first."""

        def align(part: slice) -> np.ndarray:
            fixed, moving = self._coarse[pairs.first[part]], self._coarse[pairs.second[part]]
            return _align(fixed, moving, pairs.warps[part], steps=10)

        found = np.concatenate([[], *parallel_map(align, blocks(len(pairs), 1, 2048))])
        order = np.lexsort((-found, pairs.first))
        rank = np.arange(len(order)) - np.searchsorted(pairs.first[order], pairs.first[order])
        kept = order[(rank < _FINALISTS) & (found[order] > _COARSE_CORRELATION)]
        return pairs.take(kept[np.argsort(-found[kept], kind="stable")])

    def related(self, pairs: Pairs) -> Pairs:
        pairs = pairs.take(self._refine(pairs, 32) > _COARSE_CORRELATION)
        correlations = self._refine(pairs, SIDE)
        likely = correlations > _NEEDED_IF_NOTHING_IS_LEFT
        pairs = pairs.take(likely)
        return pairs.take(correlations[likely] > self._needed(pairs)) if len(pairs) else pairs

    def are_copies(self, pairs: Pairs) -> np.ndarray:
        """The same picture, at any size or quality: unaligned, only noise is left."""

        def check(part: slice) -> np.ndarray:
            one, other = self._miniatures[pairs.first[part]], self._miniatures[pairs.second[part]]
            tint = np.abs(chroma(one).astype(int) - chroma(other)).max(axis=(1, 2, 3))
            left = np.abs(blurred(luma(one).astype(np.float32) - luma(other), 1)).max(axis=(1, 2))
            return np.maximum(tint, left) <= _NOISE

        return np.concatenate([np.ones(0, bool), *parallel_map(check, blocks(len(pairs), 1, 128))])

    def _refine(self, pairs: Pairs, side: int) -> np.ndarray:
        """Improves the warps in place, and gives the correlations."""
        fixed, moving = (
            _pattern(self._miniatures[rows], side) for rows in (pairs.first, pairs.second)
        )
        return _align(fixed, moving, pairs.warps, steps=10 if side < SIDE else 5)

    def _needed(self, pairs: Pairs) -> np.ndarray:
        one, other = self._miniatures[pairs.first], self._miniatures[pairs.second]
        difference = _difference(luma(one), warped(luma(other), pairs.warps))
        left = np.abs(blurred(difference - blurred(difference, 4), 1))  # less light and noise
        needed = np.interp(_cornered_share(luma(one)), _CORNERED, _NEEDED)
        needed[_colours_differ(one, other, pairs.warps)] = _NEEDED_IF_COLOURS_DIFFER
        needed += self._shared * (1 - needed)
        usual = np.maximum(self._look_alikes[pairs.first], self._look_alikes[pairs.second])
        needed = np.where(usual > 0, np.maximum(needed, 1 - _CLOSER * (1 - usual)), needed)
        is_quiet = (left.max(axis=(1, 2)) <= _NOISE) & ((usual == 0) | _is_white(difference))
        needed[is_quiet] = _NEEDED_IF_NOTHING_IS_LEFT
        # A picture of few pixels has little to tell it from another.
        resolution = np.minimum(true_pixels(one), true_pixels(other)) / SIDE**2
        needed = 1 - (1 - needed) * resolution**1.25
        is_implausible = ~_is_plausible(pairs.warps)
        return np.where(
            is_implausible | _are_filled_in_differently(luma(one), left), np.inf, needed
        )

    def _shared_correlation(self) -> float:
        """What nearly any two of the pictures have in common, as X-rays do, is no evidence."""
        if (count := len(self._miniatures)) < _FEWEST_PICTURES:
            return 0.0
        pairs = Pairs.unwarped(*np.random.default_rng(0).integers(count, size=(2, 100)))
        return [float(np.quantile(self._refine(pairs, side), 0.1)) for side in (16, 32, SIDE)][-1]

    def _look_alike_correlations(self) -> np.ndarray:
        """For a picture whose layout many share, how well a mere look-alike matches it. Else 0."""
        found, miniatures = np.zeros(len(self._miniatures)), self._miniatures
        if len(found) < _FEWEST_OF_ONE_LAYOUT:
            return found
        bystanders = fixed_sample(len(found), _BYSTANDERS)
        # Among few pictures, a sixth may be one burst, so most of them must share the layout.
        common_rank = len(bystanders) // (6 if len(found) >= _FEWEST_PICTURES else 2)
        look_alike_rank = min(_LOOK_ALIKE_RANK, len(found) // 2)

        def layouts(part: np.ndarray) -> np.ndarray:
            return unit_rows(_pattern(part, 32).reshape(len(part), -1).astype(np.float32))

        def ranked(part: np.ndarray) -> np.ndarray:
            """The correlation that many of the bystanders pass, and the look-alike's row."""
            order = np.argsort(-(correlations := layouts(part) @ theirs.T), axis=1, kind="stable")
            common = correlations[np.arange(len(part)), order[:, common_rank]]
            return np.column_stack([common, bystanders[order[:, look_alike_rank]]])

        theirs = layouts(miniatures[bystanders])
        common, others = per_picture(miniatures, ranked).T
        # If most pictures have such a layout, the rest are rarer kinds of part.
        rows = np.flatnonzero(np.maximum(common, np.median(common)) > _SAME_LAYOUT)
        pairs = Pairs.unwarped(rows, others[rows].astype(int))
        tasks = map(pairs.take, blocks(len(pairs), 1, 64))
        parts = parallel_map(lambda some: [self._refine(some, s) for s in (32, SIDE)][-1], tasks)
        found[rows] = np.concatenate([[], *parts]).clip(0.01)
        return found


def _pattern(miniatures: np.ndarray, side: int) -> np.ndarray:
    light = blurred(luma(miniatures), max(0.6, SIDE / side / 2), side)
    return np.rint(40 * pattern(light)).clip(-127, 127).astype(np.int8)


def _align(fixed: np.ndarray, moving: np.ndarray, warps: np.ndarray, steps: int) -> np.ndarray:
    _native.align(fixed, moving, steps, warps, correlations := np.empty(len(warps), np.float32))
    return correlations


def _is_plausible(warps: np.ndarray) -> np.ndarray:
    """No direction is stretched or squeezed by more than a crop to half."""
    stretches = np.linalg.svd(warps.reshape(-1, 2, 3)[..., :2], compute_uv=False)
    return (stretches[:, 0] < 2) & (stretches[:, 1] > 1 / 2)


def _difference(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """one - gain * other - offset"""
    overlap = ~np.isnan(other)

    def centred(pictures: np.ndarray) -> np.ndarray:
        means = np.mean(pictures, axis=(1, 2), dtype=np.float32, keepdims=True, where=overlap)
        return np.where(overlap, pictures - means, 0)

    one, other = centred(one), centred(other)
    gain = np.einsum("nyx,nyx->n", one, other) / (np.einsum("nyx,nyx->n", other, other) + 1e-6)
    return one - gain[:, None, None] * other


def _is_white(difference: np.ndarray) -> np.ndarray:
    slow = blurred(difference, 1.5)
    powers = [
        np.square(part[:, 4:-4, 4:-4]).mean(axis=(1, 2)) for part in (slow, difference - slow)
    ]
    return powers[0] <= _WHITE**2 * powers[1] + 0.01


def _cornered_share(light: np.ndarray) -> np.ndarray:
    """Where the structure tensor's smaller eigenvalue is large, as Shi and Tomasi find corners."""
    down, across = np.gradient(blurred(light, 0.6), axis=(1, 2))
    xx, yy, xy = (blurred(product, 2, 16) for product in (across**2, down**2, across * down))
    mean, half_gap = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    return (mean - half_gap > np.maximum(2, 0.15 * (mean + half_gap))).mean(axis=(1, 2))


def _colours_differ(one: np.ndarray, other: np.ndarray, warps: np.ndarray) -> np.ndarray:
    """Beyond a change of white balance or of saturation, down to grey."""
    ours = chroma(one).astype(np.float32)
    theirs = np.stack([warped(plane, warps) for plane in chroma(other).swapaxes(0, 1)], axis=1)
    theirs = np.where(np.isnan(theirs), ours, theirs)
    ours, theirs = (
        (c - c.mean(axis=(2, 3), keepdims=True)).reshape(len(c), -1) for c in (ours, theirs)
    )
    powers = np.square([ours, theirs]).mean(axis=2)
    cross = (ours * theirs).mean(axis=1)
    # What is left of the paler one, after the best multiple of the other is taken off.
    left = powers.min(axis=0) - np.maximum(cross, 0) ** 2 / (powers.max(axis=0) + 1e-6)
    return 4 * left > _OTHER_COLOUR**2


def _are_filled_in_differently(light: np.ndarray, left: np.ndarray) -> np.ndarray:
    """Forms, screens and charts share all but their content: separate marks on a blank ground."""
    ground = np.median(light[:, ::2, ::2], axis=(1, 2), keepdims=True)
    differ = (np.abs(light - ground) < _NOISE).mean(axis=(1, 2)) > 0.45
    for pair in np.flatnonzero(differ):
        marks, count = ndimage.label(left[pair] > max(_INK, 8 * np.median(left[pair])))
        at_the_edge = {*marks[[0, -1]].ravel(), *marks[:, [0, -1]].ravel()} - {0}
        differ[pair] = count - len(at_the_edge) >= 3
    return differ
