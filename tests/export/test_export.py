import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import firstsight
from firstsight.export.sorting import Sorter
from firstsight.utils.onnx_graph import open_session
from tests.features.tiny import tiny_dinov2, tiny_siglip
from tests.helpers import COMMAND, blobs, class_folders, picture, save

DOCS = Path(__file__).parents[2] / "docs/shipping.md"


def as_the_docs_do(model_file, photo):
    example = re.findall(r"```python\n(.*?)```", DOCS.read_text(), re.DOTALL)[-1]
    names = {}
    exec(example.replace("model.onnx", str(model_file)).replace("photo.jpg", str(photo)), names)
    return names["classes"], names["probabilities"]


def assert_export_matches(command, tmp_path, data, tolerance=1e-3, **flags):
    model = firstsight.train(data, output=tmp_path / "run", test_size=0, **flags).model
    assert command("export", tmp_path / "run", "-o", tmp_path / "model.onnx")[0] == 0
    onnx.checker.check_model(tmp_path / "model.onnx")
    mixed = np.mean([picture(colour, 7) for colour in ("red", "green")], axis=0).astype(np.uint8)
    for size in ((48, 40), (1200, 700), (90, 400)):
        photo = save(tmp_path / "photo.jpg", Image.fromarray(mixed).resize(size))
        classes, probabilities = as_the_docs_do(tmp_path / "model.onnx", photo)
        assert classes == model.classes
        np.testing.assert_allclose(probabilities, model.predict_proba(photo)[0], atol=tolerance)


@pytest.mark.parametrize(
    "flags",
    [
        {"classifier": "softmax", "scale": "standard", "reduce": "pca:5", "reg": 1},
        {"classifier": "svm", "class_weight": "red=2", "reg": 1e4},
        {"classifier": "knn", "k": 12, "metric": "l1", "vote": "uniform"},
        {"classifier": "knn", "k": 12, "metric": "l2", "vote": "distance", "scale": "whiten"},
        {"classifier": "knn", "k": 12, "metric": "cosine", "vote": "dino"},
        {"classifier": "knn", "k": 12, "metric": "cosine", "vote": "distance"},
    ],
)
def test_pixel_models(command, tmp_path, photos, flags):
    assert_export_matches(command, tmp_path, photos, features="pixels", size=6, **flags)


def test_a_grey_model(command, tmp_path):
    images = np.stack(
        [picture(c, seed, (9, 7)).convert("L") for seed in range(9) for c in ("red", "green")]
    )
    assert_export_matches(
        command, tmp_path, (images, [0, 1] * 9), features="pixels", classifier="softmax"
    )


@pytest.fixture
def tiny(tmp_path):
    """Folders of weights with the published architectures, whose graphs are built in no time."""
    return {"dinov2": tiny_dinov2(tmp_path / "dinov2"), "siglip": tiny_siglip(tmp_path / "siglip")}


def test_the_published_backbone_in_floats(command, tmp_path, photos, backbone):
    flags = {"features": "dinov2-small:float32", "size": 56, "reg": 1}
    assert_export_matches(command, tmp_path, photos, classifier="svm", **flags)


def test_neighbours_on_a_backbone(command, tmp_path, photos, tiny):
    flags = {"features": f"{tiny['dinov2']}:float32", "size": 56, "k": 12}
    assert_export_matches(command, tmp_path, photos, classifier="knn", **flags)


def test_in_8_bits_an_export_differs_only_by_its_rounding(command, tmp_path, photos, backbone):
    assert_export_matches(command, tmp_path, photos, 0.05, size=56, classifier="softmax", reg=1)


@pytest.mark.parametrize(
    "features",
    ["{siglip}:float32@32", "{dinov2}:class:float32@56", "{dinov2}:float32@56+pixels@4"],
)
def test_other_backbones_and_combined_features(command, tmp_path, tiny, features):
    photos = class_folders(tmp_path / "photos", 2)
    assert_export_matches(command, tmp_path, photos, features=features.format_map(tiny))


def test_what_cannot_be_exported_is_refused_by_name(command, tmp_path, photos):
    for name, data, flags in (("hog", photos, {"features": "hog"}), ("vectors", blobs(), {})):
        firstsight.train(data, output=tmp_path / name, classifier="knn", test_size=0, **flags)
        status, _, errors = command("export", tmp_path / name, "-o", tmp_path / "model.onnx")
        assert status == 2
        assert name in errors
    assert not (tmp_path / "model.onnx").exists()


def test_sorting_never_overwrites_or_moves(command, saved_run, tmp_path):
    sources = [save(tmp_path / f"in/camera{n}/IMG_1.png", picture("red", 90 + n)) for n in range(2)]
    sources.append(save(tmp_path / "in/odd.png", picture().point(lambda _: 255)))
    resident = save(tmp_path / "out/red/IMG_1.png", picture("blue"))
    before = [path.read_bytes() for path in (resident, *sources)]
    for _ in range(2):  # a second time adds nothing
        assert (
            command(
                "predict", saved_run, tmp_path / "in", "--unknown", "--copy-to", tmp_path / "out"
            )[0]
            == 0
        )
    names = ["red/IMG_1.png", "red/IMG_1 (2).png", "red/IMG_1 (3).png", "unsure/odd.png"]
    assert [(tmp_path / "out" / name).read_bytes() for name in names] == before
    assert len(list(tmp_path.glob("out/*/*"))) == 4
    assert [path.read_bytes() for path in sources] == before[1:]


def test_class_names_stay_inside_the_folder_and_apart(tmp_path):
    classes = ["../up", "/root", "..", "a/b", "a_b", "Unsure", ""]
    sorter, photo = Sorter(tmp_path / "out", classes), class_folders(tmp_path, 1) / "red/red0.png"
    folders = [sorter.copy(photo, b"photo", label).parent.resolve() for label in [*classes, None]]
    assert {folder.parent for folder in folders} == {tmp_path / "out"}
    assert len({folder.name.lower() for folder in folders}) == 8


@pytest.mark.parametrize("features", ["pixels", "{dinov2}:float32"])
def test_the_second_output_and_a_recall_target(command, tmp_path, photos, tiny, features):
    features = features.format_map(tiny)
    save(photos / "red/hard.png", picture("green", 50))
    flags = {"features": features, "size": 28, "classifier": "softmax", "min_recall": "red=0.9"}
    assert_export_matches(command, tmp_path, photos, **flags)
    model, session = firstsight.load(tmp_path / "run"), open_session(str(tmp_path / "model.onnx"))
    assert model.target.decision[2] > 0
    image, index = picture("blue", 99, (28, 28)), model.familiarity
    distance = index.sketch.nearest(model.extractor(image)[None], 1).distances[0]
    (unknown,) = session.run(["unknown"], {"image": np.asarray(image)[None]})
    np.testing.assert_allclose(unknown, distance / index.limit, rtol=2e-3)


def test_a_model_with_its_weights_needs_no_network(command, tmp_path, photos, backbone):
    flags = {"features": "dinov2-small@28+hog", "classifier": "softmax", "test_size": 0}
    model = firstsight.train(photos, output=tmp_path / "run", **flags).model
    assert command("export", tmp_path / "run", "--with-weights", "-o", tmp_path / "out")[0] == 0
    moved, photo = (tmp_path / "out").rename(tmp_path / "moved"), photos / "red/red0.png"
    empty = dict.fromkeys(["HF_HOME", "HF_HUB_CACHE", "FIRSTSIGHT_CACHE"], str(tmp_path / "empty"))

    def predict(folder):
        offline = os.environ | empty | {"HF_HUB_OFFLINE": "1"}
        arguments = [*COMMAND, "predict", folder, photo, "--json"]
        return subprocess.run(arguments, env=offline, capture_output=True, text=True)

    assert "export --with-weights" in predict(tmp_path / "run").stderr
    answer = json.loads(predict(moved).stdout)
    assert answer["confidence"] == pytest.approx(model.predict_proba(photo).max())
