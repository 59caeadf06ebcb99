"""Where a layer is random, ours is given the draws that PyTorch made."""

import numpy as np
import pytest

from firstsight import course

torch = pytest.importorskip("torch")
functional = torch.nn.functional


def tensors(*shapes):
    torch.manual_seed(0)
    return [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]


def arrays(tensors):
    return [tensor.detach().numpy() for tensor in tensors]


def assert_same_layer(layer, inputs, settings, expected):
    out, cache = getattr(course, f"{layer}_forward")(*arrays(inputs), settings)
    dout = torch.randn_like(expected)
    gradients = getattr(course, f"{layer}_backward")(dout.numpy(), cache)
    ours = [out, *(gradients if len(inputs) > 1 else [gradients])]
    theirs = arrays([expected, *torch.autograd.grad(expected, inputs, dout)])
    for found, wanted in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-12)


def draw_as(monkeypatch, numbers):
    monkeypatch.setattr(np.random, "random", lambda shape: np.reshape(numbers, shape))


@pytest.mark.parametrize("mode", ["train", "test"])
def test_dropout(mode, monkeypatch):
    (x,) = tensors((20, 9))
    expected = functional.dropout(x, 1 - 0.7, training=mode == "train")
    draw_as(monkeypatch, (expected == 0).numpy())
    assert_same_layer("dropout", [x], {"mode": mode, "p": 0.7}, expected)


@pytest.mark.parametrize("mode", ["train", "test"])
def test_stochastic_depth(mode, monkeypatch):
    stochastic_depth = pytest.importorskip("torchvision.ops").stochastic_depth
    x, branch = tensors((20, 3, 4, 4), (20, 3, 4, 4))
    kept = stochastic_depth(branch, 1 - 0.7, "row", training=mode == "train")
    draw_as(monkeypatch, (kept[:, 0, 0, 0] == 0).numpy())
    assert_same_layer("stochastic_depth", [x, branch], {"mode": mode, "p": 0.7}, x + kept)


def test_batchnorm():
    inputs = x, gamma, beta = tensors((9, 4), (4,), (4,))
    mean, var = torch.zeros(4).double(), torch.ones(4).double()
    settings = {"mode": "train"}
    expected = functional.batch_norm(x, mean, var, gamma, beta, training=True, momentum=1 - 0.9)
    assert_same_layer("batchnorm", inputs, settings, expected)
    np.testing.assert_allclose(settings["running_mean"], mean)
    # Both started at 1, and PyTorch's batch variance divides by N - 1.
    np.testing.assert_allclose(settings["running_var"] - 0.9, (var - 0.9) * 8 / 9)

    var = torch.from_numpy(settings["running_var"])
    expected = functional.batch_norm(x, mean, var, gamma, beta, training=False)
    assert_same_layer("batchnorm", inputs, settings | {"mode": "test"}, expected)


@pytest.mark.parametrize("mode", ["train", "test"])
@pytest.mark.parametrize("output_size", [(5, 7), (7, 9), (9, 12)])
@pytest.mark.parametrize("has_ties", [False, True])
def test_fractional_max_pooling(mode, output_size, has_ties, monkeypatch):
    (x,) = tensors((2, 3, 10, 13))
    x = x.round() if has_ties else x
    for down, across in np.random.default_rng(0).random((10, 2)):
        draw_as(monkeypatch, [down, across])
        offsets = [across if mode == "train" else down, down]  # PyTorch has the width's first
        samples = torch.tensor(offsets, dtype=torch.float64).repeat(2, 3, 1)
        expected = functional.fractional_max_pool2d(x, 2, output_size, _random_samples=samples)
        settings = {"mode": mode, "output_size": output_size, "offset": down}
        assert_same_layer("fractional_max_pool", [x], settings, expected)
