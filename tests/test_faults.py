"""Odd names, odd numbers and odd surroundings."""

import csv
import io
import multiprocessing
import sqlite3
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

import firstsight
from firstsight import NCA, FirstsightError, KNNClassifier, SoftmaxClassifier, SVMClassifier
from firstsight.export.sorting import FreeNames
from firstsight.features.cache import Cache
from firstsight.utils.files import write_together
from firstsight.utils.parallel import cpu_quota
from tests.helpers import QUICK, blobs, picture, save


def test_csv_keeps_odd_spaces_and_the_guess_of_a_declined_row(command, saved_run, tmp_path):
    photo = save(tmp_path / "Screenshot 9.41\u202fAM\u3000.png", picture("red", 99))
    output = command("predict", saved_run, photo, "--csv", "--min-confidence", 1)[1]
    (row,) = csv.DictReader(io.StringIO(output))
    assert (row["path"], row["label"], row["closest"]) == (str(photo), "", "red")


def test_repeated_names_are_not_searched_again(tmp_path, monkeypatch):
    names = FreeNames()
    monkeypatch.setattr(Path, "read_bytes", None)
    written = {names.write(tmp_path / "IMG.png", bytes([n])) for n in range(200)}
    assert len(written) == len(list(tmp_path.iterdir())) == 200


def test_copying_into_the_input_does_not_read_its_own_output(command, saved_run, photos):
    for _ in range(2):
        output = command("predict", saved_run, photos, "--copy-to", photos / "sorted")[1]
    assert len(output.splitlines()) == len(list(photos.glob("sorted/*/*"))) == 24


def test_a_locked_cache_is_waited_for_once(photos, monkeypatch):
    monkeypatch.setattr("firstsight.features.cache._SECONDS_TO_WAIT", 0.01)
    with Cache() as cache:
        holder = sqlite3.connect(cache.path)
        holder.execute("BEGIN EXCLUSIVE")
        assert cache.get("anything") is None
        assert cache._connection is None
    run = firstsight.train(photos, test_size=0, **QUICK)
    assert any("locked" in warning for warning in run.record["warnings"])


def test_local_workers_that_do_not_start_say_why(monkeypatch, tmp_path):
    (broken := tmp_path / "python").write_text("#!/bin/sh\necho no room >&2")
    broken.chmod(0o755)
    monkeypatch.setattr("sys.executable", str(broken))
    with pytest.raises(FirstsightError, match="They said: no room"):
        firstsight.train(blobs(), cluster="local")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_approximate_search_in_a_forked_child():
    X, y = blobs(2000)
    model = KNNClassifier(search="approximate").fit(X, y)
    model.predict(X)
    child = multiprocessing.get_context("fork").Process(target=model.predict, args=[X], daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.parametrize(
    ("scales", "offset"), [([1e12, 1, 1, 1, 1, 1], 0), (1, 1e8), (1e30, 0)], ids=str
)
def test_extreme_scales_cost_softmax_no_accuracy(scales, offset):
    X, y = blobs(600)
    usual, X = SoftmaxClassifier().fit(X, y).score(X, y), X * scales + offset
    assert SoftmaxClassifier().fit(X, y).score(X, y) == pytest.approx(usual, abs=0.01)


def test_the_svm_says_when_a_scale_defeats_it():
    X, y = blobs()
    with pytest.warns(ConvergenceWarning):
        assert not SVMClassifier(max_iter=300).fit(X * 1e30, y).converged_


def test_nca_at_a_tiny_scale():
    X, y = blobs()
    mapped = [NCA(2, random_state=0).fit_transform(X * scale, y) for scale in (1, 2.0**-67)]
    np.testing.assert_allclose(*mapped, rtol=1e-4)


@pytest.mark.parametrize(
    ("contents", "cores"),
    [
        ({"cpu.max": "150000 100000"}, 2),
        ({"cpu.max": "max 100000"}, None),
        ({"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_a_containers_cpu_quota(tmp_path, contents, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in contents.items():
        (tmp_path / name).write_text(text + "\n")
    assert cpu_quota(tmp_path) == cores


def test_a_file_that_is_open_elsewhere_is_waited_for_and_then_named(tmp_path, monkeypatch):
    refusals, replace = [1, 2], Path.replace

    def as_on_windows(draft, path):
        if refusals and refusals.pop():
            raise PermissionError
        return replace(draft, path)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    write_together(tmp_path, {"labels.csv": b"first"})
    refusals += [1] * 9
    with pytest.raises(FirstsightError, match="open in another program"):
        write_together(tmp_path, {"labels.csv": b"second"})
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"first"]


def test_the_heic_library_is_loaded_only_for_heic(photos):
    code = f"import firstsight, sys; firstsight.embed({str(photos)!r}, 'hog'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "PIL" in loaded
    assert "pillow_heif" not in loaded
