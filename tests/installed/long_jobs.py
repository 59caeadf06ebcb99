"""The commands that run until Ctrl-C, and the files that they hold open. Needs the serve extra."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from main_job import check_predictions, firstsight, write_photos

PIXELS = ["--features", "pixels", "--size", "8"]
# Windows delivers Ctrl-C from another thread, like this, and cannot send it to one process alone.
STOPPABLE = """
import os, signal, sys, threading, time
from firstsight.cli import main
def press_ctrl_c(cue):
    while not os.path.exists(cue):
        time.sleep(0.1)
    signal.raise_signal(signal.SIGINT)
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=press_ctrl_c, args=[sys.argv.pop(1)], daemon=True).start()
main()
"""


@contextmanager
def running(folder, *arguments, **options):
    cue = folder / "press-ctrl-c"
    command = [sys.executable, "-c", STOPPABLE, cue, *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, cwd=folder, **options) as process:
        try:
            yield process
            cue.touch()
            errors = process.communicate(timeout=30)[1]
            assert process.returncode == 130, errors
            assert b"Traceback" not in errors, errors
        finally:
            process.kill()
    cue.unlink()


def wait_until(is_true):
    deadline = time.monotonic() + 120
    while not is_true():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def address_of(process):
    return re.search(rb"http://[\d.:]+", process.stderr.readline())[0].decode()


def fetch(url, data, content_type):
    request = Request(url, data, {"Content-Type": content_type})
    with build_opener(ProxyHandler({})).open(request) as response:
        return response.read(), response.headers.get_content_type()


def serve(folder, new):
    with running(folder, "serve", folder / "run", "--port", "0") as process:
        url = f"{address_of(process)}/predict"
        head = b'--cut\r\nContent-Disposition: form-data; name="file"; filename="a.png"\r\n\r\n'
        for digit in "01":
            body = head + (new / digit / "数1.png").read_bytes() + b"\r\n--cut--\r\n"
            answer = json.loads(fetch(url, body, "multipart/form-data; boundary=cut")[0])
            assert answer["predictions"][0]["label"] == digit


def label(folder, photos):
    """Labels every photo, and presses Train, which saves the run in `folder`."""
    with running(folder, "label", photos, "--port", "0", *PIXELS) as process:
        address = address_of(process)

        def ask(path, body=None):
            data = None if body is None else json.dumps(body).encode()
            return fetch(address + path, data, "application/json")

        def status():
            return json.loads(ask("/status")[0])

        script = re.search(r'src="(\S+\.js)"', ask("/")[0].decode())[1]
        assert ask(script)[1].endswith("/javascript")
        wait_until(lambda: status()["has_features"])
        showing, changing = status()["prefixes"].values()
        assert ask(f"{showing}/photo/0")[1] == "image/jpeg"
        for digit in "01":
            names = [path.name for path in photos.glob(f"{digit}-*")]
            labels = [{"name": name, "label": digit, "was": "", "how": "chosen"} for name in names]
            ask(f"{changing}/labels", {"labels": labels, "is_new": True})
        assert status()["labelled"] == 40
        ask(f"{showing}/train", {})
        wait_until(lambda: status()["run"]["state"] != "running")
        assert status()["run"]["state"] == "done", status()["run"]


def watch(folder, photos, new):
    """Each file is answered once, across a restart, and while its run is being replaced."""
    (inbox := folder / "inbox").mkdir()
    output, log = folder / "answers.csv", folder / "log.jsonl"

    def answers():
        lines = log.read_bytes().split(b"\n")[:-1] if log.exists() else []
        return [(Path(row["path"]).name, row["label"]) for row in map(json.loads, lines)]

    expected = []
    for arrivals in ([("数.png", "0"), ("now.png", "0"), ("now.png", "1")], [("late.png", "1")]):
        arguments = "predict", folder / "run", inbox, "--watch", "--csv", "--log", log
        with output.open("ab") as file, running(folder, *arguments, stdout=file):
            for name, digit in arrivals:
                shutil.copyfile(new / digit / "数1.png", inbox / name)
                expected.append((name, digit))
                wait_until(lambda: len(answers()) >= len(expected))
            firstsight("train", photos, "-o", folder / "run", "--force", *PIXELS)
    assert answers() == expected
    assert len(output.read_bytes().splitlines()) == 1 + len(expected)


def main(folder):
    known, new = write_photos(folder)
    (pile := folder / "pile").mkdir()
    for path in known.glob("*/*"):
        shutil.copy(path, pile / f"{path.parent.name}-{path.name}")
    label(folder, pile)
    check_predictions(folder / "run", new)
    serve(folder, new)
    watch(folder, known, new)
    print("label, serve and predict --watch ran on", sys.platform)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
