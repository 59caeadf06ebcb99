"""Which frames stand for a clip. No label or model has a say, so training and prediction agree.

They are spread evenly, unless the camera is still and something passes through a few frames, as
an animal does. Then those frames stand for the clip. A few of the scenery are taken too, as it may
be the animal that left. They never train, or a model would learn the animal from its absence.
"""

from typing import NamedTuple

import numpy as np

from firstsight.utils.arrays import spread_over

MOST_FRAMES, _OF_SCENERY = 12, 3
_FOR_THE_SCENE = 31  # frames, whose median is the scene with nothing in it
_CHANGE = 12  # levels, from 0 to 255, that neither noise nor compression makes in a whole cell
_TIMES_THE_USUAL = 2.5
_LARGEST_SHARE = 0.6  # of the picture. More is a cut, a fade or a knock to the camera.


class Choice(NamedTuple):
    """The times of frames."""

    main: list[float]  # the one that shows most is first
    scenery: list[float]


def chosen_frames(times: np.ndarray, glances: np.ndarray) -> Choice:
    """From tiny pictures, (frames, side, side, 3), whose times ascend but need not be even."""
    cells = glances.reshape(len(glances), -1, 3).astype(np.float32)
    usual = _spread_in_time(times, _FOR_THE_SCENE)
    differences = cells - np.median(cells[usual], axis=0)
    differences -= np.median(differences, axis=1, keepdims=True)  # a change of exposure
    changes = np.abs(differences).max(axis=2)
    peaks = changes.max(axis=1)
    is_local = (changes > _CHANGE).mean(axis=1) <= _LARGEST_SHARE
    is_local &= cells.std(axis=1).max(axis=1) > 1  # or else it is blank
    is_event = is_local & (peaks > max(_CHANGE, _TIMES_THE_USUAL * float(np.median(peaks[usual]))))
    if is_event.all() or not is_event.any():
        even = times[_spread_in_time(times, MOST_FRAMES)].tolist()
        return Choice([even.pop(len(even) // 2), *even], [])
    amounts = (changes * (changes > _CHANGE)).sum(axis=1) * is_event
    # Those in which it is only coming into view say little.
    plain = np.flatnonzero(amounts >= amounts.max() / 4)
    first = int(amounts.argmax())
    others = plain[plain != first]
    events = [first, *others[spread_over(len(others), MOST_FRAMES - _OF_SCENERY - 1)].tolist()]
    rest = times[~is_event]
    return Choice(times[events].tolist(), rest[_spread_in_time(rest, _OF_SCENERY)].tolist())


def _spread_in_time(times: np.ndarray, count: int) -> np.ndarray:
    """The places of those nearest to the middles of `count` equal parts. There may be fewer."""
    if len(times) <= count:
        return np.arange(len(times))
    middles = times[0] + (np.arange(count) + 0.5) / count * np.ptp(times)
    return np.unique(np.abs(times - middles[:, None]).argmin(axis=1))
