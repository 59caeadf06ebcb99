"""A flag has its effect, or is refused."""

import json

import numpy as np
import pytest
from PIL import Image

import firstsight
from firstsight import FirstsightError
from firstsight.data.samples import FilePart
from tests.helpers import COLOURS, QUICK, blobs, class_folders, picture, save


@pytest.mark.parametrize(
    "flags",
    [{"classifier": "knn"}, {"reduce": "pca:2"}, {"vote": "dino"}, {"folds": 3}, {"effort": "best"},
     {"fine_tune": True}, {"class_weight": "balanced"}, {"device": "cuda"}],
    ids=lambda flags: next(iter(flags)),
)  # fmt: skip
def test_a_detector_refuses_the_flags_of_a_classifier(photos, flags):
    with pytest.raises(
        FirstsightError, match=f"--{next(iter(flags)).replace('_', '-')} does nothing"
    ):
        firstsight.train(photos, normal="red", **flags)


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ({"classifier": "softmax", "k": 3}, "--k"),
        ({"classifier": "knn", "reg": 1}, "--reg"),
        ({"features": "hog", "effort": "quick"}, "--effort"),
        ({"features": "hog@16+edges@16", "size": 32}, "--size"),
        ({"false_alarms": 0.1}, "--false-alarms"),
    ],
)
def test_a_classifier_refuses_a_flag_that_would_do_nothing(photos, flags, named):
    with pytest.raises(FirstsightError, match=named):
        firstsight.train(photos, **flags)


def test_a_given_split_leaves_its_flag_nothing_to_do(photos, tmp_path):
    other = class_folders(tmp_path / "other", 3, first=50)
    with pytest.raises(FirstsightError, match="--test-size"):
        firstsight.train(photos, test=other, test_size=0.3, **QUICK)
    with pytest.raises(FirstsightError, match="--folds"):
        firstsight.train(photos, val=other, folds=3, **QUICK)


def test_a_new_size_reaches_every_part_of_an_earlier_runs_features(photos, tmp_path):
    firstsight.train(photos, features="edges@16+pixels@4", test_size=0, output=tmp_path / "run")
    again = firstsight.train(from_run=tmp_path / "run", size=32)
    assert [part.size for part in again.model.extractor.parts] == [32, 32]


def test_tuning_checks_its_device(tmp_path):
    with pytest.raises(FirstsightError, match="--device must be"):
        firstsight.train(class_folders(tmp_path, 34), fine_tune=True, device="gpu")


def test_many_tags_with_one_unknown(tmp_path):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(60, 4)), random.integers(0, 2, (60, 300))
    y[0, 0] = -1
    run = firstsight.train(
        (X, y), classifier="knn", k=3, metric="l2", vote="uniform", output=tmp_path
    )
    assert firstsight.load(tmp_path).predict(X).shape == (60, 300)
    assert run.record["images"][0]["unknown"] == ["0"]


def test_deciding_on_few_images_keeps_a_test_and_matches_training(command, tmp_path):
    data, flags = blobs(90, spread=2.5), {"classifier": "softmax", "reg": 0.1}
    firstsight.train(data, output=tmp_path / "run", **flags)
    words = "decide", tmp_path / "run", "--min-recall", "1=0.9", "-o", tmp_path / "moved", "--json"
    test = json.loads(command(*words)[1])["test"]
    trained = firstsight.train(data, min_recall="1=0.9", **flags).record["test"]
    assert (test["method"], test["count"]) == ("nested cross-validation", 90)
    assert test["confusion"] == trained["confusion"]


def test_a_weight_keeps_the_runs_recall_target_until_it_is_taken_off(command, tmp_path):
    firstsight.train(blobs(300, spread=3), min_recall="1=0.95", output=tmp_path / "run")
    weight = "decide", tmp_path / "run", "--class-weight", "2=5", "--json"
    (target,) = json.loads(command(*weight)[1])["recall_targets"]
    assert target["recall"] >= 0.95
    assert json.loads(command(*weight, "--min-recall", "none")[1])["recall_targets"] == []


def test_a_run_with_too_many_scores_for_its_trials_can_still_be_decided(
    command, tmp_path, monkeypatch
):
    monkeypatch.setattr("firstsight.selection.candidates.trials._MOST_SCORES_KEPT", 0)
    firstsight.train(blobs(300), classifier="softmax", output=tmp_path)
    (table, *_) = json.loads(command("decide", tmp_path, "--json")[1])["decisions"]
    assert table["count"] + table["others"] == 240


def tagged(seed, count=200):
    random = np.random.default_rng(seed)
    y = random.integers(0, 2, (count, 3))
    return 4 * y + random.normal(size=y.shape) / 4, y


def test_compare_does_not_count_a_blank_tag_as_a_no(tmp_path):
    X, y = tagged(0)
    blanked = np.where((y == 1) & (np.random.default_rng(1).random(y.shape) < 0.7), -1, y)
    firstsight.train((X, blanked), classifier="softmax", output=tmp_path / "good")
    (pair,) = firstsight.compare(tmp_path / "good", tmp_path / "good")["comparisons"]
    assert pair["accuracies"] == [1, 1]
    assert {tuple(row["false_alarms"]) for row in pair["per_class"].values()} == {(0, 0)}


def test_a_random_sample_gives_the_shares_of_tags():
    model = firstsight.train(tagged(0), classifier="softmax").model
    X, y = tagged(1, 400)
    sample = [set(map(str, np.flatnonzero(row))) for row in y[:80]] + [None] * 320
    shares = firstsight.evaluate(model, (X, sample), random_sample=True).record["shares"]
    for share, truth in zip(shares["per_class"].values(), y.mean(axis=0), strict=True):
        assert share["interval"][0] <= truth <= share["interval"][1] < truth + 0.08


class Strip(FilePart):
    """A third of a picture."""

    def __init__(self, file, number):
        super().__init__(file)
        vars(self)["number"] = number

    @property
    def place(self):
        return str(self.number)

    def picture(self):
        return Image.open(self.file).crop((0, 40 * self.number, 48, 40 * self.number + 40))


def test_a_sample_need_not_be_a_whole_file(tmp_path):
    strips = []
    for seed in range(8):
        sheet = Image.fromarray(np.vstack([picture(colour, seed) for colour in COLOURS]))
        strips += [Strip(save(tmp_path / f"{seed}.png", sheet), number) for number in range(3)]
    run = firstsight.train((strips, [*COLOURS] * 8), **QUICK)
    assert run.test.accuracy == 1
    assert len({image["hash"] for image in run.record["images"]}) == 24
