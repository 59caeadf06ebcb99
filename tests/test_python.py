"""What a researcher does in a notebook."""

import csv
import io
import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from PIL import Image
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import firstsight
from firstsight import FirstsightError, ImageFeatures, KNNClassifier
from tests.helpers import QUICK, blobs, class_folders, picture, save

SMALL = {"features": "pixels", "size": 4}


def frame_of(photos):
    paths = sorted(photos.glob("*/*.png"))
    return pd.DataFrame({"image": list(map(str, paths)), "label": [p.parent.name for p in paths]})


def test_embed_takes_a_folder_paths_images_and_arrays(photos):
    paths = sorted(photos.glob("*/*.png"))
    images = [Image.open(path) for path in paths]
    expected = firstsight.embed(photos, "hog")
    assert len(expected) == 24
    for given in (paths, images, np.stack(images), frame_of(photos)[["image"]]):
        np.testing.assert_array_equal(firstsight.embed(given, "hog"), expected)
    for one in (paths[0], images[0], np.asarray(images[0])):
        np.testing.assert_array_equal(firstsight.embed(one, "hog"), expected[:1])


def test_embed_never_leaves_a_row_out(photos):
    (photos / "red/empty.png").touch()
    with pytest.raises(FirstsightError, match=r"empty\.png: empty file"):
        firstsight.embed(photos, **SMALL)


def test_the_transformer_works_in_a_pipeline(photos):
    frame, pipeline = frame_of(photos), make_pipeline(ImageFeatures(**SMALL), KNNClassifier(1))
    assert cross_val_score(pipeline, frame.image, frame.label, cv=2).min() == 1
    fitted = pickle.loads(pickle.dumps(pipeline.fit(frame.image, frame.label)))
    assert fitted.predict([picture("red", 99)]) == ["red"]
    table = ImageFeatures(**SMALL).set_output(transform="pandas").fit_transform(frame.image)
    assert table.shape == (24, 48)


def test_the_embed_command_takes_unlabelled_images(command, saved_run, tmp_path):
    for seed in range(3):
        save(tmp_path / f"pile/{seed}.png", picture("green", 90 + seed))
    flags = "--features", "pixels", "--size", 4, "--force", "-o", tmp_path / "x.npz"
    assert command("embed", tmp_path / "pile", *flags)[0] == 0
    assert "y" not in np.load(tmp_path / "x.npz")
    assert command("predict", saved_run, tmp_path / "x.npz")[1].count("green") == 3
    command("embed", class_folders(tmp_path / "pile"), *flags)
    record = firstsight.train(tmp_path / "x.npz", classifier="knn", test_size=0).record
    assert (record["counts"]["train"], len(record["skipped"])) == (24, 3)


def test_a_model_of_an_embed_file_knows_its_extractor(command, photos, tmp_path):
    command("embed", photos, "--features", "edges", "-o", tmp_path / "x.npz")
    flags = {"classifier": "knn", "test_size": 0}
    run = firstsight.train(tmp_path / "x.npz", output=tmp_path / "run", **flags)
    direct = firstsight.train(photos, features="edges", **flags)
    assert run.record["best"]["scale"] == "standard"
    answers = firstsight.load(tmp_path / "run").predict_proba(photos)
    np.testing.assert_array_equal(answers, direct.model.predict_proba(photos))
    assert firstsight.train(from_run=tmp_path / "run").record["best"] == run.record["best"]


def test_splits_that_were_embedded_differently_are_refused(command, photos, tmp_path):
    for size in (32, 36):
        command(
            "embed", photos, "--features", "hog", "--size", size, "-o", tmp_path / f"{size}.npz"
        )
    with pytest.raises(FirstsightError, match="size differs: 32 and 36"):
        firstsight.train(tmp_path / "32.npz", test=tmp_path / "36.npz")


def test_evaluate_gives_scores_and_predictions(command, saved_run, tmp_path):
    fresh = class_folders(tmp_path / "fresh", 3, first=100)
    save(fresh / "red/wrong.png", picture("blue", 99))
    result = firstsight.evaluate(saved_run, fresh)
    assert result.accuracy == firstsight.evaluate(firstsight.load(saved_run), fresh).accuracy == 0.9
    assert [row["path"] for row in result.predictions if row["label"] != row["predicted"]] == [
        "red/wrong.png"
    ]
    printed = pd.read_csv(io.StringIO(command("evaluate", saved_run, fresh, "--csv")[1]))
    pd.testing.assert_frame_equal(printed, pd.DataFrame(result.predictions), atol=1e-6)
    with pytest.raises(FirstsightError, match="does not apply to evaluate"):
        firstsight.evaluate(saved_run, fresh, k=3)


@pytest.mark.parametrize(("count", "has_val"), [(300, False), (300, True), (60, False)])
def test_predictions_cover_every_image_and_give_the_figure(tmp_path, count, has_val):
    val = blobs(30) if has_val else None
    run = firstsight.train(blobs(count), val=val, classifier="softmax", output=tmp_path)
    frame = pd.DataFrame(run.predictions)
    assert list(frame.path) == [image["path"] for image in run.record["images"]]
    tested = frame[frame.split == "test"] if count > 100 else frame
    assert (tested.label == tested.predicted).mean() == run.test.accuracy
    with (tmp_path / "predictions.csv").open() as file:
        header, *rows = csv.reader(file)
    assert header == ["path", "split", "label", "predicted", "confidence"]
    assert len(rows) == len(frame)


def test_out_of_fold_probabilities_have_not_seen_their_rows():
    X, y = np.random.default_rng(0).normal(size=(200, 5)), np.arange(200) % 2
    run = firstsight.train((X, y), classifier="knn", k=1)
    found = run.out_of_fold()
    assert list(found.labels) == list(y)
    np.testing.assert_allclose(found.probabilities.sum(axis=1), 1)
    assert list(found.probabilities.argmax(axis=1)) == [row["predicted"] for row in run.predictions]
    assert np.mean(found.probabilities.argmax(axis=1) == y) < 0.65


def test_groups_go_with_a_pair(photos):
    patients = np.arange(300) // 10
    images = firstsight.train(blobs(300), groups=patients, classifier="knn").record["images"]
    assert len({(p, image["split"]) for p, image in zip(patients, images, strict=True)}) == 30
    with pytest.raises(FirstsightError, match="group_pattern="):
        firstsight.train(photos, groups=patients)


@pytest.mark.parametrize("form", ["pandas", "index", "polars", "arrow", "parquet", "relative"])
def test_a_frame_is_a_label_table(photos, tmp_path, form):
    frame = frame_of(photos)
    frame["label"] = frame.label.map({"blue": 1, "green": 2})  # red's are NaN, so these are floats
    frame.to_parquet(tmp_path / "labels.parquet")
    data, flags = {
        "pandas": (frame, {}),
        "index": (frame.set_index("image"), {}),
        "polars": (pl.from_pandas(frame), {}),
        "arrow": (pa.Table.from_pandas(frame), {}),
        "parquet": (tmp_path / "labels.parquet", {}),
        "relative": (
            frame.assign(image=frame.image.str.extract(r"(\w+)\.png")),
            {"images": photos},
        ),
    }[form]
    run = firstsight.train(data, test_size=0, **QUICK, **flags)
    assert run.model.classes == ["1", "2"]
    assert [skip["reason"] for skip in run.record["skipped"]] == ["has no label in the table"] * 8


@pytest.mark.parametrize("missing", [None, float("nan"), "", pd.NA])
def test_a_missing_label_is_not_a_class(missing):
    X, y = blobs()
    run = firstsight.train((X, [["a", "b", missing][n] for n in y]), classifier="knn", test_size=0)
    assert run.model.classes == ["a", "b"]
    assert len(run.record["skipped"]) == 40


def test_python_says_all_that_the_command_does(command, saved_run, photos):
    save(photos / "white.png", picture().point(lambda _: 255))
    (photos / "empty.png").touch()
    printed = command("predict", saved_run, photos, "--json", "--unknown", "--explain")[1]
    details = firstsight.load(saved_run).predict_details(photos, unknown=True, explain=True)
    assert details == list(map(json.loads, printed.splitlines()))
    assert details[-1]["declined"] == "unknown"


def test_a_run_shows_itself_and_names_stay_text():
    X, y = blobs()
    shown = firstsight.train((X, np.array(["<b>", "x", "y"])[y]), classifier="knn")._repr_html_()
    assert "95% interval" in shown
    assert "&lt;b&gt;" in shown
    assert "<b>" not in shown


def test_arrays_given_apart_get_the_right_call():
    X, y = blobs()
    for arguments, flags in (((X, y), {}), ((X,), {"y": y}), ((X,), {})):
        with pytest.raises(FirstsightError, match=r"train\(\(X, y\)\)"):
            firstsight.train(*arguments, **flags)


def test_other_libraries_settings_are_left_alone(backbone, photos):
    script = f"""
import logging, os, warnings, faiss, huggingface_hub.file_download, sklearn.manifold
from PIL import Image
from threadpoolctl import threadpool_info
import firstsight.commands.training
def state():
    threads = [pool["num_threads"] for pool in threadpool_info()], faiss.omp_get_max_threads()
    level = logging.getLogger("huggingface_hub").level
    ours = [entry for entry in warnings.filters if "PIL" in str(entry)]
    return dict(os.environ), Image.MAX_IMAGE_PIXELS, "HEIF" in Image.OPEN, ours, level, threads
before = state()
flags = dict(size=28, classifier="knn", search="approximate", test_size=0, threads=1)
firstsight.train({str(photos)!r}, **flags)
assert state() == before, [(now, then) for now, then in zip(state(), before) if now != then]
"""
    subprocess.run([sys.executable, "-c", script], check=True)
