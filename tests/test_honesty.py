"""The statistical promises, under the default settings: wide features, whitened, and few images."""

import json
import shutil

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx.numpy_helper import from_array
from PIL import Image

import firstsight
from firstsight import FirstsightError
from firstsight.report.summary import run_summary
from tests import scenes
from tests.helpers import QUICK, blobs, class_folders, features_of, picture, save, shared


@pytest.fixture(scope="module")
def real(backbone):
    """trashnet-mini's default features, at a size that is quick, and their labels."""
    extractor = type(backbone).named("dinov2-small", 112, "int8")
    _, labels, X = features_of(shared("trashnet-mini"), extractor)
    return X, labels.values.astype(str), extractor


def embed_file(path, X, y, extractor):
    np.savez(path, X=X, y=y, firstsight_extractor=json.dumps(extractor.spec()))
    return path


def codes(run):
    return [finding["code"] for finding in run.record["findings"]]


def splits_of(run):
    return {image["path"]: image["split"] for image in run.record["images"]}


@pytest.mark.parametrize("shots", [3, 5, 20])
def test_unknown_declines_a_twentieth_at_any_number_of_images(real, tmp_path, shots):
    X, y, extractor = real
    strangers = firstsight.embed([picture(seed=seed) for seed in range(10)], size=112)
    known, unknown = [], []
    for seed in range(60 // shots):
        order = np.random.default_rng(seed).permutation(len(y))
        rows = np.concatenate([order[y[order] == name][:shots] for name in set(y)])
        data = embed_file(tmp_path / "x.npz", X[rows], y[rows], extractor)
        model = firstsight.train(data, test_size=0, classifier="knn", k=1).model
        known += [*model.familiarity.is_unfamiliar(np.delete(X, rows, 0))]
        unknown += [*model.familiarity.is_unfamiliar(strangers)]
    assert 0.02 < np.mean(known) < 0.1
    assert np.mean(unknown) > 0.9


def test_arbitrary_labels_on_bursts_score_as_chance(real, tmp_path):
    X, _, extractor = real
    random, groups = np.random.default_rng(0), np.arange(40).repeat(6)
    frames = X[::6][groups] + random.normal(0, 0.01, (240, X.shape[1])).astype("f")
    np.savez(
        tmp_path / "x.npz",
        X=frames,
        y=groups % 2,
        groups=groups,
        firstsight_extractor=json.dumps(extractor.spec()),
    )
    low, high = firstsight.train(tmp_path / "x.npz").test.interval
    assert low < 0.5 < high


def test_series_that_cannot_be_found_show_in_a_figure_of_their_own(real, tmp_path):
    X, _, extractor = real
    random, series = np.random.default_rng(0), np.arange(70).repeat(6)
    shots = (
        X[::3][series] + 0.3 * X[random.integers(240, size=420)]
    )  # labels go by the series alone
    data = embed_file(tmp_path / "x.npz", shots, series % 2, extractor)
    run = firstsight.train(data, classifier="knn", k=1, output=tmp_path / "run")
    assert run.test.accuracy > 0.95
    assert run.record["unfamiliar"]["accuracy"] < 0.65
    assert "New series" in dict(run_summary(run.contents))
    assert 'id="series"' in (tmp_path / "run/report.html").read_text()


def test_without_series_there_is_no_such_figure():
    assert firstsight.train(blobs(900, 20, 5, 3), classifier="knn").record["unfamiliar"] is None


def test_copies_count_once_in_the_fit_the_votes_and_the_explanations(real, tmp_path):
    X, y, extractor = real
    rows = np.r_[np.arange(0, 240, 4), np.zeros(20, int)]
    plain, copied = (
        firstsight.train(
            embed_file(tmp_path / "x.npz", X[r], y[r], extractor),
            test_size=0,
            classifier="knn",
            k=5,
            metric="cosine",
            vote="uniform",
        ).model
        for r in (rows[:60], rows)
    )
    np.testing.assert_array_equal(*(one.head.scores(one.transform(X)) for one in (plain, copied)))
    (answer,) = copied.predict_details(X[:1], explain=True)
    assert len({near["distance"] for near in answer["nearest"]}) == 3


def test_groups_that_prevent_a_test_name_the_override_and_it_works(tmp_path):
    for colour in ("red", "blue"):
        for number, frame in enumerate(scenes.pan(picture(colour, 0, (300, 300)), 12)):
            save(tmp_path / colour / f"{number}.png", frame)
    run = firstsight.train(tmp_path, **QUICK)
    assert run.test is None
    assert "--related copies" in run.record["warnings"][0]
    assert firstsight.train(tmp_path, related="copies", **QUICK).test.count == 24


def test_the_split_does_not_depend_on_the_features(tmp_path):
    for seed, path in enumerate(sorted(shared("trashnet-mini").glob("[cg]*/*.jpg"))[::3]):
        photo = Image.open(path).resize((1000, 750))
        save(tmp_path / path.parent.name / path.name, photo)
        save(
            tmp_path / path.parent.name / f"b{path.name}",
            scenes.cropped(photo, np.random.default_rng(seed)),
        )
    one, other = (
        firstsight.train(tmp_path, classifier="knn", k=1, **flags)
        for flags in ({"features": "pixels", "size": 4}, {"features": "hog", "size": 160})
    )
    assert splits_of(one) == splits_of(other)


def test_new_images_are_shared_out_fairly_and_the_figure_rests_on_all(tmp_path):
    photos = class_folders(tmp_path / "photos", 28)
    firstsight.train(photos, output=tmp_path / "run", **QUICK)
    run = firstsight.train(class_folders(photos, 8, first=100), from_run=tmp_path / "run")
    tested = [name for name, split in splits_of(run).items() if split == "test"]
    assert 3 <= len(tested) <= 6
    assert all("10" in name for name in tested)
    assert (run.test.count, run.test.method) == (108, "nested cross-validation")


def test_a_test_size_that_cannot_apply_is_refused(saved_run):
    with pytest.raises(firstsight.FirstsightError, match="--test-size"):
        firstsight.train(from_run=saved_run, test_size=0.5)


def test_changed_settings_are_named(saved_run):
    run = firstsight.train(from_run=saved_run, features="edges", reg=1)
    assert run.record["changes"]["settings"]["features"] == ["pixels", "edges"]
    assert "--reg from 100.0 to 1.0" in dict(run_summary(run.contents))["Changes"]


def test_test_images_are_no_suspects_and_correcting_one_ends_the_blind_test(tmp_path):
    photos = class_folders(tmp_path / "photos", 40)
    for seed in range(20):
        save(photos / f"red/wrong{seed}.png", picture("blue", 100 + seed))
    first = firstsight.train(photos, output=tmp_path / "run", **QUICK)
    wrong = {name: split for name, split in splits_of(first).items() if "wrong" in name}
    suspects = {suspect["path"] for suspect in first.record["suspects"]}
    assert suspects == {name for name, split in wrong.items() if split == "train"} != set(wrong)
    for names, expected in ((suspects, []), (set(wrong) - suspects, ["test-not-blind"])):
        for name in names:
            (photos / name).rename(photos / name.replace("red", "blue"))
        run = firstsight.train(from_run=tmp_path / "run", output=tmp_path / "again", force=True)
        assert codes(run) == expected
    assert codes(firstsight.train(from_run=tmp_path / "again")) == ["test-not-blind"]


def test_external_weights_are_in_the_keys_of_the_cache_and_the_model(photos, tmp_path):
    def write(weights):
        model = onnx.parser.parse_model(
            '<ir_version: 9, opset_import: ["": 13]> net (float[1,3,8,8] x) => (float[] y)'
            "{ m = ReduceMean<axes=[2,3], keepdims=0>(x) y = MatMul(m, w) }"
        )
        model.graph.initializer.append(from_array(weights.astype("f"), "w"))
        (tmp_path / "w.bin").unlink(missing_ok=True)
        onnx.save(
            model,
            tmp_path / "net.onnx",
            save_as_external_data=True,
            location="w.bin",
            size_threshold=0,
        )
        return firstsight.embed(photos, tmp_path / "net.onnx")

    before = write(np.eye(3))
    firstsight.train(photos, features=tmp_path / "net.onnx", test_size=0, output=tmp_path / "run")
    np.testing.assert_array_equal(write(np.eye(3)[::-1]), before[:, ::-1])
    with pytest.raises(FirstsightError, match=r"weights beside .* differ"):
        firstsight.load(tmp_path / "run").predict(picture())


@pytest.mark.parametrize("is_numbered", [False, True])
def test_files_that_were_embedded_apart_share_only_true_groups(command, tmp_path, is_numbered):
    for name, first in (("a", 0), ("b", 50)):
        file = tmp_path / f"{name}.npz"
        command(
            "embed", class_folders(tmp_path / name, first=first), "--features", "edges", "-o", file
        )
        if is_numbered:  # as format version 1 did
            np.savez(file, **{**np.load(file), "groups": np.arange(24)})
    data = {"data": tmp_path / "a.npz", "classifier": "knn"}
    assert firstsight.train(test=tmp_path / "b.npz", **data).record["leaks"] == []
    assert len(firstsight.train(test=tmp_path / "a.npz", **data).record["leaks"]) == 24


def test_evaluate_audits_as_train_does(tmp_path):
    lines = ["image,label,patient,split"]
    for seed in range(12):
        colour, split = ("red", "blue")[seed % 2], "test" if seed > 7 else "train"
        save(tmp_path / f"{seed}.png", picture(colour, seed % 8, (96, 96)).rotate(90 * (seed > 7)))
        lines.append(f"{seed}.png,{colour},p{seed},{split}")
    shutil.copy(tmp_path / "11.png", tmp_path / "twin.png")
    (table := tmp_path / "t.csv").write_text("\n".join([*lines, "twin.png,red,p11,test"]))
    run = firstsight.train(table, group_column="patient", **QUICK)
    result = firstsight.evaluate(run, table, group_column="patient")
    assert len(run.record["leaks"]) == 3  # turned copies, whatever their patients
    assert {finding.code for finding in result.contents.findings} == {
        "one-split",
        "conflict",
        "leak",
    }
    assert result.record["conflicts"] == run.record["conflicts"] == [["11.png", "twin.png"]]
    assert result.contents.findings[0].images == ["10.png", "8.png", "9.png"]
    run = firstsight.train(table, group_column="patient", related="copies", **QUICK)
    table.write_text(table.read_text().replace("p8", "p0"))
    assert firstsight.evaluate(run, table).record["leaks"] == [["8.png"]]


def test_a_model_alone_still_knows_copies_of_its_training_images(saved_run, tmp_path):
    shutil.copy(saved_run / "model.safetensors", tmp_path)
    trained = firstsight.load(saved_run).training_images.names[-1]
    fresh = class_folders(tmp_path / "fresh", 3, first=100)
    save(fresh / "red/again.jpg", picture("red", int(trained[7:-4])), quality=95)
    assert firstsight.evaluate(tmp_path, fresh).contents.findings[0].images == ["red/again.jpg"]
