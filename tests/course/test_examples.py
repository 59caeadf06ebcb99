import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from PIL import Image

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(monkeypatch, tmp_path):
    """Runs one, checks that it drew something, and returns its variables."""

    def run(number, *data):
        (script,) = EXAMPLES.glob(f"{number}_*.py")
        monkeypatch.syspath_prepend(EXAMPLES)
        monkeypatch.setattr(sys, "argv", [script.name, *map(str, data), "-o", str(tmp_path)])
        with plt.rc_context():
            found = runpy.run_path(str(script))
        assert np.std(Image.open(tmp_path / f"{script.stem}.png").convert("L")) > 10
        return found

    yield run
    sys.modules.pop("shared", None)
    plt.close("all")


CLAIMS = {
    1: lambda v: v["unchanged"]["L1"] < 0.9 < 0.98 < v["unchanged"]["L2"],
    2: lambda v: v["excess"].mean() > 0 and v["ks"][v["best"]] >= 3,
    3: lambda v: (
        np.ptp([v["np"].linalg.norm(c - v["original"]) for c in list(v["copies"].values())[1:]])
        < 1e-3
    ),
    4: lambda v: (
        v["accuracy"]["NCA", 2] > v["accuracy"]["PCA", 2] > v["accuracy"]["random projection", 2]
    ),
    5: lambda v: np.allclose(v["scores"], [-96.8, 437.9, 60.75]),
    6: lambda v: v["chances"][0].max() > 0.5 > 0.15 > v["chances"][-1].max(),
    7: lambda v: (v["families"]["L1"][3].coef_ == 0).mean() > 0.5,
    8: lambda v: (
        v["results"]["softmax on pixels"] > v["results"]["one edge rule for each class"] + 0.2
    ),
}


@pytest.mark.parametrize("number", CLAIMS)
def test_on_the_digits_each_shows_what_it_says(example, number):
    assert CLAIMS[number](example(number))


@pytest.mark.parametrize("number", [3, 5])
def test_on_a_folder_of_colour_images(example, number, photos):
    assert example(number, photos)["classes"] == ["blue", "green", "red"]
