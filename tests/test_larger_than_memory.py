"""With the limit at a few kilobytes, small data takes every path that large data does."""

import json
import tracemalloc

import numpy as np
import pytest

import firstsight
from firstsight import FirstsightError, KNNClassifier
from firstsight.neighbors import exact
from firstsight.selection import search
from firstsight.selection.splits import plan
from firstsight.utils import scratch
from tests.helpers import QUICK, blobs


@pytest.fixture
def shrink(monkeypatch):
    def to(size):
        monkeypatch.setattr(scratch, "IN_MEMORY_BYTES", size)
        monkeypatch.setattr(exact, "_SHARD_VALUES", size)

    return to


@pytest.mark.parametrize("metric", ["l1", "l2", "cosine"])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_mapped_rows_are_searched_in_shards_with_the_same_answers(tmp_path, shrink, metric, dtype):
    X = np.random.default_rng(0).integers(3, size=(700, 5)).astype(dtype)  # with many ties
    X[-50:] = X[-50:] * 1.5  # so that only some shards of floats hold bytes
    np.save(tmp_path / "X.npy", X)
    whole = KNNClassifier(30, metric=metric).fit(X, np.zeros(700))
    shrink(100)  # fewer rows in a shard than k
    mapped = KNNClassifier(30, metric=metric).fit(
        np.load(tmp_path / "X.npy", mmap_mode="r"), np.zeros(700)
    )
    assert mapped._index._packed is None
    for queries in (X[::7], None):
        np.testing.assert_array_equal(mapped.kneighbors(queries), whole.kneighbors(queries))


@pytest.mark.parametrize("classifier", ["knn", "svm", "softmax"])
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_run_is_the_same_to_the_bit(tmp_path, shrink, classifier, save, own_cache):
    X, y = blobs(400)
    save(tmp_path / "data.npz", X=np.asfortranarray(X, ">f2"), y=y)
    flags = {"classifier": classifier, "scale": "standard"}
    firstsight.train(tmp_path / "data.npz", output=tmp_path / "small", **flags)
    expected = firstsight.load(tmp_path / "small").predict_proba(X)
    shrink(1000)
    firstsight.train(tmp_path / "data.npz", output=tmp_path / "large", **flags)
    small, large = (
        (tmp_path / name / "model.safetensors").read_bytes() for name in ("small", "large")
    )
    assert small == large
    model = firstsight.load(tmp_path / "large")
    assert scratch.is_mapped(model.examples.rows)
    np.testing.assert_array_equal(model.predict_proba(X), expected)
    assert not list((own_cache / "scratch").iterdir())


def test_features_stream_to_disk(photos, shrink):
    (photos / "green/green3x.jpg").write_text("<html>")
    expected = firstsight.train(photos, **QUICK)
    shrink(500)
    run = firstsight.train(photos, **QUICK)
    assert scratch.is_mapped(run.data.images.features(run.model.extractor))
    assert run.test == expected.test


def test_no_step_holds_all_the_rows_in_memory(tmp_path, shrink, monkeypatch):
    X, y = np.random.default_rng(0).random((12_000, 1024), np.float32), np.arange(12_000) % 2
    np.savez(tmp_path / "data.npz", X=X + y[:, None].astype("f"), y=y)
    shrink(1 << 20)
    tracemalloc.start()
    try:
        flags = {"classifier": "softmax", "reg": 1, "scale": "center", "test_size": 0.02}
        run = firstsight.train(tmp_path / "data.npz", threads=1, **flags)  # each has a workspace
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert run.test.accuracy == 1
    assert peak < X.nbytes * 0.9


def test_without_room_for_scratch_a_modest_array_stays_in_memory(tmp_path, shrink, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("FIRSTSIGHT_SCRATCH", str(tmp_path / "file/scratch"))
    shrink(100)
    assert not scratch.is_mapped(scratch.allocate((500,), np.uint8))
    with pytest.raises(FirstsightError, match="FIRSTSIGHT_SCRATCH"):
        scratch.allocate((5000,), np.uint8)


def test_large_data_gets_one_split_and_a_screening_round_and_says_so(
    tmp_path, monkeypatch, command
):
    monkeypatch.setattr(plan, "LARGE", 500)
    monkeypatch.setattr(search, "SCREEN_ABOVE", 500)
    monkeypatch.setattr(search, "_SCREENING_ROWS", 300)
    X = np.random.default_rng(0).normal(size=(1500, 2))
    np.savez(tmp_path / "data.npz", X=X, y=X.prod(axis=1) > 0)  # no line separates quadrants
    command("train", tmp_path / "data.npz", "-o", tmp_path / "run")
    record = json.loads((tmp_path / "run/run.json").read_text())
    assert sorted(trial["classifier"] for trial in record["dropped"]) == ["knn", "softmax", "svm"]
    assert len({(trial["classifier"], trial["metric"]) for trial in record["trials"]}) == 1
    text = (tmp_path / "run/report.html").read_text()
    assert "one validation split" in text
    assert f"after screening on {record['dropped'][0]['rows']} training rows" in text
