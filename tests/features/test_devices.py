import shutil
import sys

import pytest

from firstsight import FirstsightError
from firstsight.features.choose import choose_extractor
from firstsight.features.stream import cache_prefix


@pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="there may be a GPU")
def test_cuda_without_a_gpu_is_a_clear_error(backbone, photos, command):
    status, _, errors = command("train", photos, "-o", photos / "run", "--device", "cuda")
    assert status == 2
    assert "needs an NVIDIA GPU" in errors


def test_a_gpu_computes_in_float32_and_the_device_is_not_saved(backbone):
    assert backbone.on_gpu().spec() == backbone.spec() | {"precision": "float32", "kernels": "onnx"}


def test_a_gpus_half_precision_is_cached_apart_from_float32():
    precise = choose_extractor("dinov2-small:float32", None, [])
    assert cache_prefix(precise.on_gpu()) != cache_prefix(precise)


@pytest.mark.parametrize(("device", "cause"), [("cuda", "only backbones"), ("gpu", "cpu, cuda")])
def test_a_device_that_cannot_apply(saved_run, command, device, cause):
    status, _, errors = command("predict", saved_run, saved_run.parent, "--device", device)
    assert status == 2
    assert cause in errors


def test_timm_without_its_extra_names_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(FirstsightError, match=r'pip install "\.\[torch\]"'):
        choose_extractor("timm:resnet18", None, [])
