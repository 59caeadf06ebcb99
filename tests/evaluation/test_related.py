import io

import numpy as np
from PIL import Image, ImageEnhance

import firstsight
from firstsight.images import related
from firstsight.images.fingerprint import Fingerprint
from firstsight.images.related import find_relations, grouped
from tests.helpers import QUICK, class_folders, picture, save, shared


def relations_of(images):
    return find_relations(np.arange(len(images)), np.stack(list(map(Fingerprint(), images))))


def relatives(image):
    buffer, (width, height) = io.BytesIO(), image.size
    image.save(buffer, "jpeg", quality=40)
    return [
        Image.open(buffer),
        image.resize((width // 2, height // 2)),
        ImageEnhance.Brightness(image).enhance(0.55),
        image.crop((width // 70, height // 70, width, height)),
    ]


def test_copies_exposures_and_bursts_of_real_photos_are_found():
    photos = [Image.open(path) for path in sorted(shared("trashnet-mini").glob("*/*.jpg"))]
    groups = relations_of(photos + [r for photo in photos[::8] for r in relatives(photo)]).related
    assert (groups[240:].reshape(-1, 4) == groups[:240:8, None]).all()
    assert len(set(groups[:240])) > 230


def test_a_slow_drift_does_not_chain_into_one_group():
    keys = [picture(seed=seed) for seed in range(41)]
    frames = [Image.blend(keys[i], keys[i + 1], t / 4) for i in range(40) for t in range(4)]
    assert 2 <= np.bincount(relations_of(frames).related).max() <= 10


def test_pictures_that_are_all_alike_or_blank_are_not_one_group():
    blanks = [Image.new("L", (9, 9), shade) for shade in range(60)]
    assert len(set(relations_of(blanks).related)) == 60
    assert len(set(relations_of([picture()] * 60).related)) == 60  # their hashes differ


def test_the_forest_for_large_sets_finds_copies(monkeypatch):
    monkeypatch.setattr(related, "_LEAF_SIZE", 60)
    images = [picture(seed=seed, size=(96, 96)) for seed in range(400)]
    groups = relations_of(images + [relatives(image)[1] for image in images[:50]]).related
    assert (groups[:50] == groups[400:]).all()
    assert len(set(groups)) > 390


def test_given_groups_replace_found_ones_but_not_copies():
    found = related.Relations(np.array([0, 0, 1, 2, 3, 4]), np.array([0, 0, 0, 1, 2, 2]))
    groups = grouped(np.array(["a", "b", "c", "c", None, None]), found)
    assert groups[0] == groups[1] != groups[2] == groups[3] != groups[4] == groups[5]


def test_relatives_never_straddle_a_split_that_we_make(tmp_path):
    for colour in ("red", "blue"):
        for seed in range(15):
            original = picture(colour, seed, (140, 140))
            for number, image in enumerate([original, original, *relatives(original)]):
                save(tmp_path / colour / f"{seed}-{number}.png", image)
    record = firstsight.train(tmp_path, **QUICK).record
    sides = {(image["path"].split("-")[0], image["split"]) for image in record["images"]}
    assert len(sides) == len(record["related"]) == 30
    assert record["test"]["groups"] == 6


def test_leaks_and_copies_with_different_labels_are_reported(tmp_path):
    class_folders(tmp_path / "train")
    class_folders(tmp_path / "test", 2, first=20)
    save(tmp_path / "test/red/leak.jpg", picture("red", 0))
    save(tmp_path / "train/blue/twin.png", picture("green", 1))
    record = firstsight.train(tmp_path, **QUICK).record
    assert record["leaks"] == [["test/red/leak.jpg", "train/red/red0.png"]]
    assert record["conflicts"] == [["train/blue/twin.png", "train/green/green1.png"]]
    assert all(name in " ".join(record["warnings"]) for name in ("leak.jpg", "twin.png"))
