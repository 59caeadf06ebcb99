import numpy as np
import pytest

from firstsight.fine_tuning.patch_sampling import draw, rarity


def test_the_one_odd_patch_is_seen_and_the_mean_stays_fair():
    random = np.random.default_rng(0)
    patches = 1 + 0.1 * random.standard_normal((100, 16), np.float32)
    patches[7, :8] *= -1
    totals, seen = np.zeros(100), 0
    for _ in range(2000):
        places, weights = draw(rarity(patches), 35, random)
        assert len(set(places)) == 35
        totals[places] += weights
        seen += 7 in places
    assert seen == 2000
    assert totals / 2000 == pytest.approx(np.ones(100), abs=0.12)


def test_too_few_patches_are_repeated():
    places, weights = draw(np.ones(3), 6, np.random.default_rng(0))
    assert sorted(places) == [0, 0, 1, 1, 2, 2]
    assert weights.tolist() == [1] * 6
