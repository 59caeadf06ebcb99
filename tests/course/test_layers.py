"""The regularisers and the networks: what they do, and that their gradients are its slopes."""

import numpy as np
import pytest

from firstsight import FirstsightError, course
from firstsight.course.layers.pooling import window_starts
from tests.helpers import blobs

ALL_FOUR = {"dropout_keep": 0.7, "batchnorm": True, "branch_keep": 0.6, "fractional_pooling": True}


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


@pytest.mark.parametrize("mode", ["train", "test"])
@pytest.mark.parametrize(
    ("layer", "shapes", "settings"),
    [
        ("dropout", [(5, 4)], {"p": 0.6}),
        ("batchnorm", [(5, 4), (4,), (4,)], {"running_mean": 0.3, "running_var": 2.0}),
        ("stochastic_depth", [(6, 2, 3), (6, 2, 3)], {"p": 0.6}),
        ("fractional_max_pool", [(2, 2, 6, 7)], {"output_size": (4, 5)}),
    ],
)
def test_gradients_match_centred_differences(layer, shapes, settings, mode):
    forward, backward = (getattr(course, f"{layer}_{way}") for way in ("forward", "backward"))
    inputs = [normal(*shape, seed=seed) for seed, shape in enumerate(shapes)]

    def run():
        return forward(*inputs, settings | {"mode": mode, "seed": 1})

    out, cache = run()
    gradients = backward(dout := normal(*out.shape, seed=9), cache)
    for x, dx in zip(inputs, gradients if len(inputs) > 1 else [gradients], strict=True):
        slopes = course.eval_numerical_gradient(lambda _: np.sum(run()[0] * dout), x, verbose=False)
        np.testing.assert_allclose(dx, slopes, atol=1e-7)


def test_dropout_keeps_a_share_p_and_the_mean():
    x = np.full((200, 200), 3, np.uint8)
    out, _ = course.dropout_forward(x, {"mode": "train", "p": 0.8, "seed": 0})
    assert set(out.ravel()) == {0, 3.75}
    assert out.mean() == pytest.approx(3, rel=0.01)
    np.testing.assert_array_equal(course.dropout_forward(x, {"mode": "test", "p": 0.8})[0], x)


def test_stochastic_depth_keeps_all_or_none_of_a_rows_branch():
    x, branch = np.ones((5000, 2, 2)), np.full((5000, 2, 2), 2.0)
    out, _ = course.stochastic_depth_forward(x, branch, {"mode": "train", "p": 0.8, "seed": 0})
    assert np.unique(out.reshape(5000, 4), axis=0).tolist() == [[1] * 4, [3.5] * 4]
    assert out.mean() == pytest.approx(3, rel=0.01)
    assert np.all(course.stochastic_depth_forward(x, branch, {"mode": "test", "p": 0.8})[0] == 3)


def test_batchnorm_trains_on_the_batch_and_tests_on_its_running_averages():
    x, gamma, beta = 5 + 3 * normal(50, 2), np.array([2.0, 0.5]), np.array([-1.0, 4.0])
    settings = {"mode": "train"}
    for _ in range(150):
        out, _ = course.batchnorm_forward(x, gamma, beta, settings)
    np.testing.assert_allclose([out.std(axis=0), out.mean(axis=0)], [gamma, beta], 1e-5)
    alone, _ = course.batchnorm_forward(x[:1], gamma, beta, settings | {"mode": "test"})
    np.testing.assert_allclose(alone, out[:1], atol=1e-5)


def test_windows_cover_every_size_and_stay_inside():
    for size in range(2, 40):
        for output_size in range((size + 1) // 2, size):
            for offset in (0, 1 / 3, 0.5, 0.9, np.nextafter(1, 0)):
                starts = window_starts(size, output_size, offset)
                assert len(set(starts)) == output_size
                assert {*starts, *(starts + 1)} == set(range(size))


def test_pooling_by_two_is_ordinary_max_pooling():
    x = normal(2, 3, 6, 8)
    out, _ = course.fractional_max_pool_forward(x, {"mode": "train", "output_size": (3, 4)})
    np.testing.assert_array_equal(out, x.reshape(2, 3, 3, 2, 4, 2).max(axis=(3, 5)))


@pytest.mark.parametrize(
    ("layer", "shapes", "settings", "cause"),
    [
        ("dropout", [(2, 3)], {"p": 0}, "chance to keep"),
        ("dropout", [(2, 3)], {"p": 0.5, "mode": "eval"}, "mode must be one of train, test"),
        ("batchnorm", [(2, 3), (2, 1), (3,)], {}, r"gamma and beta \(D,\)"),
        ("stochastic_depth", [(2, 3), (3,)], {"p": 0.5}, "x's shape"),
        ("fractional_max_pool", [(8, 8)], {"output_size": (6, 6)}, r"\(N, C, H, W\)"),
        ("fractional_max_pool", [(1, 1, 8, 8)], {"output_size": 6}, r"\(height, width\)"),
        ("fractional_max_pool", [(1, 1, 8, 8)], {"output_size": (3, 6)}, "cannot make 3 of 8"),
        ("fractional_max_pool", [(1, 1, 8, 8)], {"output_size": (6, 8)}, "cannot make 8 of 8"),
    ],
)
def test_bad_input_is_named(layer, shapes, settings, cause):
    with pytest.raises(FirstsightError, match=cause):
        getattr(course, f"{layer}_forward")(*map(np.ones, shapes), {"mode": "train"} | settings)


@pytest.mark.parametrize(
    "make",
    [
        lambda: course.TwoLayerNet(5, 4, 3),
        lambda: course.ResidualNet((8, 10, 2), 3, 3, patch_size=2),
        lambda: course.ResidualNet((8, 10, 2), 3, 3, patch_size=2, **ALL_FOUR),
    ],
)
def test_a_networks_gradients_match_centred_differences(make):
    network = make()
    X, y = normal(6, *network.input_shape), np.arange(6) % 3
    # In float64, and with no bias at 0, where a ReLU has its kink.
    network.params = {
        name: 0.5 * normal(*value.shape, seed=seed)
        for seed, (name, value) in enumerate(network.params.items())
    }

    def loss():
        np.random.seed(0)
        return network.loss(X, y, reg=0.1)

    grads = loss()[1]
    for name, value in network.params.items():
        slopes = course.eval_numerical_gradient(lambda _: loss()[0], value, verbose=False, h=1e-6)
        np.testing.assert_allclose(grads[name], slopes, atol=1e-7, err_msg=name)


@pytest.mark.parametrize("option", [None, *ALL_FOUR])
def test_each_regulariser_makes_training_noisy_and_no_test(option):
    np.random.seed(0)
    X, options = normal(12, 10, 10, 1), {option: ALL_FOUR[option]} if option else {}
    network = course.ResidualNet((10, 10, 1), 4, 3, patch_size=2, **options)
    # The first image's scores, among other images each time.
    first = [network.forward(X[: 2 + n].astype("f"), "train")[0][0] for n in range(10)]
    assert first[0].dtype == np.float32
    assert (np.ptp(first, axis=0).max() > 1e-4) == bool(option)
    np.testing.assert_allclose(network.predict_proba(X)[:2], network.predict_proba(X[:2]), 1e-5)


def test_a_test_averages_over_the_places_of_the_windows():
    X = normal(3, 10, 10, 1)
    network = course.ResidualNet((10, 10, 1), 4, 3, patch_size=2, fractional_pooling=True)
    each = np.exp([network.forward(X, "test", eighths / 8)[0] for eighths in (1, 3, 5, 7)])
    each /= each.sum(axis=2, keepdims=True)
    assert not np.allclose(each[0], each[1])
    np.testing.assert_allclose(network.predict_proba(X), each.mean(axis=0), 1e-5)


def test_a_network_names_what_is_wrong():
    X, y = blobs()
    with pytest.raises(FirstsightError, match=r"X must be \(N, 5\)"):
        course.TwoLayerNet(5, 4, 3).train(X, y)
    with pytest.raises(FirstsightError, match="y must be"):
        course.TwoLayerNet(6, 4, 3).train(X, y[:, None])
    with pytest.raises(FirstsightError, match="patch_size=4"):
        course.ResidualNet((30, 32, 3), 4, 3)
    with pytest.raises(FirstsightError, match="cannot move"):
        course.ResidualNet((16, 16, 3), 4, 3, fractional_pooling=True)
    with pytest.warns(RuntimeWarning, match="learning_rate=100"):
        course.TwoLayerNet(6, 4, 3).train(X, y, learning_rate=100, reg=1)
