"""--fine-tune, on small pictures so that it is quick."""

import json
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

import firstsight
from firstsight import FirstsightError
from firstsight.features.stream import cache_prefix
from firstsight.fine_tuning import epochs, recipe
from firstsight.fine_tuning.last_blocks import pytorch
from firstsight.learners.tuned import _averaged
from firstsight.model.on_features.heads import LinearHead
from firstsight.selection.fit import select
from firstsight.selection.task import Task
from firstsight.settings.groups import Search
from firstsight.targets.classes import Classes
from tests.helpers import answers, lacking, picture

FLAGS = {"size": 42, "fine_tune": True, "classifier": "softmax", "related": "none"}


def letter(seed):
    """A mirror turns one into the other."""
    image, random = picture("green", seed, (42, 42)), np.random.default_rng(seed)
    ImageDraw.Draw(image).text(
        random.integers([4, -2], [18, 6]).tolist(),
        "bd"[seed % 2],
        "black",
        ImageFont.load_default(30),
    )
    return image


DATA = [letter(seed) for seed in range(150)], ["b", "d"] * 75


@pytest.fixture(autouse=True)
def three_epochs(backbone, monkeypatch):
    try:
        pytorch()
    except FirstsightError as error:
        lacking(str(error))
    monkeypatch.setattr(recipe, "_MOST_EPOCHS", 3)


def test_without_pytorch_it_says_so_before_any_work(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setattr("firstsight.commands.training.open_dataset", pytest.fail)
    with pytest.raises(FirstsightError, match=r'pip install ".\[torch\]"'):
        firstsight.train(DATA, **FLAGS)


def test_a_stopped_run_goes_on_and_saves_what_was_tested(tmp_path, monkeypatch, command, page):
    done, one_epoch = [], epochs.Trainer._epoch

    def counted(self, optimiser, rates, progress, count):
        done.append(len(progress.epochs))
        if done == [1, 2]:
            raise KeyboardInterrupt
        return one_epoch(self, optimiser, rates, progress, count)

    monkeypatch.setattr(epochs.Trainer, "_epoch", counted)
    with pytest.raises(KeyboardInterrupt):
        firstsight.train(DATA, **FLAGS)
    run = firstsight.train(DATA, output=tmp_path / "run", **FLAGS)
    tuning = run.record["fine_tuning"]
    assert done == [1, 2, 2, 3]
    assert not tuning["mirrors"]
    assert tuning["chosen"] != "frozen"
    assert tuning["epochs"][-1]["validation_loss"] < 0.9 * tuning["epochs"][0]["validation_loss"]

    model = firstsight.load(tmp_path / "run")
    tested = [row for row in run.predictions if row["split"] == "test"]
    chances = model.predict_proba([DATA[0][int(row["path"])] for row in tested])
    np.testing.assert_allclose(
        chances.max(axis=1), [row["confidence"] for row in tested], atol=1e-5
    )
    tuned = model.extractor.parts[-1]
    assert {name.split(".")[0] for name in tuned.tuning.arrays} == set(map(str, range(4, 12)))
    assert cache_prefix(tuned) != cache_prefix(replace(tuned, tuning=None))
    assert run.record["learning_curve"] is None  # which would be the frozen model's
    assert run.record["validation"]["accuracy"] == tuning[tuning["chosen"]]
    assert run.out_of_fold().paths == [row["path"] for row in run.predictions]

    letter(999).save(photo := tmp_path / "new.png")
    script = "import sys, firstsight; firstsight.load(sys.argv[1]).predict(sys.argv[2])"
    script += "; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "run", photo]).returncode == 0
    command("export", tmp_path / "run", "-o", tmp_path / "m.onnx")
    answer = json.loads(command("predict", tmp_path / "m.onnx", photo, "--json")[1])
    assert answer["confidence"] == pytest.approx(model.predict_proba(photo).max(), abs=0.1)
    page.goto((tmp_path / "run/report.html").as_uri())
    assert "frozen" in page.inner_text("#tuning")


@pytest.mark.parametrize(
    ("losses", "frozen_loss", "stops"),
    [
        ([], 9, False),
        ([1, 2, 3], 9, False),
        ([1, 2, 3, 4], 9, True),
        ([1, 3, 4, 2, 5], 9, False),
        ([9, 8, 7], 1, False),
        ([9, 8, 7, 6], 1, True),
    ],
)
def test_it_stops_after_three_rises_or_when_behind_at_half_way(losses, frozen_loss, stops):
    progress = epochs.Progress([{"validation_loss": loss} for loss in losses])
    assert progress.is_hopeless(6, frozen_loss) == stops


def test_tuning_is_bolder_where_the_frozen_model_knows_less():
    random, target = np.random.default_rng(0), Classes.unweighted([0, 1, 2])
    truth = random.choice(3, 2000, p=[0.9, 0.05, 0.05])
    noise = random.standard_normal((2000, 3)) + np.log([0.9, 0.05, 0.05])
    gentle, bold = (
        recipe.Recipe.after(
            answers(target, gap * np.eye(3)[truth] + noise, truth), target.objective
        )
        for gap in (5, 0.5)
    )
    assert (gentle.step, bold.step) == (2e-3, 1e-2)  # though bold's is right nine times in ten
    assert (gentle.epochs(640), bold.epochs(1600)) == (3, 3)


def test_a_knn_that_won_alone_votes_in_the_average():
    run = firstsight.train(DATA, size=42, classifier="knn", related="none")
    task, train = Task.of(run.data, run.model.extractor, None, 0), run.data.labels.rows_in("train")
    chosen = select([task], train, train[:0], Search(classifier=("knn",)))
    frozen, rows = chosen.fit, np.arange(len(task.X))
    silent = LinearHead("softmax", np.zeros((2, task.X.shape[1])), np.zeros(2))
    tuned = SimpleNamespace(head=silent, mean=frozen.transform.mean)
    head, mean = _averaged(frozen, chosen.winner, tuned, chosen.winner)
    halves = frozen.calibration(frozen.scores(rows)) / 2
    np.testing.assert_allclose(head.scores(np.hstack([task.X, task.X]) - mean), halves, atol=1e-3)


def test_where_it_does_not_help_the_frozen_model_of_tags_is_saved(monkeypatch):
    def spoiled(self, checkpoint):
        arrays = self.network.arrays()
        return arrays | {"head.matrix": 0 * arrays["head.matrix"]}, []

    monkeypatch.setattr(epochs.Trainer, "run", spoiled)
    images = [Image.blend(picture("red", n), picture("blue", n), n % 3 / 2) for n in range(105)]
    tags = [[["red"], ["red", "blue"], ["blue"]][n % 3] for n in range(105)]
    run = firstsight.train((images, tags), **FLAGS | {"size": 28})
    assert run.record["fine_tuning"]["chosen"] == "frozen"
    assert run.model.extractor.tuning is None
