import csv
import io
import json
import subprocess
import sys

import numpy as np
import pytest

import firstsight
from tests.helpers import COMMAND, QUICK, QUICK_FLAGS, class_folders, picture, save


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_help_has_examples_and_loads_no_heavy_library():
    ended = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True
    )
    assert "firstsight train photos/" in ended.stdout
    assert "numpy" not in ended.stderr


def test_predicting_loads_nothing_that_only_training_needs(saved_run):
    image = saved_run.parent / "photos/red/red0.png"
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "predict", saved_run, image]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    assert " red " in ended.stdout
    assert not [name for name in ("sklearn", "scipy", "matplotlib") if name in ended.stderr]


def test_demo(command, tmp_path):
    status, output, _ = command("demo", "-o", tmp_path / "demo")
    assert status == 0
    assert "95% interval" in output
    assert json.loads((tmp_path / "demo/run.json").read_text())["test"]["accuracy"] > 0.95
    assert (
        command("predict", tmp_path / "demo", tmp_path / "demo/digits/3/0003.png")[1].split()[1]
        == "3"
    )


def test_train_prints_run_json_sums_up_skips_and_keeps_an_earlier_run(command, photos, tmp_path):
    for name in ("a.jpg", "b.jpg"):
        (photos / "red" / name).touch()
    arguments = "train", photos, "-o", tmp_path / "run", *QUICK_FLAGS, "--json"
    status, output, errors = command(*arguments)
    assert status == 0
    assert json.loads(output) == json.loads((tmp_path / "run/run.json").read_text())
    assert json.loads(output)["skipped"][0] == {"path": "red/a.jpg", "reason": "empty file"}
    assert errors == "warning: skipped red/a.jpg, red/b.jpg: empty file\n"
    assert command(*arguments)[0] == 2
    assert command(*arguments, "--force", "--strict")[0] == 2
    assert command(*arguments, "--force", "--quiet")[::2] == (0, "")


@pytest.mark.parametrize(
    "arguments",
    [
        "train",
        "train nowhere",
        "train {photos} --features sift",
        "train {photos} --features gone.onnx",
        "train {photos} --features hog --size 3",
        "train {photos} --from {photos}/red/red0.png",
        "train {photos}/red/red0.png",
        "predict {photos} {photos}",
        "predict {run} nowhere.jpg",
        "predict {run} {photos} --top 0",
        "predict {run} {photos} --csv --json",
        "evaluate {run} {photos} -o {photos}",
        "embed {photos} -o {photos}/red/red0.png",
    ],
)
def test_bad_input_is_one_message_and_status_2(command, photos, saved_run, arguments, monkeypatch):
    monkeypatch.chdir(photos.parent)
    status, output, errors = command(*arguments.format(photos=photos, run=saved_run).split())
    assert (status, output) == (2, "")
    assert errors.startswith("error: ")
    assert errors.count("\n") == 1
    assert not photos.with_name("run").exists()


def test_predict_searches_folders_and_gives_bad_files_a_row(command, saved_run, tmp_path):
    save(tmp_path / "a/b/c/deep.jpg", picture("green", 99))
    (tmp_path / "bad.jpg").touch()
    status, output, _ = command("predict", saved_run, tmp_path, "--json", "--top", "2", "--explain")
    good, bad = json_lines(output)
    assert status == 0
    assert (good["label"], len(good["top"])) == ("green", 2)
    assert good["confidence"] == good["top"][0]["confidence"] > 0.9
    assert [near["path"][:11] for near in good["nearest"]] == ["green/green"] * 3
    assert bad == {"path": str(tmp_path / "bad.jpg"), "error": "empty file"}
    assert command("predict", saved_run, tmp_path, "--strict")[0] == 2


def test_a_declined_image_has_no_label(command, saved_run, tmp_path):
    path = save(tmp_path / "white.png", picture().point(lambda _: 255))
    for flags, reason in ((["--unknown"], "unknown"), (["--min-confidence", "1"], "unsure")):
        (answer,) = json_lines(command("predict", saved_run, path, "--json", *flags)[1])
        assert (answer["label"], answer["declined"]) == (None, reason)


def test_names_stay_text(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"red": "=1+1", "green": "[bold]<script>", "blue": "\x1b[2J"}
    for colour, name in names.items():
        class_folders(tmp_path / "photos", 4, [colour]).joinpath(colour).rename(f"photos/{name}")
    _, output, errors = command("train", "photos", *QUICK_FLAGS)
    assert "[bold]<script>" in output
    assert "[bold]<script>" in errors
    assert "\x1b" not in output + errors + command("predict", "run", "photos")[1]
    assert {
        a["label"] for a in json_lines(command("predict", "run", "photos", "--json")[1])
    } == set(names.values())
    save(tmp_path / "@cmd.png", picture("red", 99))
    (row,) = csv.DictReader(io.StringIO(command("predict", "run", "@cmd.png", "--csv")[1]))
    assert (row["path"], row["label"]) == ("'@cmd.png", "'=1+1")


def test_a_closed_pipe_is_no_traceback(saved_run):
    arguments = [*COMMAND, "predict", saved_run, saved_run.with_name("photos")]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_evaluate_leaves_out_images_that_the_model_trained_on(command, saved_run, tmp_path):
    fresh = class_folders(tmp_path / "fresh", 5, first=100)
    _, output, errors = command("evaluate", saved_run, fresh, "--json")
    assert (json.loads(output)["accuracy"], errors) == (1, "")
    trained = firstsight.load(saved_run).training_images.names[-1]
    save(fresh / "red/again.jpg", picture("red", int(trained[7:-4])), quality=95)
    record = json.loads(command("evaluate", saved_run, fresh, "--json")[1])
    assert (record["count"], record["leaks"]) == (15, [["red/again.jpg"]])


def test_robustness_is_seeded_and_measures_seven_challenges(command, saved_run, photos):
    first, again = (
        json.loads(command("evaluate", saved_run, photos, "--robustness", "--json")[1])
        for _ in range(2)
    )
    assert first == again
    challenges = first["robustness"]["challenges"]
    assert [len(accuracies) for accuracies in challenges.values()] == [3] * 7
    assert first["robustness"]["baseline"] == challenges["viewpoint"][0] == 1


def test_embed_feeds_train_and_predict(command, tmp_path):
    photos = class_folders(tmp_path / "photos", 40)
    save(photos / "red/copy.png", picture("red", 0))
    assert (
        command("embed", photos, "-o", tmp_path / "x.npz", "--features", "pixels", "--size", "4")[0]
        == 0
    )
    stored = np.load(tmp_path / "x.npz")
    assert (stored["X"].shape, stored["y"][0], stored["paths"][0]) == (
        (121, 48),
        "blue",
        "blue/blue0.png",
    )
    from_file = firstsight.train(tmp_path / "x.npz", classifier="knn", output=tmp_path / "run")
    assert from_file.record["images"][0]["path"] == "blue/blue0.png"
    assert from_file.record["related"] == firstsight.train(photos, **QUICK).record["related"] != []
    answers = json_lines(command("predict", tmp_path / "run", tmp_path / "x.npz", "--json")[1])
    assert [answer["label"] for answer in answers] == list(stored["y"])


def test_features_of_another_kind_are_refused_though_they_are_as_wide(command, photos, tmp_path):
    flags = {"features": "hog", "size": 32, "classifier": "knn", "k": 1}
    firstsight.train(photos, output=tmp_path / "run", **flags)
    for size, status in ((32, 0), (36, 2)):
        file = tmp_path / f"{size}.npz"
        command("embed", photos, "-o", file, "--features", "hog", "--size", size)
        for use in ("predict", "evaluate"):
            ended, _, errors = command(use, tmp_path / "run", file)
            assert ended == status
            assert ("whose size is 36" in errors) == bool(status)
    assert "must end in .npz" in command("embed", photos, "-o", tmp_path / "plain")[2]
