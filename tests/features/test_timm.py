"""`make test-timm` runs these."""

from dataclasses import replace

import numpy as np
import pytest

import firstsight
from firstsight import FirstsightError
from firstsight.features.choose import choose_extractor
from firstsight.features.runners.torch import TorchNetwork
from firstsight.utils.arrays import unit_rows
from tests.features.tiny import tiny_dinov2, tiny_siglip
from tests.helpers import picture

timm = pytest.importorskip("timm", reason="needs the torch extra: run make test-timm")
torch = pytest.importorskip("torch")
NAME = "resnet18.a1_in1k"


@pytest.fixture(scope="module")
def resnet():
    return choose_extractor(f"timm:{NAME}", None, [])


def test_features_are_timms_own_under_its_own_preprocessing(resnet):
    network = timm.create_model(NAME, pretrained=True, num_classes=0).eval()
    preprocess = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    images = [picture("red", 1, (400, 250)), picture("blue", 2, (90, 300))]
    with torch.inference_mode():
        expected = network(torch.stack([preprocess(image) for image in images])).numpy()
    np.testing.assert_allclose(list(resnet.each(images)), expected, atol=1e-4)


def test_padded_batches_as_on_a_gpu_give_the_same(resnet, monkeypatch):
    images = [picture(seed=seed) for seed in range(5)]
    alone = [resnet(image) for image in images]
    monkeypatch.setattr(type(resnet), "images_in_task", 3)
    np.testing.assert_allclose(list(resnet.each(images)), alone, atol=1e-4)


@pytest.mark.parametrize("name", ["resnet18", f"timm/{NAME}", f"hf_hub:timm/{NAME}"])
def test_other_spellings_name_the_same_weights(resnet, name):
    assert choose_extractor(f"timm:{name}", None, []) == resnet


@pytest.mark.parametrize("name", ["", "resnet*", "resnet18.none", "hf-hub:someone/else"])
def test_a_wrong_name(name):
    with pytest.raises(FirstsightError, match="no pretrained model named"):
        choose_extractor(f"timm:{name}", None, [])


def test_weights_come_from_the_repository_that_timm_names(monkeypatch):
    def refuse(repository, *_):
        raise FirstsightError(f"asked {repository}")

    monkeypatch.setattr("firstsight.features.hub.hub_file", refuse)
    with pytest.raises(FirstsightError, match=r"asked timm/vit_base_patch32_clip_224\.openai"):
        choose_extractor("timm:vit_base_patch32_clip_quickgelu_224.openai", None, [])
    with pytest.raises(FirstsightError, match="not on the Hugging Face hub, but at https://"):
        choose_extractor("timm:gcvit_tiny.in1k", None, [])


def test_a_repository_with_only_pickled_weights(resnet, tmp_path, monkeypatch):
    (pickled := tmp_path / resnet.revision / "pytorch_model.bin").parent.mkdir()
    torch.save(timm.models.load_state_dict(resnet._weights()), pickled)
    expected = resnet(picture())
    monkeypatch.setattr("firstsight.features.hub.hub_file", lambda *_: pickled)
    copy = choose_extractor(f"timm:{NAME}", None, []).with_weights_in(tmp_path / "weights")
    np.testing.assert_array_equal(copy(picture()), expected)


def test_other_weights_are_refused(resnet):
    with pytest.raises(FirstsightError, match=r"weights .* differ"):
        replace(resnet, sha256="0" * 64).prepare()


def test_train_save_repeat_and_predict(photos, tmp_path, command):
    flags = {"features": f"timm:{NAME}", "size": 64, "classifier": "softmax", "test_size": 0.25}
    run, image = firstsight.train(photos, output=tmp_path / "run", **flags), picture("green", 99)
    assert run.test.accuracy > 0.8
    loaded = firstsight.load(tmp_path / "run")
    np.testing.assert_array_equal(loaded.predict_proba(image), run.model.predict_proba(image))
    assert firstsight.train(from_run=tmp_path / "run").record["features"]["computed"] == 0
    assert (
        "on timm cannot be exported" in command("export", tmp_path / "run", "-o", tmp_path / "m")[2]
    )


def test_cuda_agrees_with_the_cpu_or_is_a_clear_error(resnet):
    if torch.cuda.is_available():
        np.testing.assert_allclose(resnet.on_gpu()(picture()), resnet(picture()), atol=0.02)
    else:
        with pytest.raises(FirstsightError, match="PyTorch finds none"):
            resnet.on_gpu().prepare()


@pytest.mark.parametrize("tiny", [tiny_dinov2, tiny_siglip])
def test_the_gpu_path_in_half_precision_batches_on_the_cpu_device(tiny, tmp_path):
    backbone = choose_extractor(f"{tiny(tmp_path / 'weights')}:float32", 56, [])
    images = [picture(size=(60, 40)), picture(size=(30, 90))]
    with backbone.reading_weights() as read:
        network = TorchNetwork(backbone._network(*read), backbone.pools, "cpu")
    ours = np.stack(network.run_many([np.asarray(backbone.fitted(image)) for image in images]))
    expected = np.stack([backbone(image) for image in images])
    assert (unit_rows(ours) * unit_rows(expected)).sum(axis=1).min() > 0.9999
