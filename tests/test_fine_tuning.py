"""--fine-tune, on small pictures so that it is quick."""

import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

import firstsight
from firstsight import FirstsightError
from firstsight.features.choose import choose_extractor
from firstsight.features.stream import cache_prefix
from firstsight.features.transformer.folding import rotation
from firstsight.features.transformer.tuning import TunedBlocks
from firstsight.fine_tuning import epochs, recipe
from firstsight.fine_tuning.flips import MIRROR, UPSIDE_DOWN, harmless_axes
from firstsight.fine_tuning.head import TunedHead
from firstsight.fine_tuning.tensors import as_array, pytorch, tensor
from firstsight.fine_tuning.tuning import Tuner
from firstsight.learners.tuned import _averaged
from firstsight.model.on_features.heads import LinearHead
from firstsight.selection.candidates.trials import Judge
from firstsight.selection.fit import select
from firstsight.selection.task import Task
from firstsight.settings.groups import Search
from firstsight.targets.classes import Classes
from tests.helpers import answers, lacking, picture

# The frozen model sees one direction of the features, so that tuning is sure to beat it.
FLAGS = {
    "size": 42,
    "fine_tune": True,
    "classifier": "softmax",
    "scale": "center",
    "reduce": "random:1",
    "related": "none",
}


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
    done, seen, one_epoch = [], {}, epochs.Trainer._epoch

    def counted(self, rows, number, numbers):
        done.append(number)
        seen[number] = len(rows)
        if done == [1, 2]:
            raise KeyboardInterrupt
        return one_epoch(self, rows, number, numbers)

    monkeypatch.setattr(epochs.Trainer, "_epoch", counted)
    with pytest.raises(KeyboardInterrupt):
        firstsight.train(DATA, **FLAGS)
    run = firstsight.train(DATA, output=tmp_path / "run", **FLAGS)
    tuning = run.record["fine_tuning"]
    assert done == [1, 2, 2, 3]
    assert not tuning["mirrors"]
    assert tuning["chosen"] != "frozen"
    assert seen[1] + tuning["count"] == seen[2] == seen[3] == run.record["counts"]["train"]

    model = firstsight.load(tmp_path / "run")
    tested = [row for row in run.predictions if row["split"] == "test"]
    chances = model.predict_proba([DATA[0][int(row["path"])] for row in tested])
    np.testing.assert_allclose(
        chances.max(axis=1), [row["confidence"] for row in tested], atol=1e-5
    )
    tuned = model.extractor.parts[-1]
    assert {name.split(".")[0] for name in tuned.tuning.arrays} == {*"45678", "peaks"}
    assert cache_prefix(tuned) != cache_prefix(replace(tuned, tuning=None))
    assert run.record["learning_curve"] is None  # which would be the frozen model's
    assert run.record["validation"]["accuracy"] == tuning[tuning["chosen"]]
    assert run.out_of_fold().paths == [row["path"] for row in run.predictions]

    letter(999).save(photo := tmp_path / "new.png")
    script = "import sys, firstsight; firstsight.load(sys.argv[1]).predict(sys.argv[2])"
    script += "; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "run", photo]).returncode == 0
    command("export", tmp_path / "run", "-o", tmp_path / "m.onnx")
    # With nine patches, one image's rounding can move a probability by 0.07, in any runtime.
    new, export = list(map(letter, range(900, 920))), firstsight.load(tmp_path / "m.onnx")
    assert np.abs(export.predict_proba(new) - model.predict_proba(new)).mean() < 0.04
    page.goto((tmp_path / "run/report.html").as_uri())
    assert "frozen" in page.inner_text("#tuning")


def test_a_given_validation_set_is_never_trained_on_and_scores_the_saved_model(monkeypatch):
    seen, one_epoch = set(), epochs.Trainer._epoch

    def counted(self, rows, *numbers):
        seen.add(len(rows))
        return one_epoch(self, rows, *numbers)

    monkeypatch.setattr(epochs.Trainer, "_epoch", counted)
    train, val = ([part[rows] for part in DATA] for rows in (slice(110), slice(110, None)))
    run = firstsight.train(tuple(train), val=tuple(val), test_size=0, **FLAGS)
    assert seen == {110}
    assert run.record["fine_tuning"]["chosen"] != "frozen"
    np.testing.assert_allclose(
        run.model.predict_proba(val[0]).max(axis=1),
        [row["confidence"] for row in run.predictions],
        atol=1e-3,
    )


@pytest.mark.parametrize(("turn", "harmless"), [(0, UPSIDE_DOWN), (90, MIRROR)])
def test_a_flip_that_changes_the_class_is_not_used(turn, harmless):
    def bar_on_one_side(seed):
        image, left = picture("green", seed, (24, 24)), 16 * (seed % 2)
        ImageDraw.Draw(image).rectangle([left, 0, left + 7, 24], "black")
        return image.rotate(turn)

    data = list(map(bar_on_one_side, range(40))), ["a", "b"] * 20
    run = firstsight.train(data, features="pixels@6", classifier="softmax", related="none")
    task, rows = Task.of(run.data, run.model.extractor, None, 0), run.data.labels.rows_in("train")
    chosen = select([task], rows[:20], rows[20:], Search(classifier=("softmax",)))
    judged = Judge(task, chosen.folds).judge(chosen.fit.scores(rows[20:]))
    weakness = recipe.weakness_of(judged.answers, task.target.objective)
    assert harmless_axes(chosen.fit, judged, weakness, run.data.images) == (harmless,)


def test_a_long_crack_is_hot_along_its_length_and_the_corners_are_not():
    def plate(seed, column=None):
        image = picture("green", seed, (56, 56))
        if column is not None:
            ImageDraw.Draw(image).line([(14 * column + 7, 0), (14 * column + 7, 55)], "black", 2)
        return image

    plates = [plate(seed, seed // 2 % 4 if seed % 2 else None) for seed in range(120)]
    run = firstsight.train((plates, ["good", "cracked"] * 60), **FLAGS | {"size": 56})
    assert run.record["fine_tuning"]["chosen"] == "tuned"
    for column in (1, 2):
        (heat,) = run.model.heatmaps([plate(500, column)])
        assert heat.argmax(axis=1).tolist() == [column] * 4


def test_the_folded_head_gives_the_scores_that_were_trained():
    random, readout = np.random.default_rng(0), rotation(64).T
    patches = 1 + random.normal(size=(20, 9, 64))
    head = TunedHead(patches, 3, 0, "cpu")
    for name in ("excess", "coef", "bias"):
        head.tensors[name] = tensor(random.normal(size=head.tensors[name].shape), "cpu")
    trained = as_array(head.logits(head.peaks(tensor(patches, "cpu"))))
    matrix, linear = head.folded(readout)
    features = (patches @ matrix[:-1] + matrix[-1]).max(axis=1) @ readout
    np.testing.assert_allclose(linear.scores(features), trained, atol=1e-3)


def test_blocks_that_an_earlier_release_tuned_keep_the_usual_pools():
    frozen = choose_extractor("dinov2-small", 28, [])
    with frozen.reading_weights() as read:
        last = frozen.network(*read).block(11)._asdict()
    arrays = {f"11.{n}.{p}": a for n, dense in last.items() for p, a in dense._asdict().items()}
    tuned = replace(frozen, tuning=TunedBlocks.of(arrays))
    assert np.corrcoef(tuned(letter(0)), frozen(letter(0)))[0, 1] > 0.99


def test_a_step_sees_fewer_patches_where_the_frozen_model_knows_less():
    random, target = np.random.default_rng(0), Classes.unweighted([0, 1, 2])
    truth = random.choice(3, 2000, p=[0.9, 0.05, 0.05])
    noise = random.standard_normal((2000, 3)) + np.log([0.9, 0.05, 0.05])
    strong, weak = (
        recipe.Recipe.after(
            recipe.weakness_of(
                answers(target, gap * np.eye(3)[truth] + noise, truth), target.objective
            )
        )
        for gap in (5, 0.5)
    )
    assert (strong.share_seen, weak.share_seen) == (0.65, 0.35)  # though it is right 9 times in 10
    assert strong.epochs(640) == weak.epochs(1600) == (range(1, 2), range(2, 4))


def test_a_knn_that_won_alone_votes_in_the_average():
    run = firstsight.train(DATA, size=42, classifier="knn", related="none")
    task, train = Task.of(run.data, run.model.extractor, None, 0), run.data.labels.rows_in("train")
    chosen = select([task], train, train[:0], Search(classifier=("knn",)))
    frozen, rows = chosen.fit, np.arange(len(task.X))
    silent = LinearHead("softmax", np.zeros((2, task.X.shape[1])), np.zeros(2))
    tuned = SimpleNamespace(head=silent)
    head, mean = _averaged(frozen, chosen.winner, tuned, chosen.winner)
    halves = frozen.calibration(frozen.scores(rows)) / 2
    np.testing.assert_allclose(head.scores(np.hstack([task.X, task.X]) - mean), halves, atol=1e-3)


def test_where_it_does_not_help_the_frozen_model_of_tags_is_saved(monkeypatch):
    trial = Tuner.trial
    monkeypatch.setattr(Tuner, "trial", lambda self: 0 * trial(self))
    monkeypatch.setattr(Tuner, "refit", lambda *_: pytest.fail("It was refitted."))
    images = [Image.blend(picture("red", n), picture("blue", n), n % 3 / 2) for n in range(105)]
    tags = [[["red"], ["red", "blue"], ["blue"]][n % 3] for n in range(105)]
    run = firstsight.train((images, tags), **FLAGS | {"size": 28, "reduce": "none"})
    assert run.record["fine_tuning"]["chosen"] == "frozen"
    assert run.model.extractor.tuning is None
