"""The graph that an export holds, against what runs the backbone here."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

from firstsight.features.choose import choose_extractor
from firstsight.utils.onnx_graph import open_session
from tests.features.tiny import tiny_dinov2, tiny_siglip
from tests.helpers import picture

IMAGES = [picture(seed=seed, size=(64, 48)) for seed in range(40)]


def exported(backbone):
    found = backbone.onnx()
    outputs = {"features": (found.output, [1, backbone.width])}
    return found.graph.serialised({"image": found.image_shape}, outputs)


def through_graph(backbone):
    session = open_session(exported(backbone))
    inputs = ({"image": np.asarray(backbone.fitted(image))[None]} for image in IMAGES)
    return np.vstack([session.run(None, one)[0] for one in inputs])


def typical_gap(ours, theirs):
    """The median, since a number that rounds the other way disturbs all that follow it."""
    return np.median(np.abs(ours - theirs).max(axis=1))


@pytest.fixture(params=[tiny_dinov2, tiny_siglip])
def tiny(request, tmp_path):
    return choose_extractor(str(request.param(tmp_path / "weights")), 32, [])


@pytest.mark.parametrize(
    "changes", [{}, {"kernels": "onnx"}, {"kernels": "onnx", "precision": "float32"}], ids=str
)
def test_standard_operators_round_as_the_backbone_does(tiny, changes, monkeypatch):
    monkeypatch.setenv("FIRSTSIGHT_SIMD", "portable")  # whose attention is in floats
    backbone = replace(tiny, **changes)
    model = onnx.load_from_string(exported(backbone))
    onnx.checker.check_model(model, full_check=True)
    assert {part.domain for part in (*model.graph.node, *model.opset_import)} == {""}
    assert typical_gap(through_graph(backbone), np.stack(list(backbone.each(IMAGES)))) < 1e-4


def test_heads_that_our_kernels_cannot_run_are_exported_as_they_do_run(tmp_path):
    backbone = choose_extractor(str(tiny_dinov2(tmp_path / "weights", heads=2)), 32, [])
    assert typical_gap(through_graph(backbone), np.stack(list(backbone.each(IMAGES)))) < 1e-4


def test_the_real_backbones_graph_is_unbiased_and_a_byte_a_weight(backbone):
    small = replace(backbone, size=42)
    assert len(exported(small)) < 1.2 * 22e6
    gaps = through_graph(small) - np.stack(list(small.each(IMAGES)))
    # Noise alone gives 1 here, and one scale for all tokens gives about 1.6.
    assert np.linalg.norm(gaps.mean(axis=0)) < 1.25 * np.linalg.norm(gaps) / len(IMAGES)
