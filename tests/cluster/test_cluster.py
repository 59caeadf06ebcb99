"""A real scheduler and two worker processes, on loopback."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
from distributed import Client

import firstsight
from firstsight import FirstsightError
from firstsight.cluster import connection, serialization, use_cluster
from firstsight.neighbors.exact import ExactIndex, search_shards
from firstsight.utils.progress import watching
from firstsight.utils.workers import distributed_map
from tests.helpers import QUICK, QUICK_FLAGS, blobs, class_folders

LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"tcp://127.0.0.1:{listener.getsockname()[1]}"


@contextmanager
def dask(*arguments):
    command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd="/") as process:
        try:
            yield process
        finally:
            process.kill()


def worker(address):
    return dask("worker", address, "--nthreads", "1", "--no-nanny", "--memory-limit", "0")


def scheduler(address):
    return dask("scheduler", "--port", address.rpartition(":")[2])


@pytest.fixture(scope="module")
def client():
    with ExitStack() as stack:
        stack.enter_context(scheduler(address := free_address()))
        for _ in range(2):
            stack.enter_context(worker(address))
        client = stack.enter_context(Client(address, timeout=60, set_as_default=False))
        client.wait_for_workers(2, timeout=60)
        yield client


@pytest.fixture
def address(client, monkeypatch):
    """Afterwards, it checks that the workers did something."""

    def tasks_done():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    monkeypatch.setattr(
        serialization, "_SENT_WHOLE_BYTES", 2000
    )  # so that small arrays go by file too
    before = tasks_done()
    yield client.scheduler.address
    assert tasks_done() > before


@pytest.mark.parametrize("metric", ["l1", "l2", "cosine"])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_neighbours_equal_one_machines(address, metric, dtype):
    random = np.random.default_rng(0)
    rows = (random.integers(4, size=(999, 6)) * 1.5).astype(dtype)  # with many ties
    groups = np.arange(999) % 5
    question = rows[:200], 20, groups, groups[:200]
    with use_cluster(address):
        found = search_shards(rows, metric, *question, at_once=2, run=distributed_map)
    expected = ExactIndex(rows, metric).search(*question)
    np.testing.assert_array_equal(found.rows, expected.rows)
    np.testing.assert_array_equal(found.distances, expected.distances)


@pytest.mark.parametrize("flags", [{}, {"scale": "whiten,standard", "class_weight": "0=2"}])
def test_every_trial_and_the_chosen_model_are_the_same(address, flags, tmp_path, own_cache):
    runs = [
        firstsight.train(blobs(600), cluster=cluster, output=tmp_path / name, **flags)
        for name, cluster in (("here", None), ("there", address))
    ]
    assert runs[0].record["trials"] == runs[1].record["trials"]
    assert len({path.read_bytes() for path in tmp_path.glob("*/model.safetensors")}) == 1
    assert not list((own_cache / "scratch").iterdir())


def test_the_commands_give_the_same_from_relative_paths(address, photos, command, monkeypatch):
    monkeypatch.chdir(photos.parent)
    (photos / "red/cut.png").write_bytes((photos / "red/red0.png").read_bytes()[:300])
    there = "--cluster", address
    cold = json.loads(command("train", "photos", *QUICK_FLAGS, "--json", *there)[1])
    warm = firstsight.train("photos", **QUICK).record
    assert [record["features"]["computed"] for record in (cold, warm)] == [24, 0]
    assert cold["skipped"] == warm["skipped"] != []
    assert (
        command("embed", "photos", "--features", "pixels", "--size", 4, "-o", "x.npz", *there)[0]
        == 0
    )
    for arguments in (
        ("predict", "run", "photos", "--explain", "--json"),
        ("predict", "run", "x.npz", "--csv"),
        ("evaluate", "run", "photos", "--json"),
    ):
        assert (here := command(*arguments))[0] == 0
        assert command(*arguments, *there)[:2] == here[:2]


def test_a_worker_killed_in_mid_run_loses_nothing(client, address, tmp_path, monkeypatch):
    monkeypatch.setattr("firstsight.features.stream._LARGER_ON_WORKERS", 1)
    photos, flags = (
        class_folders(tmp_path / "photos", 150),
        {"features": "hog", "classifier": "knn"},
    )
    with worker(address) as doomed:
        client.wait_for_workers(3, timeout=60)

        def kill(task, done, total):
            if task == "Computing features" and done == 1:  # when it has tasks in hand
                doomed.kill()

        with watching(kill):
            run = firstsight.train(photos, cluster=address, **flags)
        assert doomed.poll() is not None
    monkeypatch.setenv("FIRSTSIGHT_CACHE", str(tmp_path / "other-cache"))
    alone = firstsight.train(photos, **flags)
    assert run.record["features"]["computed"] == 450
    for key in ("images", "trials", "test"):
        assert run.record[key] == alone.record[key]


@pytest.mark.skipif(not os.path.isdir("/proc/self/cwd"), reason="needs /proc")  # noqa: PTH112
def test_a_worker_that_cannot_see_the_files(client, photos, monkeypatch):
    """Under /proc/self/cwd, this process and the workers find different folders."""
    monkeypatch.chdir(photos.parent)
    there = {"cluster": client.scheduler.address, **QUICK}
    with pytest.raises(FirstsightError, match=r"worker cannot see .*blue0.png.*shared file system"):
        firstsight.train("/proc/self/cwd/photos", **there)
    monkeypatch.setenv("FIRSTSIGHT_SCRATCH", "/proc/self/cwd/photos")
    with pytest.raises(FirstsightError, match=r"worker cannot see .*FIRSTSIGHT_SCRATCH"):
        firstsight.train(photos, **there)


def test_no_scheduler_no_workers_and_a_lost_scheduler(monkeypatch, photos, command):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 0.5)
    for wrong in (address := free_address(), "ftp://127.0.0.1:1"):
        status, _, errors = command("train", photos, "-o", photos / "run", "--cluster", wrong)
        assert (status, errors.count("\n")) == (2, 1)
        assert "Cannot reach a Dask scheduler" in errors
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 3)
    with scheduler(address) as process:
        Client(address, timeout=60, set_as_default=False).close()  # waits until it is up
        with monkeypatch.context() as patch, pytest.raises(FirstsightError, match="no workers"):
            patch.setattr(connection, "WORKERLESS_SECONDS", 0.3)
            firstsight.train(photos, cluster=address)
        with (
            worker(address),
            pytest.raises(FirstsightError, match="was lost"),
            use_cluster(address),
        ):
            for _ in distributed_map(abs, range(1000)):
                process.kill()


def test_a_local_cluster_from_a_script_with_no_main_guard(photos, tmp_path):
    call = f"firstsight.train({str(photos)!r}, cluster='local', threads=2, **{QUICK})"
    (script := tmp_path / "script.py").write_text(
        f"import firstsight\nprint({call}.record['trials'])"
    )
    ended = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert ended.stdout == f"{firstsight.train(photos, **QUICK).record['trials']}\n"
    assert not ended.stderr
