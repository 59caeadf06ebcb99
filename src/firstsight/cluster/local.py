"""--cluster local: a scheduler on loopback, and a worker of one thread for each core."""

import logging
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile

from distributed import LocalCluster

from firstsight.errors import FirstsightError
from firstsight.utils.parallel import thread_count

_LOOPBACK = "127.0.0.1"
_START_SECONDS = 120  # a cold disk or a busy machine can take most of this


@contextmanager
def local_cluster() -> Iterator[str]:
    """The workers are a command, as Dask's own would run the caller's script again."""
    with LocalCluster(
        n_workers=0, host=_LOOPBACK, dashboard_address=f"{_LOOPBACK}:0",
        scheduler_kwargs={"dashboard": False}, silence_logs=logging.CRITICAL,
    ) as cluster:  # fmt: skip
        # No memory limit: Dask would count mapped files, which the system can drop, against it.
        command = [
            sys.executable, "-P", "-m", "dask", "worker", cluster.scheduler_address,
            "--nworkers", str(count := thread_count()), "--nthreads", "1", "--memory-limit", "0",
            "--host", _LOOPBACK, "--dashboard-address", f"{_LOOPBACK}:0", "--no-dashboard",
            "--death-timeout", str(_START_SECONDS),
        ]  # fmt: skip
        patient = os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": f"{_START_SECONDS}s"}
        with TemporaryFile() as log, subprocess.Popen(command, stderr=log, env=patient) as workers:
            try:
                deadline = time.monotonic() + 2 * _START_SECONDS
                while len(cluster.scheduler.running) < count:
                    if workers.poll() is not None or time.monotonic() > deadline:
                        log.seek(0)
                        said = " ".join(log.read().decode(errors="replace").splitlines()[-5:])
                        raise FirstsightError(
                            f"The workers did not start. They said: {said or 'nothing'}"
                        )
                    time.sleep(0.05)
                yield cluster.scheduler_address
            finally:
                workers.terminate()
