"""A log of every answer, watched folders, and a detector that learns from its reviews."""

import json
import os
import shutil
import subprocess
import time
from contextlib import contextmanager
from hashlib import sha256

import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image, ImageDraw

import firstsight
from firstsight.model.answer_log import AnswerLog
from firstsight.server.app import create_app
from tests.helpers import COMMAND, class_folders, picture, save


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def wait_for(path, count):
    deadline = time.monotonic() + 60
    while len(lines_of(path)) < count and time.monotonic() < deadline:
        time.sleep(0.02)
    assert len(lines_of(path)) >= count


@contextmanager
def watching(run, inbox, *flags, output=None, **environment):
    with (
        (output or inbox.with_name("output")).open("a") as file,
        subprocess.Popen(
            [*COMMAND, "predict", run, inbox, "--watch", "--json", *flags],
            stdout=file,
            env=os.environ | environment,
        ) as process,
    ):
        try:
            yield
        finally:
            process.kill()


def test_the_log_names_the_time_the_model_and_the_image(saved_run, command, tmp_path):
    photo, log, model = save(tmp_path / "a.png"), tmp_path / "log", firstsight.load(saved_run)
    command("predict", saved_run, photo, "--log", log)
    with log.open("a") as file:
        file.write('{"time": "cut sho')
    with AnswerLog(log, model.identifier) as answers:
        client = TestClient(create_app(model, log=answers), base_url="http://localhost")
        client.post("/predict", files={"file": ("a.png", photo.read_bytes())})
    first, second = lines_of(log)
    assert first["hash"] == second["hash"] == sha256(photo.read_bytes()).hexdigest()[:32]
    assert first["model"] == second["model"] == model.identifier
    assert first["time"] <= second["time"]
    assert first["label"] == second["label"]


def test_another_file_is_never_taken_for_a_log(saved_run, command, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("mine")
    assert command("predict", saved_run, save(tmp_path / "a.png"), "--log", notes)[0] == 2
    assert notes.read_text() == "mine"


def test_the_log_has_each_file_once_across_kills_with_no_cache(saved_run, tmp_path):
    inbox, log = class_folders(tmp_path / "inbox", 60), tmp_path / "log"
    (tmp_path / "file").touch()
    for count in (1, 90, 180):
        with watching(saved_run, inbox, "--log", log, FIRSTSIGHT_CACHE=str(tmp_path / "file/x")):
            wait_for(log, count)
    assert sorted(row["path"] for row in lines_of(log)) == sorted(map(str, inbox.rglob("*.png")))


def test_a_trial_hides_nothing_and_an_overwritten_name_gets_every_frame(saved_run, tmp_path):
    inbox, colours = save(tmp_path / "inbox/now.png", picture("red")).parent, ["red"]
    with watching(saved_run, inbox, output=tmp_path / "trial"):
        wait_for(tmp_path / "trial", 1)
    with watching(saved_run, inbox, output=(answers := tmp_path / "answers")):
        for colour in ("green", "blue", "blue"):
            wait_for(answers, len(colours))
            save(inbox / "now.png", picture(colour))
            colours.append(colour)
        wait_for(answers, len(colours))
    assert [row["label"] for row in lines_of(answers)] == colours


@pytest.mark.skipif(os.name != "nt", reason="elsewhere, no program can set the time of a change")
def test_a_file_that_was_replaced_and_kept_an_old_time_is_answered_again(saved_run, tmp_path):
    photo, log = save(tmp_path / "inbox/now.png", picture("blue")), tmp_path / "log"
    earlier = {"time": "2100-01-01T00:00:00+00:00", "hash": "another", "path": str(photo)}
    log.write_text(json.dumps(earlier) + "\n")  # long after both of the file's times
    with watching(saved_run, photo.parent, "--log", log):
        wait_for(log, 2)
    assert lines_of(log)[1]["label"] == "blue"


def plate(seed, has_sticker=False, has_stain=False):
    image = Image.blend(picture("green", seed, (84, 84)), Image.new("RGB", (84, 84), "grey"), 0.7)
    if has_sticker:
        ImageDraw.Draw(image).rectangle([10, 10, 34, 34], "white", "blue", 3)
    if has_stain:
        ImageDraw.Draw(image).circle((60, 60), 8, "red", "black")
    return image


def test_a_detector_learns_from_reviews_and_keeps_them(backbone, command, tmp_path):
    for seed in range(24):
        save(tmp_path / f"good/{seed}.png", plate(seed))
    flags = {"size": 84, "related": "none"}
    first = firstsight.train(tmp_path / "good", normal="good", output=tmp_path / "1", **flags)
    rows = ["image,label"]
    for seed in range(100, 124):
        save(tmp_path / f"shift/{seed}.png", plate(seed, True, has_stain=seed % 2))
        rows.append(f"{seed}.png,{'defect' if seed % 2 else 'good'}")
    (table := tmp_path / "shift/reviewed.csv").write_text("\n".join(rows))
    second = firstsight.train(from_run=tmp_path / "1", add=table, output=tmp_path / "2")
    assert second.record["features"]["computed"] == 24
    good, bad = ([plate(n, True, has_stain) for n in range(200, 210)] for has_stain in (0, 1))
    assert np.mean(first.model.predict(good) == "defect") == 1
    assert np.mean(second.model.predict(good) == "defect") <= 0.3
    assert np.mean(second.model.predict(bad) == "defect") == 1

    words = "decide", tmp_path / "2", "--min-recall", "defect=0.9", "-o", tmp_path / "decided"
    assert "rate of alarms" in command(*words)[1]
    for photo in (tmp_path / "shift").glob("*.png"):
        photo.write_bytes(b"the next shift's")
    shutil.rmtree(tmp_path / "shift")
    for earlier in ("2", "decided"):
        third = firstsight.train(from_run=tmp_path / earlier)
        assert third.record["changes"]["removed"] == 0
        assert third.record["counts"] == second.record["counts"]
