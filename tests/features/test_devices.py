import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest

from firstsight import FirstsightError
from firstsight.features.choose import choose_extractor
from firstsight.features.stream import cache_prefix
from firstsight.utils.onnx_graph import open_session
from tests.features.tiny import tiny_dinov2
from tests.helpers import picture


@pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="there may be a GPU")
def test_cuda_without_a_gpu_is_a_clear_error(photos, tmp_path, command):
    flags = "--features", tiny_dinov2(tmp_path / "weights"), "--device", "cuda"
    status, _, errors = command("train", photos, "-o", photos / "run", *flags)
    assert status == 2
    assert "needs an NVIDIA GPU" in errors


def test_a_gpu_computes_in_float32_and_the_device_is_not_saved(backbone):
    assert backbone.on_gpu().spec() == backbone.spec() | {"precision": "float32", "kernels": "onnx"}


def test_a_gpus_half_precision_is_cached_apart_from_float32():
    precise = choose_extractor("dinov2-small:float32", None, [])
    assert cache_prefix(precise.on_gpu()) != cache_prefix(precise)


def test_an_8_bit_backbone_keeps_its_rounded_weights_on_a_gpu(tmp_path, monkeypatch):
    module = "firstsight.features.transformer.backbone"
    monkeypatch.setattr(f"{module}.has_torch_gpu", lambda: False)
    monkeypatch.setattr(f"{module}.open_session", lambda graph, _: open_session(graph))
    ours = choose_extractor(str(tiny_dinov2(tmp_path / "weights")), 56, [])
    images = [picture(seed=seed) for seed in range(20)]
    native, rounded, exact = (
        np.mean([backbone(image) for image in images], axis=0)
        for backbone in (ours, replace(ours, device="cuda"), ours.on_gpu())
    )
    assert np.linalg.norm(rounded - native) < np.linalg.norm(exact - native) / 3


@pytest.mark.parametrize(("device", "cause"), [("cuda", "only backbones"), ("gpu", "cpu, cuda")])
def test_a_device_that_cannot_apply(saved_run, command, device, cause):
    status, _, errors = command("predict", saved_run, saved_run.parent, "--device", device)
    assert status == 2
    assert cause in errors


def test_timm_without_its_extra_names_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(FirstsightError, match=r'pip install "\.\[torch\]"'):
        choose_extractor("timm:resnet18", None, [])
