import json
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import firstsight
from firstsight import FirstsightError
from firstsight.model.storage import write_model
from firstsight.utils import container
from tests.helpers import blobs, fuzz_rounds, mutated, picture


@pytest.mark.parametrize(
    "flags",
    [
        {"classifier": "knn", "features": "pixels"},
        {"classifier": "knn", "features": "edges", "reduce": "nca:4", "search": "approximate"},
        {"classifier": "svm", "features": "hog", "reg": 0.1, "class_weight": "red=3"},
        {"classifier": "softmax", "features": "pixels", "scale": "whiten", "reg": 0.1},
    ],
)
def test_a_non_square_image_scores_the_same_after_save_and_load(photos, tmp_path, flags):
    run = firstsight.train(photos, output=tmp_path / "run", test_size=0, **flags)
    image = picture("green", 99, (300, 70))
    for path in (tmp_path / "run", tmp_path / "run/model.safetensors"):
        loaded = firstsight.load(path)
        np.testing.assert_array_equal(loaded.predict_proba(image), run.model.predict_proba(image))
    assert list(loaded.target.weights) == [1, 1, 3 if "class_weight" in flags else 1]


@pytest.mark.parametrize("classifier", ["softmax", "knn"])
def test_names_stay_in_the_runs_folder(command, photos, tmp_path, classifier):
    flags = {"features": "pixels", "size": 6, "classifier": classifier, "test_size": 0}
    run = firstsight.train(photos, output=tmp_path / "run", **flags)
    command(
        "export",
        tmp_path / "run",
        "-o",
        tmp_path / "model.onnx",
        *["--with-images"] * (classifier == "knn"),
    )
    alone = shutil.copy(tmp_path / "run/model.safetensors", tmp_path)
    for path in (Path(alone), tmp_path / "model.onnx"):
        assert b"blue0" not in path.read_bytes()
    (answer,) = firstsight.load(tmp_path / "run").predict_details(
        photos / "blue/blue0.png", explain=True
    )
    assert answer["nearest"][0]["path"] == "blue/blue0.png"
    assert "whole folder" in command("predict", alone, photos, "--explain")[2]
    assert ("holds-pictures" in [f.code for f in run.contents.findings]) == (classifier == "knn")


def test_no_training_picture_can_be_worked_out_of_a_linear_model(saved_run, tmp_path):
    model = firstsight.load(shutil.copy(saved_run / "model.safetensors", tmp_path))
    sketch, private = (
        model.familiarity.sketch,
        firstsight.load(saved_run).examples,
    )
    assert len(sketch.rows) <= len(private.rows) / 10
    rows = private.rows.astype("f")
    to_a_centre = sketch.index.search(rows, 1).distances[:, 0]
    assert to_a_centre.min() > 0.3 * np.median(private.index.search(rows, 2).distances[:, 1])
    assert model.training_images.fingerprints.shape[1] == 16


@pytest.fixture
def load_bytes(tmp_path):
    def load(content):
        (tmp_path / "model").write_bytes(content)
        return firstsight.load(tmp_path / "model")

    return load


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: content[:-100], "truncated"),
        (lambda content: content[:20], "truncated"),
        (lambda content: b"", "empty"),
        (lambda content: content[:-9] + bytes([content[-9] ^ 1]) + content[-8:], "altered"),
        (lambda content: content.replace(b'\\"red\\"', b'\\"rod\\"', 1), "altered"),
        (
            lambda content: content.replace(b'format_version\\": 4', b'format_version\\": 5'),
            "newer.*Upgrade",
        ),
        (lambda content: (1 << 40).to_bytes(8, "little") + content[8:], "past the limit"),
    ],
)
def test_a_damaged_file_says_so(saved_run, load_bytes, damage, cause):
    with pytest.raises(FirstsightError, match=cause):
        load_bytes(damage((saved_run / "model.safetensors").read_bytes()))


def test_other_files_and_missing_ones(tmp_path):
    save_file({"a": np.zeros(1)}, tmp_path / "other")
    with pytest.raises(FirstsightError, match="not a firstsight model"):
        firstsight.load(tmp_path / "other")
    with pytest.raises(FirstsightError, match="No such file"):
        firstsight.load(tmp_path)


@pytest.fixture
def packed(tmp_path):
    def pack(header, arrays):
        container.pack(header | arrays, tmp_path / "packed")
        return (tmp_path / "packed").read_bytes()

    return pack


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    """The header and arrays of a model of each kind."""
    folder, result = tmp_path_factory.mktemp("parts"), []
    for flags in (
        {"classifier": "knn"},
        {"classifier": "svm", "scale": "standard", "reduce": "pca:3", "reg": 1},
    ):
        model = firstsight.train(blobs(), **flags).model
        write_model(model, folder / "model")
        stored = container.unpack(folder / "model")
        arrays = {name: part for name, part in stored.items() if isinstance(part, np.ndarray)}
        result.append(({name: stored[name] for name in stored if name not in arrays}, arrays))
    return result


def test_every_shape_is_checked_even_under_a_right_checksum(parts, packed, load_bytes):
    for header, arrays in parts:
        for name, array in arrays.items():
            for wrong in (array[:, :-1] if name == "sketch_rows" else array[:-1], array[None]):
                with pytest.raises(FirstsightError, match="is damaged"):
                    load_bytes(packed(header, {**arrays, name: wrong}))


def test_a_model_file_cannot_start_just_any_download(parts, packed, load_bytes):
    header, arrays = parts[0]
    spec = {"kind": "dinov2", "size": 224, "precision": "int8", "sha256": "", "repository": "a/b"}
    with pytest.raises(FirstsightError, match="backbone must be one of"):
        load_bytes(packed({**header, "features": spec}, arrays))


ODD_VALUES = [
    None,
    True,
    -1,
    0,
    7,
    2**70,
    0.5,
    float("nan"),
    "",
    "knn",
    "cosine",
    [],
    [[1]],
    [1, "1"],
    {},
    {"kind": "hog"},
]


def test_fuzzed_files_raise_only_our_errors(parts, packed, load_bytes):
    refused = 0
    for random in fuzz_rounds(600):
        header, arrays = (dict(part) for part in parts[random.integers(2)])
        name, how = random.choice(list(arrays)), random.integers(5)
        if how == 0:
            header[random.choice(list(header))] = ODD_VALUES[random.integers(len(ODD_VALUES))]
        elif how == 1:
            with suppress(ValueError, TypeError):
                header = {**json.loads(mutated(json.dumps(header).encode(), random))}
        elif how == 2:
            content = mutated(arrays[name].tobytes(), random).ljust(arrays[name].nbytes)
            arrays[name] = np.ndarray(arrays[name].shape, arrays[name].dtype, content)
        elif how == 3:
            del arrays[name]
        content, refused = packed(header, arrays), refused + 1
        with suppress(FirstsightError):
            model = load_bytes(mutated(content, random) if how == 4 else content)
            answers = model.predict_details(np.ones((2, 6)), explain=True)
            refused -= 1
            assert all(0 <= answer["confidence"] <= 1 for answer in answers)
    assert refused > 300
