"""Real processes, killed, starved of disk and run side by side."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import zipfile

import pytest
from PIL import Image

import firstsight
from firstsight.features.cache import Cache
from firstsight.runs.saved import SavedRun
from firstsight.utils.folders import holding
from tests.helpers import COMMAND, QUICK, QUICK_FLAGS, class_folders, picture

FILES = "model.safetensors", "run.json", "report.html", "predictions.csv"
FILES += "examples.safetensors", "held-out.safetensors"
KILL = 9  # SIGKILL, which Windows does not name. There, any signal that is sent kills outright.

# The command, in a process that sends itself a signal at the n-th call of some function.
INTERRUPTED = """
import importlib, itertools, os, signal, sys
from firstsight.cli import main
from firstsight.features import cache
module, *path, name = sys.argv.pop(1).split(":")
at, number, calls = int(sys.argv.pop(1)), int(sys.argv.pop(1)), itertools.count(1)
owner = importlib.import_module(module)
owner = getattr(owner, *path) if path else owner
original = getattr(owner, name)
def interrupting(*arguments, **options):
    if next(calls) == at:
        signal.raise_signal(number) if number == signal.SIGINT else os.kill(os.getpid(), number)
    return original(*arguments, **options)
setattr(owner, name, interrupting)
cache._SECONDS_BETWEEN_COMMITS = 0
main()
"""


@pytest.fixture
def retrain(saved_run, tmp_path):
    """The arguments that replace a copy of the saved run with one on other classes."""
    shutil.copytree(saved_run, tmp_path / "run")
    photos = class_folders(tmp_path / "photos", 20, ["red", "blue"])
    return ["train", photos, "-o", tmp_path / "run", "--force", "--test-size", "0.2", *QUICK_FLAGS]


def status_after(number):
    if number == signal.SIGINT:
        return 130
    return number if os.name == "nt" else -number


def contents(folder):
    return [(folder / name).read_bytes() for name in FILES]


def assert_cache_is_sound():
    with sqlite3.connect(Cache(enabled=False).path) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.parametrize(
    ("function", "call", "number", "least_kept"),  # each of the 40 images is read twice
    [
        ("firstsight.features.extractor:decode", 1, KILL, 0),
        ("firstsight.features.extractor:decode", 65, signal.SIGINT, 0),
        ("firstsight.features.extractor:decode", 75, KILL, 32),  # one task is done
        ("firstsight.features.extractor:decode", 75, signal.SIGINT, 32),
        ("firstsight.features.cache:_bytes_in_use", 52, KILL, 11),  # in a transaction
        ("firstsight.linear.solver:Solver:solve", 3, signal.SIGINT, 40),
        ("firstsight.commands.training:assess", 1, signal.SIGTERM, 40),
        ("pathlib:Path:write_bytes", 8, KILL, 40),
        ("os:fsync", 1, signal.SIGINT, 0),  # the first file is the cached list of relatives
        ("os:fsync", 2, signal.SIGINT, 40),
        ("os:fsync", 4, KILL, 40),
        ("os:replace", 2, KILL, 40),
    ],
)
def test_an_interrupted_run_loses_nothing(retrain, saved_run, function, call, number, least_kept):
    arguments = [sys.executable, "-c", INTERRUPTED, function, str(call), str(int(number)), *retrain]
    if 0 < least_kept < 40:  # with more threads, how much is finished by then is a race
        arguments += ["--threads", "1"]
    ended = subprocess.run(arguments, capture_output=True, text=True)
    assert ended.returncode == status_after(number)
    assert "Traceback" not in ended.stderr
    assert contents(retrain[3]) == contents(saved_run)
    assert_cache_is_sound()
    resumed = firstsight.train(retrain[1], test_size=0.2, **QUICK)
    assert resumed.record["features"]["computed"] <= 40 - least_kept
    assert resumed.test.accuracy == 1


@pytest.mark.parametrize("call", [8, 9, 12, 15, 17, 20])
def test_a_kill_between_the_renames_never_mixes_two_runs(retrain, saved_run, call):
    arguments = [sys.executable, "-c", INTERRUPTED, "os:replace", str(call), str(KILL), *retrain]
    assert subprocess.run(arguments, capture_output=True).returncode == status_after(KILL)
    folder = retrain[3]
    present = [name for name in FILES if (folder / name).exists()]
    assert len({(folder / n).read_bytes() == (saved_run / n).read_bytes() for n in present}) <= 1
    assert SavedRun.read(folder).model().predict(picture("red")) == ["red"]
    assert all((folder / name).exists() for name in FILES)


def test_a_second_run_into_one_folder_is_refused_at_once(retrain, saved_run):
    with holding(retrain[3]):
        ended = subprocess.run([*COMMAND, *retrain], capture_output=True, text=True)
    assert (ended.returncode, "Another run" in ended.stderr) == (2, True)
    assert contents(retrain[3]) == contents(saved_run)


@pytest.mark.skipif(os.name != "nt", reason="other systems replace a file that is open")
def test_a_run_moves_in_once_a_spreadsheet_has_closed_its_file(retrain, command):
    with (retrain[3] / "predictions.csv").open("rb"):
        status, _, errors = command(*retrain)
    assert (status, "predictions.csv" in errors) == (2, True)
    assert list(SavedRun.read(retrain[3]).model().classes) == ["blue", "red"]
    assert sorted(path.name for path in retrain[3].iterdir()) == sorted(FILES)


def test_a_large_model_can_be_replaced_while_it_is_loaded(retrain, command, monkeypatch):
    monkeypatch.setattr("firstsight.utils.scratch.IN_MEMORY_BYTES", 2000)
    knn = {"features": "pixels", "size": 8, "classifier": "knn"}
    firstsight.train(retrain[1], output=retrain[3], force=True, **knn)
    model = firstsight.load(retrain[3])
    assert command(*retrain)[0] == 0
    assert model.predict(picture("red")) == ["red"]


def test_a_folder_with_the_files_of_two_runs_is_refused(retrain, saved_run, command):
    command(*retrain)
    shutil.copy(saved_run / "run.json", retrain[3])
    assert "two runs" in command("decide", retrain[3])[2]


@pytest.mark.parametrize("quota", [0, 8000])
def test_a_full_disk_loses_nothing(retrain, saved_run, quota):
    resource = pytest.importorskip("resource")
    firstsight.train(saved_run.with_name("photos"), **QUICK)

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (quota, quota))

    ended = subprocess.run(
        [*COMMAND, *retrain, "--size", "5"], preexec_fn=limit, capture_output=True, text=True
    )
    assert ended.returncode == 2
    assert ended.stderr.splitlines()[-1].startswith("error: Cannot write")
    assert contents(retrain[3]) == contents(saved_run)
    assert sorted(os.listdir(retrain[3])) == sorted(FILES)  # noqa: PTH208
    assert (
        firstsight.train(saved_run.with_name("photos"), **QUICK).record["features"]["computed"] == 0
    )
    assert_cache_is_sound()


READ_ONLY = pytest.param(
    "/proc/run", marks=pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
)


@pytest.mark.parametrize("output", ["red/red0.png", "red/red0.png/run", READ_ONLY, "x" * 300])
def test_an_unusable_output_is_refused_before_the_work(photos, output, monkeypatch):
    monkeypatch.setattr("firstsight.commands.training.open_dataset", None)
    with pytest.raises(firstsight.FirstsightError, match="Cannot write"):
        firstsight.train(photos, output=photos / output)


def test_two_runs_share_the_cache(tmp_path):
    photos = class_folders(tmp_path / "photos", 60)
    eager = [sys.executable, "-c", INTERRUPTED, "os:abort", "0", "0"]  # commits after every image
    arguments = [*eager, "train", photos, *QUICK_FLAGS, "--json", "-o"]
    runs = [
        subprocess.Popen([*arguments, tmp_path / name], stdout=subprocess.PIPE) for name in "ab"
    ]
    one, other = (json.loads(run.communicate()[0]) for run in runs)
    assert one["test"] == other["test"]
    assert one["warnings"] == other["warnings"] == []
    assert firstsight.train(photos, **QUICK).record["features"]["computed"] == 0


def test_input_past_the_limits_is_refused_under_a_memory_cap(saved_run, tmp_path):
    resource = pytest.importorskip("resource")
    Image.new("1", (20_000, 20_000)).save(tmp_path / "huge.png")
    with zipfile.ZipFile(
        tmp_path / "huge.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1
    ) as archive:
        archive.writestr("y.npy", b"")
        archive.writestr("X.npy", bytes(1000))
        archive.getinfo("X.npy").file_size = 3 << 30

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))

    for arguments, cause in (
        (["predict", saved_run, tmp_path / "huge.png", "--strict"], "256,000,000 pixels"),
        (["train", tmp_path / "huge.npz", "-o", tmp_path / "run"], "would expand"),
    ):
        few_threads = os.environ | {"OMP_NUM_THREADS": "2"}
        ended = subprocess.run(
            [*COMMAND, *arguments], preexec_fn=cap, env=few_threads, capture_output=True, text=True
        )
        assert ended.returncode == 2
        assert cause in ended.stderr
