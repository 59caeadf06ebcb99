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


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """Backbones' graphs take seconds to build, so all tests share those."""
    folder, graphs = tmp_path_factory.mktemp("cache"), tmp_path_factory.getbasetemp() / "graphs"

    def shared_graph(name, build):
        if not (graphs / name).exists():
            graphs.mkdir(exist_ok=True)
            (graphs / name).write_bytes(build())
        return (graphs / name).read_bytes()

    monkeypatch.setattr("firstsight.features.transformer.backbone.derived", shared_graph)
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
def backbone():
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
