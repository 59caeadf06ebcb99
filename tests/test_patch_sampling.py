import numpy as np
import pytest

from firstsight.fine_tuning.patch_sampling import draw, rarity


def test_the_one_odd_patch_is_seen_and_the_others_alike():
    random = np.random.default_rng(0)
    patches = 1 + 0.1 * random.standard_normal((100, 16), np.float32)
    patches[7, :8] *= -1
    times_seen = np.zeros(100)
    for _ in range(2000):
        places = draw(rarity(patches), 35, random)
        assert len(set(places)) == 35
        times_seen[places] += 1
    assert times_seen[7] == 2000
    assert np.delete(times_seen, 7) / 2000 == pytest.approx(np.full(99, 34 / 99), abs=0.05)


def test_too_few_patches_are_repeated():
    places = draw(np.ones(3), 6, np.random.default_rng(0))
    assert sorted(places) == [0, 0, 1, 1, 2, 2]
