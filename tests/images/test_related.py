import numpy as np
import pytest
from PIL import Image

import firstsight
from firstsight.data.arrays.digits import digits
from firstsight.data.arrays.in_memory import from_arrays
from firstsight.images import candidates
from firstsight.labelled import open_dataset
from tests import scenes
from tests.helpers import QUICK, class_folders, picture, save, shared


def image_set(images):
    return open_dataset(from_arrays(images, None)).images


def relations_of(images):
    return image_set(images).relations


@pytest.fixture(scope="module")
def real():
    return [Image.open(p).convert("RGB") for p in sorted(shared("trashnet-mini").glob("*/*.jpg"))]


def test_each_kind_of_relative_is_found_among_real_photos(real):
    random, sources = np.random.default_rng(0), np.arange(200).reshape(20, -1).T
    made = [
        scenes.re_encoded(make(real[source], random))
        for make, rows in zip(scenes.KINDS.values(), sources, strict=True)
        for source in rows
    ]
    found = relations_of(real + made)
    recalls = (found.related[240:].reshape(sources.shape) == found.related[sources]).mean(axis=1)
    assert recalls.mean() >= 0.95
    assert recalls.min() >= 0.8
    assert len(set(found.related[:240])) >= 237
    is_copy = found.copies[240:].reshape(sources.shape) == found.copies[sources]
    assert is_copy[0].mean() >= 0.8
    assert not is_copy[1:-1].any()


def test_two_crops_are_related_without_their_original(real):
    random = np.random.default_rng(0)
    crops = [scenes.cropped(photo, random) for photo in real[::4] for _ in range(2)]
    groups = relations_of(crops).related
    assert np.mean(groups[::2] == groups[1::2]) >= 0.9


def test_bursts_of_any_length_are_whole(real):
    random, lengths = np.random.default_rng(0), [2, 49, 150]
    frames = [
        f
        for photo, n in zip(real[::70], lengths, strict=False)
        for f in scenes.still(photo, n, random)
    ]
    assert sorted(np.bincount(relations_of(frames).related)) == lengths


def test_frames_chain_along_a_pan_even_one_that_pauses(real):
    random = np.random.default_rng(0)
    paused = [
        f for frame in scenes.pan(real[130], 30)[::10] for f in scenes.still(frame, 30, random)
    ]
    found = relations_of(scenes.pan(real[50], 60) + scenes.pan(real[200], 25) + paused)
    assert sorted(np.bincount(found.related)) == [25, 60, 90]
    assert len(set(found.copies[:85])) == 85


@pytest.mark.parametrize("is_scanned", [False, True])
def test_filled_in_forms_are_not_related_but_a_forms_copy_is(is_scanned):
    pages = [page for layout in range(2) for page in scenes.filled_forms(layout, 20, is_scanned)]
    groups = relations_of([*pages, scenes.re_encoded(pages[0]).rotate(180)]).related
    assert len(set(groups)) == 40
    assert groups[0] == groups[-1]


def test_small_look_alikes_and_blanks_are_not_related(assignment):
    blanks = [Image.new("L", (90, 90), shade) for shade in range(60)]
    for images in (blanks, digits()[0][:400], assignment[0][:400].reshape(-1, 32, 32, 3)):
        assert len(set(relations_of(images).related)) == len(images)


def test_groups_do_not_depend_on_the_order(real):
    images = real[:30] + scenes.pan(real[50], 10)
    forward, backward = relations_of(images).related, relations_of(images[::-1]).related
    np.testing.assert_array_equal(forward, backward[::-1])


def test_the_forest_for_large_sets_finds_relatives(real, monkeypatch):
    monkeypatch.setattr(candidates, "_ALL_PAIRS_UP_TO", 0)
    monkeypatch.setattr(candidates, "_LEAF_SIZE", 60)
    random = np.random.default_rng(0)
    made = [scenes.re_encoded(scenes.turned(photo, random)) for photo in real[:60]]
    groups = relations_of(real + made + scenes.still(real[99], 130, random)).related
    assert (groups[:60] == groups[240:300]).all()
    assert len(set(groups[300:])) == 1


def test_given_groups_are_joined_with_found_ones():
    one, other, third = (picture(seed=seed, size=(96, 96)) for seed in range(3))
    images = image_set([one, one, one.rotate(90), other, third, third.rotate(90)])
    groups = images.groups(np.array(["a", "b", "c", "c", None, None]))
    assert groups[0] == groups[1] == groups[2] == groups[3] != groups[4] == groups[5]


def test_different_parts_under_one_camera_are_no_burst_but_their_own_copies_are_found(real):
    random, jigs = np.random.default_rng(0), [photo.resize((128, 128)) for photo in real[10:200:70]]
    parts = [
        scenes.noisy(Image.blend(jigs[n % 3], picture("green", n, (128, 128)), 0.12), random)
        for n in range(90)
    ]
    again = [scenes.re_encoded(scenes.mirrored(part, random)) for part in parts[:6]]
    groups = relations_of(parts + again).related
    assert np.bincount(groups).max() <= 4
    assert (groups[:6] == groups[90:]).all()


def test_relatives_never_straddle_a_split_that_we_make(tmp_path):
    random = np.random.default_rng(0)
    for colour in ("red", "blue"):
        for seed in range(15):
            original = picture(colour, seed, (140, 140))
            made = [make(original, random) for make in list(scenes.KINDS.values())[:6]]
            for number, image in enumerate([original, original, *made]):
                save(tmp_path / colour / f"{seed}-{number}.png", image)
    record = firstsight.train(tmp_path, **QUICK).record
    sides = {(image["path"].split("-")[0], image["split"]) for image in record["images"]}
    assert len(sides) == len(record["related"]) == 30
    assert record["test"]["groups"] == 6


def test_leaks_and_copies_with_different_labels_are_reported(tmp_path):
    class_folders(tmp_path / "train")
    class_folders(tmp_path / "test", 2, first=20)
    save(tmp_path / "test/red/leak.jpg", picture("red", 0).transpose(Image.FLIP_LEFT_RIGHT))
    save(tmp_path / "train/blue/twin.png", picture("green", 1))
    record = firstsight.train(tmp_path, **QUICK).record
    assert record["leaks"] == [["test/red/leak.jpg", "train/red/red0.png"]]
    assert record["conflicts"] == [["train/blue/twin.png", "train/green/green1.png"]]
    assert all(name in " ".join(record["warnings"]) for name in ("leak.jpg", "twin.png"))
    assert (record["test"]["count"], record["test_on_all"]["count"]) == (6, 7)
