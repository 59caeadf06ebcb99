"""The graph that an export holds, against what runs the backbone here."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

from firstsight import _native
from firstsight.features.choose import choose_extractor
from firstsight.features.extractor import Extractor, squashed
from firstsight.features.onnx_resizing import ANY_SIZE, in_whole_patches
from firstsight.features.runners.four_bits import in_four_bits
from firstsight.features.runners.quantising import half_norms
from firstsight.features.transformer.patches import grid_for
from firstsight.utils.onnx_graph import FLOAT, Graph, open_session
from tests.features.tiny import tiny_dinov2, tiny_siglip
from tests.helpers import picture

IMAGES = [picture(seed=seed, size=(64, 48)) for seed in range(40)]


def exported(backbone):
    found = backbone.onnx()
    outputs = {"features": (found.output, [1, backbone.width])}
    return found.graph.serialised({"image": ANY_SIZE}, outputs)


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
    "changes",
    [{}, {"precision": "int4"}, {"kernels": "onnx"}, {"kernels": "onnx", "precision": "float32"}],
    ids=str,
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
    assert Extractor.export_bytes(small) <= small.export_bytes() < 24e6
    gaps = through_graph(small) - np.stack(list(small.each(IMAGES)))
    # Noise alone gives 1 here, and one scale for all tokens gives about 1.6.
    assert np.linalg.norm(gaps.mean(axis=0)) < 1.25 * np.linalg.norm(gaps) / len(IMAGES)


@pytest.mark.parametrize("size", [(500, 375), (31, 40), (90, 700), (50, 50)])
@pytest.mark.parametrize("resample", ["bicubic", "bilinear"])
def test_the_graph_resizes_as_pillow_does(size, resample):
    graph, image = Graph(), picture(size=size).effect_spread(9)
    pixels = graph.op("Cast", in_whole_patches(graph, 121, 14, resample), to=FLOAT)
    session = open_session(graph.serialised({"image": ANY_SIZE}, {"pixels": (pixels, None)}))
    ((ours,),) = session.run(None, {"image": np.asarray(image)[None]})
    rows, columns = grid_for(*size, 121)
    gaps = np.abs(ours - np.asarray(squashed(image, 14 * columns, 14 * rows, resample)))
    assert gaps.mean() < 0.3  # for a tall image, Pillow rounds between its passes the other way


def test_four_bits_stay_near_eight_and_within_the_kernels_bounds(tiny):
    with tiny.reading_weights() as read:
        for _, matrices in in_four_bits(tiny.network(*read)):
            for codes, _, _ in matrices:
                assert max(len(set(row)) for row in codes) <= 16
                assert np.abs(codes).max() <= _native.WEIGHT_REACH
                assert half_norms(codes).max() <= _native.WEIGHT_NORM
    exact, rough = (
        np.stack(list(one.each(IMAGES))) for one in (tiny, replace(tiny, precision="int4"))
    )
    assert 0 < np.linalg.norm(rough - exact) < 0.15 * np.linalg.norm(exact)
