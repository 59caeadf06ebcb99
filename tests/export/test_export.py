import json
import os
import re
import shutil
import subprocess
from base64 import b64encode
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import firstsight
from firstsight.export.sorting import Sorter
from firstsight.features.choose import choose_extractor
from firstsight.features.transformer.backbone import Backbone
from firstsight.learners import size_limit
from firstsight.utils.onnx_graph import open_session
from tests.features.tiny import tiny_dinov2, tiny_siglip
from tests.helpers import COMMAND, blobs, class_folders, picture, save

DOCS = Path(__file__).parents[2] / "docs/shipping.md"
EXAMPLE = re.findall(r"```python\n(.*?)```", DOCS.read_text(), re.DOTALL)[-1]
RELEASED_EXAMPLE = (Path(__file__).parents[1] / "released/v3/onnx_example.txt").read_text()


def by_example(example, model_file, photo):
    names = {}
    exec(example.replace("model.onnx", str(model_file)).replace("photo.jpg", str(photo)), names)
    return names["classes"], names["probabilities"]


def assert_export_matches(command, tmp_path, data, tolerance=5e-3, **flags):
    model = firstsight.train(data, output=tmp_path / "run", test_size=0, **flags).model
    allowed = ["--with-images"] if model.holds_pictures else []
    assert command("export", tmp_path / "run", "-o", tmp_path / "model.onnx", *allowed)[0] == 0
    onnx.checker.check_model(tmp_path / "model.onnx")
    mixed = np.mean([picture(colour, 7) for colour in ("red", "green")], axis=0).astype(np.uint8)
    for size in ((48, 40), (1200, 700), (90, 400)):
        photo = save(tmp_path / "photo.png", Image.fromarray(mixed).resize(size))
        for example, error in ((EXAMPLE, tolerance), (RELEASED_EXAMPLE, max(tolerance, 0.02))):
            classes, probabilities = by_example(example, tmp_path / "model.onnx", photo)
            assert classes == model.classes
            np.testing.assert_allclose(probabilities, model.predict_proba(photo)[0], atol=error)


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


def test_a_flipped_bit_is_refused_wherever_it_is(command, saved_run, tmp_path):
    command("export", saved_run, "-o", path := tmp_path / "model.onnx")
    content = path.read_bytes()
    for place in range(0, len(content), 37):
        path.write_bytes(content[:place] + bytes([content[place] ^ 4]) + content[place + 1 :])
        with pytest.raises(firstsight.FirstsightError):
            firstsight.load(path)


def test_it_holds_no_hashes_and_says_when_leaks_cannot_be_checked(command, saved_run, tmp_path):
    run, photos = shutil.copytree(saved_run, tmp_path / "run"), saved_run.with_name("photos")
    assert "The file: 100.0% right" in command("export", run, "-o", run / "model.onnx")[1]
    alone, hashes = shutil.copy(run / "model.onnx", tmp_path), firstsight.load(run).training_images
    content = Path(alone).read_bytes()
    assert not any(row.tobytes() in content for row in hashes.hashes)
    assert b64encode(hashes.hashes.tobytes())[:20] not in content
    for path, code in ((alone, "leaks-unchecked"), (run / "model.onnx", "leak")):
        assert [one["code"] for one in firstsight.evaluate(path, photos).record["findings"]] == [
            code
        ]
    assert "cannot be trusted" in command("evaluate", alone, photos, "--quiet")[1]


def test_a_model_that_holds_its_images_is_exported_only_on_request(command, photos, tmp_path):
    firstsight.train(photos, features="pixels", classifier="knn", output=tmp_path / "run")
    for flags in ([], ["--with-weights"], ["--web"]):
        status, _, errors = command("export", tmp_path / "run", "-o", tmp_path / "out", *flags)
        assert (status, "--with-images" in errors) == (2, True)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("flags", [{}, {"features": "pixels", "size": 8}])
def test_the_least_size_that_a_refusal_names_is_met(command, photos, tmp_path, tiny, flags):
    flags = {"features": tiny["dinov2"], "size": 28, "test_size": 0} | flags
    with pytest.raises(firstsight.FirstsightError, match="The least is") as refusal:
        firstsight.train(photos, max_size="10kB", **flags)
    least = re.search(r"([\d.]+)MB\.$", str(refusal.value))[1]
    firstsight.train(photos, max_size=f"{least}MB", output=tmp_path / "run", **flags)
    command("export", tmp_path / "run", "-o", tmp_path / "model.onnx")
    assert (tmp_path / "model.onnx").stat().st_size <= float(least) * 1e6


@pytest.mark.parametrize(
    ("megabytes", "features"),
    [
        (15, "dinov2-small:int4@154"),
        (30, "dinov2-small@154"),
        (70, "dinov2-small:int4@154+siglip2-base:int4@144"),
        (80, "dinov2-small@154+siglip2-base:int4@144"),
        (130, "dinov2-small@154+siglip2-base@144"),
    ],
)
def test_a_limit_takes_bits_before_it_takes_a_backbone(megabytes, features, monkeypatch):
    monkeypatch.delattr(Backbone, "_runner")  # nothing may be downloaded or rounded yet
    wanted = choose_extractor("dinov2-small@154+siglip2-base@144", None, [])
    assert size_limit.within(megabytes * 1e6, wanted, 6, may_drop=True).sized_name == features
