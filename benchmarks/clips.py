"""Predicting a one-minute 1080p clip, and what the check for shortcuts finds and costs."""

import json
import tempfile
from pathlib import Path

import av
import numpy as np
from common import DATA, FIRSTSIGHT, PLACES, process, run, say, timed
from PIL import Image

import firstsight
from firstsight.evaluation.shortcuts import find_shortcut

SIZE, RATE, SECONDS = (1920, 1080), 30, 60
VISIT = range(1234, 1249)  # half a second
PHOTOS = DATA / "trashnet"


def clip(key_frames_apart, bit_rate):
    """A still, grainy scene that a bottle crosses once. It is encoded once, which takes minutes."""
    path = DATA / f"clip-{key_frames_apart}-{bit_rate}.mp4"
    if path.exists():
        return path
    scene, thing = (Image.open(min(PHOTOS.glob(f"{name}/*"))) for name in ("cardboard", "plastic"))
    scene, thing = np.asarray(scene.resize(SIZE)), np.asarray(thing.resize((1200, 900)))
    grain = np.random.default_rng(0).integers(-5, 6, (7, *scene.shape), np.int8)
    stills = [(scene + one.astype(np.int16)).clip(0, 255).astype(np.uint8) for one in grain]
    draft = path.with_suffix(".draft.mp4")
    with av.open(draft, "w") as container:
        options = {"preset": "superfast", "g": str(key_frames_apart), "sc_threshold": "0"}
        stream = container.add_stream("libx264", RATE, options)
        (stream.width, stream.height), stream.bit_rate = SIZE, bit_rate
        for number in range(RATE * SECONDS):
            values = stills[number % len(stills)]
            if number in VISIT:
                left, values = 40 * (number - VISIT.start), values.copy()
                values[90:990, left : left + 1200] = thing
            container.mux(stream.encode(av.VideoFrame.from_ndarray(values, "rgb24")))
        container.mux(stream.encode())
    return draft.rename(path)


def one_minute():
    """The whole command, with weights that are packed already, and a clip that is not cached."""
    with tempfile.TemporaryDirectory() as folder:
        model, cache = Path(folder, "run"), Path(folder, "cache")
        photos = sorted(PHOTOS.glob("*/*"))[::25]
        pair = photos, [photo.parent.name for photo in photos]
        firstsight.train(pair, effort="quick", output=model)
        process(*FIRSTSIGHT, "predict", model, photos[0], FIRSTSIGHT_CACHE=str(cache))
        say("Key frames apart", "Mbit/s", "Seconds", "Peak MB", "Frames", "Of the visit")
        for apart, bit_rate in ((30, 12_000_000), (250, 5_000_000)):
            command = *FIRSTSIGHT, "predict", model, clip(apart, bit_rate), "--json"
            seconds, megabytes, output = process(*command, FIRSTSIGHT_CACHE=str(cache))
            numbers = [round(RATE * frame["time"]) for frame in json.loads(output)["frames"]]
            seen = sum(number in VISIT for number in numbers)
            say(apart, bit_rate / 1e6, seconds, megabytes, len(numbers), seen)


def shortcuts():
    say("Data", "Run, seconds", "Check, seconds", "Found")
    for name in ("trashnet", "clothing", "fashion", "tiles"):
        features = {"features": "pixels", "classifier": "knn"} if name == "fashion" else {}
        made = firstsight.train(PLACES.get(name, DATA / name), **features or {"effort": "quick"})
        given = made.data, [made.held_out.test.answers, made.held_out.validation], made.model.target
        seconds, found = timed(lambda given=given: find_shortcut(*given))
        say(name, sum(made.contents.seconds.values()), seconds, found)


if __name__ == "__main__":
    run(one_minute, shortcuts)
