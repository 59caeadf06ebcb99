"""Exports: their size, their accuracy, and how they run in Chromium on one thread."""

import resource
import shutil
import tempfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import psutil
from common import DATA, FIRSTSIGHT, process, run, say
from playwright.sync_api import sync_playwright

import firstsight

LOAD = """async () => {
  const start = performance.now();
  window.model = await (await import("./firstsight.js")).load();
  return performance.now() - start;
}"""
ASK = """async (name) => {
  const photo = await (await fetch(name)).blob(), start = performance.now();
  return [(await model.predict(photo)).label, performance.now() - start];
}"""


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def in_chromium(site, photos):
    """Seconds to load; each photo's label and milliseconds; the peak megabytes of the page."""
    for number, photo in enumerate(photos):
        shutil.copy(photo, site / f"{number}.jpg")
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=site))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"http://127.0.0.1:{server.server_port}/page.css")  # which loads no model
        before = renderer_megabytes("VmRSS")
        loading = page.evaluate(LOAD) / 1000
        answers = [page.evaluate(ASK, f"{number}.jpg") for number in range(len(photos))]
        peak = renderer_megabytes("VmHWM") - before
    server.shutdown()
    return loading, *zip(*answers, strict=True), peak


def renderer_megabytes(field):
    children = psutil.Process().children(recursive=True)
    pages = [child for child in children if "--type=renderer" in " ".join(child.cmdline())]
    texts = [Path(f"/proc/{page.pid}/status").read_text() for page in pages]
    return max(int(text.split(f"{field}:")[1].split()[0]) * 1024e-6 for text in texts)


def shipped(name, count, **flags):
    with tempfile.TemporaryDirectory() as scratch:
        folder, site = Path(scratch, "run"), Path(scratch, "site")
        result = firstsight.train(DATA / name, output=folder, **flags)
        start = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
        output = process(*FIRSTSIGHT, "export", folder, "--web", "-o", site)[2]
        seconds = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - start
        say(name, flags, result.model.extractor.sized_name, "accuracy", result.test.accuracy)
        say("", "CPU seconds to export", seconds, " ".join(output.split("Next")[0].split()))
        if count:
            tested = [row for row in result.predictions if row["split"] == "test"]
            rows = np.random.default_rng(0).permutation(tested)[:count]
            loading, labels, times, peak = in_chromium(
                site, [DATA / name / r["path"] for r in rows]
            )
            same = np.mean([row["predicted"] == one for row, one in zip(rows, labels, strict=True)])
            say("", "Chromium: seconds to load", loading, "ms", np.median(times), "MB", peak)
            say("", "answers that equal predict's", same, "of", len(rows))


def default():
    shipped("trashnet", 40)


def small():
    shipped("trashnet", 200, max_size="15MB")
    shipped("tiles", 0, max_size="15MB")


def eight_bits():
    shipped("trashnet", 40, max_size="25MB")
    shipped("tiles", 0, max_size="25MB")


def middling():
    shipped("trashnet", 40, max_size="70MB")


def recall_target():
    shipped("tiles", 0, min_recall="MT_Crack=0.9")


if __name__ == "__main__":
    run(default, small, eight_bits, middling, recall_target)
