import json

import numpy as np
import onnx
import onnx.parser
import pytest

import firstsight
from firstsight import FirstsightError
from firstsight.features.choose import choose_extractor, extractor_from
from firstsight.utils.progress import watching
from tests.helpers import picture


def own_backbone(path, signature, body):
    text = f'<ir_version: 9, opset_import: ["": 13]> net ({signature}) => (float[] y) {{ {body} }}'
    onnx.save(onnx.parser.parse_model(text), path)
    return str(path)


@pytest.mark.parametrize(
    ("signature", "body"),
    [
        ("float[N,3,H,W] x", "y = Identity(x)"),
        ("float[1,3,20,30] x", "y = ReduceMean<axes=[2,3], keepdims=0>(x)"),
        ("float[N,16,16,3] x", "y = Identity(x)"),
        ("float[N,3,7,7] x", "y = Transpose<perm=[0,2,3,1]>(x)"),
        ("float[N,20,30,3] x", "y = Transpose<perm=[0,3,1,2]>(x)"),
        ("float[N,3,20,30] x", "y = GlobalAveragePool(x)"),
        ("float[batch_size,num_channels,height,width] x", "y = Identity(x)"),
    ],
)
def test_a_users_own_onnx_model(tmp_path, signature, body):
    path = own_backbone(tmp_path / "mine.onnx", signature, body)
    settings = {"image_mean": [0, 0, 0], "image_std": [0.5, 0.5, 0.5]}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings))
    vector = choose_extractor(path, None, [])(picture())
    np.testing.assert_allclose(vector, np.mean(picture(), axis=(0, 1)) / 127.5, atol=0.01)


def test_a_saved_model_remembers_how_its_map_lies(tmp_path, photos):
    path = own_backbone(tmp_path / "m.onnx", "float[N,3,7,7] x", "y = Transpose<perm=[0,2,3,1]>(x)")
    firstsight.train(photos, features=path, classifier="knn", test_size=0, output=tmp_path / "run")
    assert firstsight.load(tmp_path / "run").predict(picture("green", 99)) == ["green"]


def test_an_unsuitable_onnx_model_is_refused(tmp_path):
    path = own_backbone(tmp_path / "mine.onnx", "float[N,7] x", "y = Identity(x)")
    with pytest.raises(FirstsightError, match="one input"):
        choose_extractor(path, None, [])


@pytest.mark.parametrize(
    ("settings", "factor", "side"),
    [
        ({"do_normalize": False, "image_mean": [9, 9, 9], "size": 40}, 1 / 255, 40),
        ({"do_normalize": False, "do_rescale": False, "size": {"height": 9, "width": 9}}, 1, 9),
        ({"do_normalize": False, "size": {"shortest_edge": 64}, "crop_size": 56}, 1 / 255, 56),
    ],
)
def test_a_preprocessors_settings_are_followed(tmp_path, settings, factor, side):
    path = own_backbone(tmp_path / "mine.onnx", "float[N,C,H,W] x", "y = Identity(x)")
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings))
    extractor = choose_extractor(path, None, [])
    assert (extractor.size, extractor.height) == (side, side)
    np.testing.assert_allclose(extractor(picture()), np.mean(picture(), (0, 1)) * factor, 0.02)


def test_the_usual_layout_keeps_the_cache_key_of_earlier_releases(tmp_path):
    path = own_backbone(tmp_path / "mine.onnx", "float[N,3,8,8] x", "y = Identity(x)")
    keys = "kind version size height sha256 mean std data_sha256 is_bgr"
    assert set(choose_extractor(path, None, []).identity()) - {"reading"} == set(keys.split())


def test_it_says_when_it_assumes_imagenets_mean(tmp_path):
    path, said = own_backbone(tmp_path / "mine.onnx", "float[N,3,8,8] x", "y = Identity(x)"), []
    with watching(lambda notice, *_: said.append(notice)):
        choose_extractor(path, None, [])
    assert "ImageNet's mean" in said[0]


def doubling_model(path, location):
    model = onnx.load(own_backbone(path, "float[N,3,8,8] x", "y = Mul(x, gain)"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.full((8, 8), 2, "f"), "gain"))
    onnx.save(model, path, save_as_external_data=True, location=location, size_threshold=0)


def test_a_model_as_the_hubs_cache_keeps_it(tmp_path):
    (snapshot := tmp_path / "snapshots/revision/onnx").mkdir(parents=True)
    doubling_model(snapshot / "model.onnx", "model.onnx_data")
    (snapshot.parent / "preprocessor_config.json").write_text('{"do_normalize": false}')
    for number, file in enumerate([*snapshot.iterdir(), *snapshot.parent.glob("*.json")]):
        (blob := tmp_path / f"blobs/{number}/hash").parent.mkdir(parents=True)
        file.symlink_to(file.rename(blob))
    extractor = choose_extractor(str(snapshot / "model.onnx"), None, [])
    assert choose_extractor(extractor.name, None, []) == extractor
    for one in (extractor_from(extractor.spec()), extractor.with_weights_in(tmp_path / "copy")):
        np.testing.assert_allclose(one(picture()), 2 * np.mean(picture(), (0, 1)) / 255, 0.02)


def test_data_outside_the_models_folder_is_refused(tmp_path):
    doubling_model(tmp_path / "model.onnx", "___data")
    (tmp_path / "model.onnx").write_bytes(
        (tmp_path / "model.onnx").read_bytes().replace(b"___data", b"../data")
    )
    with pytest.raises(FirstsightError, match="outside its own folder"):
        choose_extractor(str(tmp_path / "model.onnx"), None, [])
