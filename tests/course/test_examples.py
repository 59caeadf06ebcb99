import runpy
import sys
from copy import deepcopy
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def loaded():
    """Several examples load the same splits, and reading them is a large part of their time."""
    return {}


@pytest.fixture
def example(monkeypatch, tmp_path, loaded):
    """Runs one, checks that it drew something, and returns its variables."""

    def load_once(shared):
        load = shared.load

        def remembered(**options):
            if (key := (shared.arguments.data, *options.items())) not in loaded:
                loaded[key] = load(**options)
            return deepcopy(loaded[key])

        shared.load = remembered

    def run(number, *words):
        (script,) = EXAMPLES.glob(f"{number}_*.py")
        monkeypatch.syspath_prepend(EXAMPLES)
        monkeypatch.setattr(sys, "argv", [script.name, *map(str, words), "-o", str(tmp_path)])
        with plt.rc_context():
            load_once(import_module("shared"))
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
    9: lambda v: all(
        v["accuracy"][case, "linear"] < 0.6 < 0.95 < v["accuracy"][case, "one hidden layer"]
        for case in v["fresh"]
    ),
}


@pytest.mark.parametrize("number", CLAIMS)
def test_on_the_digits_each_shows_what_it_says(example, number):
    assert CLAIMS[number](example(number))


def test_every_kind_of_feature_beats_the_edge_rules(example, tmp_path):
    """A few digits show it, and the backbone's time grows with each."""
    digits = load_digits()
    images = (digits.images[:150] * 255 / 16).astype(np.uint8)
    np.savez(path := tmp_path / "digits.npz", x_train=images, y_train=digits.target[:150])
    results = example(8, path)["results"]
    rules = results.pop("one edge rule for each class")
    assert results["softmax on pixels"] > rules + 0.2
    assert min(results.values()) > rules


def test_the_regularisers_narrow_the_gap(example, assignment, tmp_path):
    X, y = assignment[:2]
    np.savez(path := tmp_path / "few.npz", x_train=X[:170].reshape(-1, 32, 32, 3), y_train=y[:170])
    results = example(10, path, "--seeds", 1)["results"]
    gaps = {name: fitted - held_out for name, [(fitted, held_out)] in results.items()}
    assert gaps["none"] > gaps["all four"] + 5 > 10


@pytest.mark.parametrize("number", [3, 5, 10])
def test_on_a_folder_of_colour_images(example, number, photos):
    assert example(number, photos, "--seeds", 2)["classes"] == ["blue", "green", "red"]


def test_the_table_of_probes(photos, monkeypatch, capsys):
    words = [str(photos), "--features", "pixels", "--seeds", "2"]
    monkeypatch.setattr(sys, "argv", ["probe_table.py", *words])
    runpy.run_path(str(EXAMPLES / "probe_table.py"))
    row = capsys.readouterr().out.splitlines()[-1]
    assert row.split("\t") == [str(photos), "pixels", "100.0 ± 0.0", "100.0 ± 0.0"]
