import numpy as np
import pytest
from scipy.special import softmax

from firstsight.evaluation.shares import PartlyLabelled, pile_shares
from firstsight.record import Share
from firstsight.targets.answers import Truth

SHARES = [0.6, 0.38, 0.02]


def pile(random, skill, size=2000):
    """The model leans towards the rare class, as if it had been trained on even shares."""
    y = random.choice(3, size, p=SHARES)
    return softmax(skill * np.eye(3)[y] + [0, 0, 1] + random.normal(0, 1.5, (size, 3)), 1), y


def shares(probabilities, sample, y, groups=None, is_random=True, by_image=False):
    is_labelled = np.isin(np.arange(len(y)), sample)
    is_class = (y[:, None] == np.arange(probabilities.shape[1])) & is_labelled[:, None]
    truth = Truth(is_class.astype("i1"), np.broadcast_to(is_labelled[:, None], is_class.shape))
    groups = np.arange(len(y)) if groups is None else groups
    is_sample = is_labelled & is_random
    pile = PartlyLabelled(
        probabilities, truth, groups, is_sample, is_labelled & ~is_sample, by_image
    )
    return pile_shares(pile, sum_to_one=True)


@pytest.mark.parametrize(("skill", "widest"), [(6, 0.1), (0, 0.2)])
def test_intervals_hold_the_truth_and_a_good_model_narrows_them(skill, widest):
    random, held, widths, estimates = np.random.default_rng(0), [], [], []
    probabilities, y = pile(random, skill)
    truth = np.bincount(y) / len(y)
    for _ in range(400):
        sample = random.choice(len(y), 100, replace=False)
        found = shares(probabilities, sample, y)
        low, high = np.transpose([one.interval for one in found])
        held.append((low <= truth) & (truth <= high))
        widths.append(high[0] - low[0])
        estimates.append([one.share for one in found])
    assert np.mean(held, axis=0).min() > 0.93
    assert np.mean(widths) < widest  # the sample alone gives 0.19
    assert np.mean(estimates, axis=0) == pytest.approx(truth, abs=0.008)
    assert np.sum(estimates, axis=1) == pytest.approx(1)
    assert probabilities[:, 2].mean() > 2 * truth[2]


def test_a_pile_that_is_all_labelled_is_known_exactly():
    probabilities, y = pile(np.random.default_rng(0), 2, 200)
    for one, count in zip(shares(probabilities, np.arange(200), y), np.bincount(y), strict=True):
        assert [one.share, *one.interval] == pytest.approx([count / 200] * 3)


def test_a_chosen_sample_counts_only_for_itself():
    probabilities = np.tile([0.9, 0.1], (100, 1))
    found = shares(probabilities, np.arange(10), np.ones(100, int), is_random=False)
    assert found[1] == Share(pytest.approx(0.19), None)


@pytest.mark.parametrize("by_image", [True, False])
def test_a_burst_counts_once_however_the_sample_was_drawn(by_image):
    """The rare class comes in long bursts, so it is most of the images."""
    random, held = np.random.default_rng(0), []
    probabilities, y = pile(random, 1, 600)
    groups = np.repeat(np.arange(600), np.where(y == 1, 6, 1))
    for _ in range(200):
        sample = random.choice(len(groups), 100, replace=False)
        if not by_image:
            sample = np.searchsorted(groups, random.choice(600, 100, replace=False))
        found = shares(probabilities[groups], sample, y[groups], groups, by_image=by_image)
        held.append(found[1].interval[0] <= np.mean(y == 1) <= found[1].interval[1])
    assert np.mean(held) > 0.92
