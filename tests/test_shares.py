import numpy as np
import pytest
from scipy.special import softmax

from firstsight.labelling.measuring.counting import class_shares

SHARES = [0.6, 0.38, 0.02]


def pile(random, skill, size=2000):
    """The model leans towards the rare class, as if it had been trained on even shares."""
    y = random.choice(3, size, p=SHARES)
    return softmax(skill * np.eye(3)[y] + [0, 0, 1] + random.normal(0, 1.5, (size, 3)), 1), y


@pytest.mark.parametrize(("skill", "widest"), [(6, 0.1), (0, 0.2)])
def test_intervals_hold_the_truth_and_a_good_model_narrows_them(skill, widest):
    random, held, widths, estimates = np.random.default_rng(0), [], [], []
    probabilities, y = pile(random, skill)
    truth = np.bincount(y) / len(y)
    for _ in range(400):
        sample = random.choice(len(y), 100, replace=False)
        found = class_shares(probabilities, sample, y[sample], True)
        low, high = np.transpose([one["interval"] for one in found])
        held.append((low <= truth) & (truth <= high))
        widths.append(high[0] - low[0])
        estimates.append([one["share"] for one in found])
    assert np.mean(held, axis=0).min() > 0.93
    assert np.mean(widths) < widest  # the sample alone gives 0.19
    assert np.mean(estimates, axis=0) == pytest.approx(truth, abs=0.008)
    assert np.sum(estimates, axis=1) == pytest.approx(1)
    assert probabilities[:, 2].mean() > 2 * truth[2]


def test_a_pile_that_is_all_labelled_is_known_exactly():
    probabilities, y = pile(np.random.default_rng(0), 2, 200)
    for one, count in zip(
        class_shares(probabilities, np.arange(200), y, True), np.bincount(y), strict=True
    ):
        assert [one["share"], *one["interval"]] == pytest.approx([count / 200] * 3)


def test_a_chosen_sample_counts_only_for_itself():
    probabilities = np.tile([0.9, 0.1], (100, 1))
    found = class_shares(probabilities, np.arange(10), np.ones(10, int), False)
    assert found[1] == {"share": pytest.approx(0.19), "interval": None}
