import os
import shutil
import signal
import sys

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from playwright.sync_api import expect, sync_playwright

import firstsight
from firstsight import _native
from firstsight.cli import main
from firstsight.features.transformer.dinov2 import Dinov2
from firstsight.utils.files import _checksum, write_new
from tests.helpers import QUICK, class_folders, lacking, shared

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
expect.set_options(timeout=30_000)

# A shell's background job ignores Ctrl-C, as do its children, and several tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def packed_weights(tmp_path_factory, worker_id):
    """Backbones take seconds to pack, so all tests share what was, on all workers."""
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "packed"
    folder.mkdir(exist_ok=True)

    def derived(name, build):
        if not (folder / name).exists():
            write_new(folder / name, _checksum(content := build()) + content)
        return (folder / name).read_bytes()[4:]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("firstsight.features.transformer.backbone.derived", derived)
        yield folder


@pytest.fixture(autouse=True)
def own_cache(request, tmp_path_factory, monkeypatch, packed_weights):
    folder = tmp_path_factory.mktemp("cache")
    if "backbone" in request.fixturenames:  # for the processes that the test starts
        (folder / "derived").mkdir()
        for path in packed_weights.glob("dinov2-*"):
            os.link(path, folder / "derived" / path.name)
    monkeypatch.setenv("FIRSTSIGHT_CACHE", str(folder))
    return folder


@pytest.fixture(scope="session", autouse=True)
def never_the_users_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FIRSTSIGHT_CACHE", str(tmp_path_factory.mktemp("shared-cache")))
        yield


@pytest.fixture(params=_native.instruction_sets())
def simd(request, monkeypatch):
    monkeypatch.setenv("FIRSTSIGHT_SIMD", request.param)


@pytest.fixture(scope="session")
def assignment():
    """CIFAR-10's first 5,000 training and 500 test images, as rows."""
    data = np.load(shared("cifar10-assignment.npz"))
    return (
        data["x_train"].reshape(5000, -1),
        data["y_train"].ravel(),
        data["x_test"].reshape(500, -1),
        data["y_test"].ravel(),
    )


@pytest.fixture
def photos(tmp_path):
    return class_folders(tmp_path / "photos")


@pytest.fixture(scope="session")
def saved_run(tmp_path_factory):
    """A run on three colours. Its images are in `photos` beside it. Tests leave both unchanged."""
    root = tmp_path_factory.mktemp("saved")
    firstsight.train(class_folders(root / "photos", 40), output=root / "run", **QUICK)
    return root / "run"


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs the command line in this process, and gives its exit status, output and errors."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["firstsight", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def backbone(packed_weights):
    try:
        (extractor := Dinov2.named("dinov2-small", 224, "int8")).prepare()
        return extractor
    except firstsight.FirstsightError as error:
        lacking(str(error))


@pytest.fixture(scope="session")
def browser():
    if not (chromium := shutil.which("chromium")):
        lacking("needs chromium on the PATH")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """A phone's screen. `problems` collects script errors, dialogs and requests to elsewhere."""
    page = browser.new_page(viewport={"width": 380, "height": 800})
    page.problems = problems = []
    own = ("file:", "data:", "blob:", "http://127.0.0.1")
    page.on("pageerror", lambda error: problems.append(error))
    page.on("dialog", lambda dialog: problems.append(dialog) or dialog.dismiss())
    page.on("request", lambda request: request.url.startswith(own) or problems.append(request.url))
    yield page
    page.close()
    assert not problems
