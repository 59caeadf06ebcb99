import pytest

from firstsight.features.cache import Cache
from firstsight.labelling.workbench import Workbench
from firstsight.settings import Settings
from tests.helpers import COLOURS, picture, save


@pytest.fixture
def pile(tmp_path):
    """120 loose photos. Only the tests read the colour in each name."""
    for colour in COLOURS:
        for seed in range(40):
            save(tmp_path / f"pile/{colour}-{seed}.png", picture(colour, seed))
    return tmp_path / "pile"


@pytest.fixture
def open_bench():
    def opened(folder, table=None, **flags):
        settings = Settings.parse({"features": "pixels", "size": 4} | flags)
        (bench := Workbench(folder, table, settings, cache)).load()
        return bench

    with Cache() as cache:
        yield opened
