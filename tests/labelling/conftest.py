from contextlib import contextmanager

import pytest

from firstsight.features.cache import Cache
from firstsight.labelling.alarms import bench_type
from firstsight.labelling.background import Background
from firstsight.labelling.guessing.earlier_run import EarlierRun
from firstsight.server.labelling import create_app
from firstsight.settings.settings import Settings
from tests.helpers import COLOURS, picture, save
from tests.server.helpers import on_a_thread


@pytest.fixture
def pile(tmp_path):
    """120 loose photos. Only the tests read the colour in each name."""
    for colour in COLOURS:
        for seed in range(40):
            save(tmp_path / f"pile/{colour}-{seed}.png", picture(colour, seed))
    return tmp_path / "pile"


@pytest.fixture
def few(tmp_path):
    """Nine such photos."""
    for colour in COLOURS:
        for seed in range(3):
            save(tmp_path / f"few/{colour}-{seed}.png", picture(colour, seed))
    return tmp_path / "few"


@pytest.fixture
def open_bench():
    def opened(folder, table=None, model=None, **flags):
        settings = Settings.parse(flags if model else {"features": "pixels", "size": 4} | flags)
        earlier = model and EarlierRun.read(model)
        bench = bench_type(earlier)(folder, table, settings, cache, earlier)
        bench.load()
        return bench

    with Cache() as cache:
        yield opened


@pytest.fixture
def served(open_bench):
    """The page's address, on a thread, which starts much sooner than the command. Each use in a
    test takes the same port, as a restart would."""
    port = 0

    @contextmanager
    def serve(folder, **flags):
        nonlocal port
        background = Background(bench := open_bench(folder, **flags))
        background.progress = None
        with on_a_thread(create_app(bench, background), port) as port:
            yield f"http://127.0.0.1:{port}/"

    return serve
