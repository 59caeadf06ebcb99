"""Views of the features, their average, several backbones, and --effort."""

import json
from dataclasses import replace

import numpy as np
import pytest

import firstsight
from firstsight import FirstsightError
from firstsight.data.decoding.reading import Reading
from firstsight.features import weights
from firstsight.features.choose import choose_extractor
from firstsight.labelled import open_dataset
from firstsight.learners import backbones
from firstsight.report.summary import run_summary
from firstsight.selection.fit import select
from firstsight.selection.splits.folds import Fold
from firstsight.selection.task import Task, TransformedFold
from firstsight.settings.groups import Features, Goal, Search
from firstsight.settings.settings import Settings
from firstsight.utils.arrays import unit_rows
from firstsight.utils.onnx_graph import Graph, open_session
from tests.helpers import class_folders, picture, read, shared


@pytest.fixture
def loud_early_layers(backbone, tmp_path):
    """Features in the default's form, where only the last layer tells the classes apart."""
    random, y = np.random.default_rng(0), np.arange(150) % 3
    X = random.normal(size=(150, 1000)) * np.repeat([4, 1], [700, 300])
    X[:, 700:] += 0.25 * random.normal(size=(3, 300))[y]
    np.savez(
        tmp_path / "x.npz", X=X.astype("f"), y=y, firstsight_extractor=json.dumps(backbone.spec())
    )
    return tmp_path / "x.npz"


def test_held_out_rows_weigh_the_views_and_the_model_is_their_average(loud_early_layers):
    run = firstsight.train(loud_early_layers)
    best = run.record["best"]
    task = Task.of(run.data, run.model.extractor, None, 0)
    fit = select([task], run.data.labels.rows_in("train"), np.arange(0), Search()).fit
    assert max(best["members"], key=lambda member: member["weight"])["pools"] == "last"
    assert best["accuracy"] > max(t["accuracy"] for t in run.record["trials"][:-1]) + 0.1
    X, rows, expected = fit.task.X, Fold(fit.train_rows, np.arange(150)), 0
    for spec, weight, calibration in fit.spec.members:
        fold = TransformedFold.fit(fit.task, rows, *spec.space)
        expected += weight * calibration(spec.fit(fold)[0].scores(fold.held_out))
    np.testing.assert_allclose(run.model.outputs(X), fit.calibration(expected), atol=1e-3)
    assert run.model.head.coef.shape == (3, 1000)


@pytest.mark.parametrize(
    "flags", [{"scale": "whiten"}, {"reg": 1}, {"classifier": "svm"}, {"classifier": "softmax"}]
)
def test_a_fixed_setting_keeps_its_meaning(loud_early_layers, flags):
    trials = firstsight.train(loud_early_layers, **flags).record["trials"]
    assert {(t["pools"], t["scale"], "members" in t) for t in trials} == {("all", "whiten", False)}


@pytest.fixture
def many_kinds_in_each_class(backbone, tmp_path):
    """Each class is ten scattered clusters, which no line separates from the others."""
    random, kinds = np.random.default_rng(0), np.arange(240) % 30
    X, y = random.normal(size=(30, 10))[kinds] + 0.2 * random.normal(size=(240, 10)), kinds % 3
    made_by = json.dumps(backbone.spec())
    np.savez(tmp_path / "x.npz", X=X.astype("f"), y=y, firstsight_extractor=made_by)
    return tmp_path / "x.npz"


def test_neighbours_vote_in_the_average_and_are_saved(many_kinds_in_each_class, tmp_path):
    run = firstsight.train(many_kinds_in_each_class, output=tmp_path / "run")
    weights = {member["classifier"]: member["weight"] for member in run.record["best"]["members"]}
    assert max(weights, key=weights.get) == "knn"
    assert run.test.accuracy > 0.8
    X, loaded = run.data.images.items, firstsight.load(tmp_path / "run")
    np.testing.assert_array_equal(loaded.predict_proba(X), run.model.predict_proba(X))
    rows, graph = loaded.transform(X[:9]), Graph()
    scores = {str(n): (loaded.head.onnx(graph, graph.constant(rows[[n]])), None) for n in range(9)}
    exported = np.vstack(open_session(graph.serialised({}, scores)).run(None, {}))
    np.testing.assert_allclose(exported, loaded.head.scores(rows), atol=1e-3)


def test_a_flag_for_neighbours_keeps_them_out_of_the_average(many_kinds_in_each_class):
    record = firstsight.train(many_kinds_in_each_class, k=3).record
    assert "knn" not in {member["classifier"] for member in record["trials"][-1]["members"]}
    assert record["best"]["k"] == 3


@pytest.mark.parametrize(
    ("weight", "loss_at_full_size", "expected"),
    [
        (0.15, 1, "siglip2-base@144"),
        (0.15, 0.9, "siglip2-base@192"),
        (0.25, 1, "dinov2-small@154+siglip2-base@144"),
        (0.5, 1, "dinov2-small@154+siglip2-base@144"),
        (0.75, 1, "dinov2-small@154"),
        (0.8, 0.9, "dinov2-small"),
    ],
)
def test_a_backbone_and_a_larger_size_must_earn_their_time(
    tmp_path, monkeypatch, weight, loss_at_full_size, expected
):
    def validated(self, extractor, sample):
        weights = {"dinov2-small@154": weight, "siglip2-base@144": 1 - weight}
        return weights, loss_at_full_size if extractor.size > 154 else 1

    monkeypatch.setattr(backbones.Chooser, "_validated", validated)
    monkeypatch.setattr(backbones.Chooser, "_obtainable", lambda self, parts, _: parts)
    monkeypatch.setattr(backbones, "_SMALL_IMAGE", 0)
    monkeypatch.setattr(backbones, "_SAMPLE_IMAGES", {"standard": 18})
    dataset = read(class_folders(tmp_path / "photos", 12))
    data = open_dataset(replace(dataset, labels=dataset.labels.all_in("train")), strict=True)
    (options,) = backbones.candidates(dataset.items, None, Features(), None)
    kept, _ = backbones.Chooser(data, [Reading()], None, Goal(), 0).choose(options)
    assert kept.sized_name == expected


@pytest.mark.parametrize(
    ("count", "expected"),
    [(10, "dinov2-small+siglip2-base"), (11, "dinov2-small+siglip2-base@144")],
)
def test_few_images_in_a_class_get_the_full_size(tmp_path, monkeypatch, count, expected):
    monkeypatch.setattr(backbones.Chooser, "_obtainable", lambda self, parts, _: parts)
    monkeypatch.setattr(backbones, "_SMALL_IMAGE", 0)
    dataset = read(class_folders(tmp_path / "photos", count))
    data = open_dataset(replace(dataset, labels=dataset.labels.all_in("train")), strict=True)
    (options,) = backbones.candidates(dataset.items, None, Features(), None)
    kept, _ = backbones.Chooser(data, [Reading()], None, Goal(), 0).choose(options)
    assert kept.sized_name == expected


def test_features_are_compared_on_the_same_folds(photos, tmp_path):
    flags = {"classifier": "knn", "test_size": 0}
    run = firstsight.train(photos, features="edges,pixels@4", output=tmp_path / "run", **flags)
    edges, pixels = run.record["compared"]
    alone = firstsight.train(photos, features="edges", **flags).record["best"]
    assert edges["fold_accuracies"] == alone["fold_accuracies"]
    assert pixels["accuracy"] > edges["accuracy"]
    assert firstsight.load(tmp_path / "run").extractor.kind == "pixels"
    assert "Features" in dict(run_summary(run.contents))
    assert firstsight.train(from_run=tmp_path / "run").record["compared"] == run.record["compared"]


def test_combined_features_lean_on_the_better_and_survive_saving(tmp_path, command):
    photos = class_folders(tmp_path / "photos", 40)
    firstsight.train(photos, features="edges", classifier="knn")
    run = firstsight.train(photos, features="edges+pixels@4", output=tmp_path / "run")
    shares = {
        member["pools"].split("@")[0].split()[0]: member["weight"]
        for member in run.record["best"]["members"]
    }
    assert shares["pixels"] > shares.get("edges", 0)
    loaded, image = firstsight.load(tmp_path / "run"), picture("green", 99)
    np.testing.assert_array_equal(loaded.predict_proba(image), run.model.predict_proba(image))
    assert firstsight.train(from_run=tmp_path / "run").record["features"]["computed"] == 0
    command("embed", photos, "--features", "edges+pixels@4", "-o", tmp_path / "x.npz")
    assert firstsight.train(tmp_path / "x.npz").model.predict(image) == ["green"]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({}, "dinov2-small@154+siglip2-base@144"),
        ({"effort": "quick"}, "dinov2-small@154+siglip2-base@144"),
        ({"effort": "quick", "size": 56}, "dinov2-small@56"),
        ({"effort": "best", "features": "siglip-base"}, "siglip-base"),
        ({"effort": "best"}, "dinov2-small+siglip2-base+dinov2-base"),
        ({"effort": "best", "size": 112}, "dinov2-small@112+siglip2-base@112+dinov2-base@112"),
    ],
)
def test_explicit_flags_win_over_the_effort(photos, flags, expected):
    features = Settings.parse(flags).group(Features)
    (found,) = backbones.candidates(read(photos).items, None, features, flags.get("effort"))
    assert found.sized_name == expected


def test_best_tries_backbones_on_a_sample_and_computes_only_the_useful_ones(tmp_path, monkeypatch):
    photos = class_folders(tmp_path / "photos", 60)
    options = choose_extractor("edges+pixels@4", None, [])
    monkeypatch.setattr(backbones, "candidates", lambda *_: [options])
    monkeypatch.setattr(backbones, "_SAMPLE_IMAGES", {"best": 90})
    monkeypatch.setattr(backbones, "_LEAST_WEIGHT", 0.45)
    run = firstsight.train(photos, effort="best")
    assert [one["rows"] for one in run.record["sampled"]] == [90, 90]
    assert run.model.extractor.kind == "pixels"
    assert run.data.images.uncached(options.parts[0]) == 180 - 90


def test_it_says_what_it_will_download_before_it_does(photos, command, monkeypatch):
    def offline(*_):
        raise FirstsightError("offline")

    monkeypatch.setattr(weights, "is_downloaded", lambda *_: False)
    monkeypatch.setattr("firstsight.features.transformer.backbone.Backbone.prepare", offline)
    errors = command("train", photos, "--effort", "best", "-o", photos / "run")[2]
    assert "siglip2-base (372 MB)" in errors
    assert errors.index("Downloading") < errors.index("error: offline")


def test_the_default_on_real_photos_tries_the_average(backbone):
    record = firstsight.train(shared("trashnet-mini"), size=112).record
    assert record["trials"][-1]["accuracy"] > 0.7
    assert len(record["trials"][-1]["members"]) > 1
    assert record["test"]["accuracy"] > 0.7
    assert record["features"]["repository"] == "facebook/dinov2-small"


def test_a_model_has_one_name_everywhere(loud_early_layers, tmp_path):
    run = firstsight.train(loud_early_layers, output=tmp_path / "run")
    assert run.record["best"]["classifier"] == "average"
    assert "average on" in repr(firstsight.load(tmp_path / "run"))
    assert "average of models" in dict(run_summary(run.contents))["Model"]


def test_a_run_goes_on_without_the_second_backbone_and_repeats_so(backbone, tmp_path, monkeypatch):
    def refused(_):
        raise weights.WeightsUnavailable("the hub answered 403")

    monkeypatch.setattr("firstsight.features.transformer.siglip.Siglip.prepare", refused)
    monkeypatch.setattr(backbones, "_SMALL_SIZE", 28)
    run = firstsight.train(
        class_folders(tmp_path / "photos", 3), test_size=0, output=tmp_path / "run"
    )
    assert run.record["features"]["name"] == "dinov2-small"
    assert "backbone-missing" in [finding.code for finding in run.contents.findings]
    again = firstsight.train(from_run=tmp_path / "run")
    assert again.model.identifier == run.model.identifier


@pytest.mark.parametrize("is_truthful", [True, False])
def test_held_out_images_weigh_the_classes_names(tmp_path, monkeypatch, is_truthful):
    random, y = np.random.default_rng(0), np.arange(315) % 3
    meanings = unit_rows(random.normal(size=(3, 768)))
    X = np.hstack([np.zeros((315, 6 * 768)), 4 * meanings[y]]) + random.normal(size=(315, 7 * 768))
    made_by = json.dumps(choose_extractor("siglip2-base", None, []).spec())
    names = np.array(["cat", "dog", "red_fox"])[y]
    np.savez(tmp_path / "x.npz", X=X.astype("f"), y=names, firstsight_extractor=made_by)

    def captions(phrases):
        assert list(phrases)[2] == "a photo of red fox."
        return meanings if is_truthful else np.roll(meanings, 1, axis=0)

    monkeypatch.setattr("firstsight.selection.candidates.class_names.Captions", lambda _: captions)
    plain, best = (
        firstsight.train(tmp_path / "x.npz", shots=5, test_size=0.5, effort=effort).test.accuracy
        for effort in (None, "best")
    )
    assert plain < 0.9
    assert best > 0.95 if is_truthful else best > plain - 0.1


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({}, 224),
        ({"features": "dinov2-small@154+siglip2-base@144"}, 224),  # as after --from
        ({"features": "dinov2-small@154"}, 154),
        ({"size": 154}, 154),
        ({"effort": "quick"}, 154),
    ],
)
def test_tuning_gets_the_usual_size_unless_a_flag_says_otherwise(flags, expected):
    part, items = choose_extractor("dinov2-small@154", None, []), [picture(size=(300, 200))]
    features = Settings.parse(flags).group(Features)
    assert backbones.size_to_tune(part, items, features, flags.get("effort")) == expected
