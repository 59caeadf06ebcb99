import io
import json
import sys
from fractions import Fraction

import av
import numpy as np
import pydicom.examples
import pytest
from PIL import Image

import firstsight
from firstsight.data import limits
from firstsight.data.clips.choosing import MOST_FRAMES
from firstsight.data.clips.frames import Frame, chosen_times
from firstsight.data.decoding import video
from firstsight.data.decoding.decode import decode
from firstsight.errors import UnreadableImage
from tests.helpers import COLOURS, QUICK, picture, save

RATE = 10
ANIMALS = {"fox": COLOURS["red"], "jay": COLOURS["blue"], "empty": None}


def write_clip(path, frames, codec="libx264", turn=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 25 if codec == "mpeg2video" else RATE, options)
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if turn:
            turn(stream)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    return path


def scene(seed, animal=None, step=0):
    values = np.array(picture("green", seed, (64, 48)))
    if animal:
        values[10:38, 8 + 4 * step : 36 + 4 * step] = animal
    return values


def visit(seed, animal, count=40, start=17, length=3):
    """A still scene, through which the animal passes in a few frames."""
    return [scene(seed, start <= n < start + length and animal, n - start) for n in range(count)]


def card(root, seeds):
    """For each animal, a photo and a clip from each seed."""
    for number, (name, animal) in enumerate(ANIMALS.items()):
        for seed in seeds:
            own = 1000 * number + seed
            save(root / name / f"photo{seed}.jpg", Image.fromarray(scene(own + 500, animal, 2)))
            write_clip(root / name / f"clip{seed}.mp4", visit(own, animal, 20, seed % 15))
    return root


@pytest.fixture(scope="module")
def trap(tmp_path_factory):
    root = tmp_path_factory.mktemp("trap")
    card(root / "new", [50, 51])
    run = firstsight.train(card(root / "data", range(7)), output=root / "run", **QUICK)
    return root, run


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("a.avi", "mjpeg"),
        ("a.avi", "mpeg4"),
        ("a.avi", "libx264"),
        ("a.mkv", "libx264"),
        ("a.mts", "libx264"),
        ("a.mpg", "mpeg2video"),
        ("a.wmv", "wmv2"),
    ],
)
def test_the_few_frames_with_the_animal_are_found_in_any_container(tmp_path, name, codec):
    clip = write_clip(tmp_path / name, visit(0, ANIMALS["fox"]), codec, g="12")
    main, scenery = chosen_times(clip)
    times = main + scenery
    has_fox = [decode(Frame(clip, time)).getpixel((26, 24))[0] > 160 for time in times]
    assert has_fox == [True] * 3 + [False] * 3
    assert max(times[:3]) - min(times[:3]) <= 2.5 / RATE
    assert decode(clip).size == (64, 48)


def test_past_the_budget_the_scan_goes_where_something_moves(tmp_path, monkeypatch):
    frames = visit(0, ANIMALS["fox"], 600, 433)
    clip = write_clip(tmp_path / "a.mp4", frames, g="50", sc_threshold="0")
    monkeypatch.setattr(video, "_MOST_SCANNED", 100)
    with clip.open("rb") as file:
        assert len(list(video.Video(file).glances())) <= 100 + 12
    assert chosen_times(clip).main[0] in (43.3, 43.4, 43.5)


def test_frames_are_spread_evenly_where_all_moves_and_a_fade_is_no_event(tmp_path):
    moving = write_clip(tmp_path / "a.mp4", [scene(seed) for seed in range(48)])
    fading = write_clip(tmp_path / "b.mp4", [scene(0) * np.uint8(n > 1) for n in range(48)])
    for clip in (moving, fading):
        expected = [(2 + 4 * n) / RATE for n in range(MOST_FRAMES)]
        assert sorted(chosen_times(clip).main) == pytest.approx(expected, abs=0.11)


@pytest.mark.parametrize(("degrees", "is_mirrored"), [(90, 0), (180, 0), (270, 0), (90, 1), (0, 1)])
def test_a_phones_clip_is_upright(tmp_path, degrees, is_mirrored):
    stored = scene(0, ANIMALS["fox"])
    content = bytearray(write_clip(tmp_path / "a.mov", [stored]).read_bytes())
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    mirror = -1 if is_mirrored else 1
    matrix = np.rint([mirror * cos, -sin, 0, mirror * sin, cos]) * 65536
    start = content.index(b"tkhd") + 44  # the track's display matrix, which older PyAV cannot set
    content[start : start + 20] = matrix.astype(">i4").tobytes()
    found = np.asarray(decode(bytes(content)), int)
    expected = np.rot90(stored, degrees // 90)[:, :: -1 if is_mirrored else 1]
    assert np.abs(found - expected).mean() < 8


def test_wide_pixels_are_stretched(tmp_path):
    turn = lambda stream: setattr(stream.codec_context, "sample_aspect_ratio", Fraction(3, 2))  # noqa: E731
    assert decode(write_clip(tmp_path / "a.mp4", [scene(0)], turn=turn)).size == (96, 48)


def test_a_clip_stays_in_one_split_and_is_scored_once(trap):
    root, run = trap
    used = [one for one in run.contents.images if one.split != "unused"]
    splits = {(one.path.partition("#")[0], one.split) for one in used}
    assert len(splits) == 42
    assert sum(one.path.startswith("fox/clip") and one.split == "train" for one in used) <= 7 * 3
    assert run.test.count == sum(split == "test" for _, split in splits)
    assert sorted(row["path"] for row in run.predictions) == sorted(path for path, _ in splits)
    scores = firstsight.evaluate(root / "run", root / "new")
    assert (scores.count, scores.accuracy) == (12, 1)


def test_predict_gives_a_clip_one_row_with_its_frames(trap, command, tmp_path):
    root, run = trap
    (broken := tmp_path / "broken.mp4").write_bytes(
        (root / "new/fox/clip50.mp4").read_bytes()[:900]
    )
    outputs = "--copy-to", tmp_path / "sorted", "--heatmaps", tmp_path / "maps"
    _, output, _ = command(
        "predict", root / "run", broken, root / "new", broken, "--json", *outputs
    )
    first, *rows, last = map(json.loads, output.splitlines())
    assert first == last == {"path": str(broken), "error": "damaged clip"}
    assert [row["label"] for row in rows] == ["empty"] * 4 + ["fox"] * 4 + ["jay"] * 4
    assert ["frames" in row for row in rows] == [True, True, False, False] * 3
    assert [f["time"] for f in rows[4]["frames"] if f["label"] == "fox"] == [0.5, 0.6, 0.7]
    assert (tmp_path / "sorted/fox/clip50.mp4").read_bytes()[:900] == broken.read_bytes()
    clip = root / "new/jay/clip51.mp4"
    assert run.model.predict([clip, io.BytesIO(clip.read_bytes())]).tolist() == ["jay", "jay"]
    assert "jay at 0.6, 0.7, 0.8 s" in command("predict", root / "run", clip)[1]


def test_a_model_of_photos_finds_the_animal_in_a_clip(trap):
    root, _ = trap
    model = firstsight.train(root / "data", exclude="*.mp4", test_size=0, **QUICK).model
    assert model.predict(sorted(root.glob("new/*/clip50.mp4"))).tolist() == ["empty", "fox", "jay"]


def test_an_animal_that_stands_still_and_then_leaves_is_found(trap, tmp_path):
    clip = write_clip(tmp_path / "a.mp4", [scene(77, n < 30 and ANIMALS["fox"]) for n in range(40)])
    assert min(chosen_times(clip).main) >= 3
    assert trap[1].model.predict(clip) == ["fox"]


def test_a_run_on_clips_can_be_continued_decided_and_compared(trap, command, tmp_path):
    root, run = trap
    later = firstsight.train(from_run=root / "run", add=root / "new", output=tmp_path / "later")
    assert len({one.path.partition("#")[0] for one in later.contents.images}) == 42 + 12
    assert {one.hash for one in run.contents.images} < {one.hash for one in later.contents.images}
    goal = "--min-recall", "fox=0.7", "-o", tmp_path / "decided"
    assert command("decide", root / "run", *goal)[0] == 0
    assert command("compare", root / "run", tmp_path / "decided")[0] == 0


def test_a_detectors_threshold_is_set_on_whole_clips(trap, backbone):
    flags = {"normal": "empty", "size": 56, "exclude": "jay"}
    record = firstsight.train(trap[0] / "data", **flags).contents
    assert record.detection.count <= 14
    assert (record.test.count, record.test.recall) == (14, 1)


def test_a_dicom_of_several_frames_is_a_clip(saved_run):
    (row,) = firstsight.load(saved_run).predict_details(pydicom.examples.get_path("ybr_color"))
    assert 1 < len(row["frames"]) <= MOST_FRAMES
    assert 0.5 < row["frames"][-1]["time"] < 1


def test_limits_and_a_missing_extra(trap, command, monkeypatch):
    clip = trap[0] / "new/fox/clip50.mp4"
    monkeypatch.setattr(limits, "FRAMES", 19)
    with pytest.raises(UnreadableImage, match="limit of 19 frames"):
        chosen_times(clip)
    monkeypatch.setitem(sys.modules, "av", None)
    status, output, errors = command("predict", trap[0] / "run", clip, clip)
    assert (status, output, errors.count(".[video]")) == (2, "", 1)
