import json

import numpy as np
import pytest
from PIL import Image, ImageChops, ImageDraw

import firstsight
from firstsight import FirstsightError
from tests.helpers import blobs, picture, shared


def marked(seed, place):
    image = Image.blend(
        picture("green", seed, (112, 112)), Image.new("RGB", (112, 112), "grey"), 0.8
    )
    if place is not None:
        x, y = place
        ImageDraw.Draw(image).ellipse([x - 12, y - 12, x + 12, y + 12], "red", "black", 2)
    return image


@pytest.mark.parametrize("classifier", ["softmax", "knn"])
def test_the_hottest_patch_is_on_the_mark(backbone, classifier):
    places = np.random.default_rng(0).integers(14, 98, (30, 2))
    images = [marked(seed, place if seed % 2 else None) for seed, place in enumerate(places)]
    model = firstsight.train(
        (images, ["plain", "marked"] * 15), size=112, classifier=classifier, test_size=0
    ).model
    for x, y in ((21, 91), (91, 35)):
        (grid,) = model.heatmaps(marked(99, (x, y)))
        row, column = np.unravel_index(grid.argmax(), (8, 8))
        assert max(abs(column - x // 14), abs(row - y // 14)) <= 1
    against = model.heatmaps(marked(99, (91, 35)), label="plain")[0]
    assert against[row, column] < 0


def test_hiding_the_hottest_fifth_of_real_photos_hurts_more_than_any_other(backbone):
    paths = [
        p for kind in ("metal", "glass") for p in sorted(shared(f"trashnet-mini/{kind}").iterdir())
    ]
    data = paths[6:], [path.parent.name for path in paths[6:]]
    model = firstsight.train(data, size=112, classifier="softmax", test_size=0).model
    cans, falls = [Image.open(path) for path in paths[:6]], []
    for can, grid in zip(cans, model.heatmaps(cans, label="metal"), strict=True):
        hot = Image.fromarray(np.uint8(255 * (grid >= np.quantile(grid, 0.8))))
        masks = (mask.resize(can.size, 0) for mask in (hot, ImageChops.offset(hot, 4, 3)))
        hidden = [Image.composite(Image.new("RGB", can.size, "grey"), can, m) for m in masks]
        odds = np.log(model.predict_proba([can, *hidden])) @ [-1, 1]
        falls.append(odds[0] - odds[1:])
    hottest, elsewhere = np.mean(falls, axis=0)
    assert hottest > max(0.25, elsewhere + 0.5)


@pytest.mark.parametrize("features", ["pixels", "hog", "edges", "hog+pixels"])
def test_the_lectures_features_find_a_mark_that_is_always_in_one_place(features):
    images = [marked(seed, (84, 28) if seed % 2 else None) for seed in range(20)]
    model = firstsight.train(
        (images, [0, 1] * 10), features=features, classifier="softmax", test_size=0
    ).model
    (grid,) = model.heatmaps(marked(99, (84, 28)))
    place = (np.array(np.unravel_index(grid.argmax(), grid.shape)) + 0.5) / grid.shape
    assert np.abs(place - [0.25, 0.75]).max() < 0.2


def test_the_command_writes_a_picture_for_each_photo_and_does_not_read_them(
    command, saved_run, photos
):
    (photos / "blue/blue0.png").rename(photos / "blue/red0.png")
    for _ in range(2):
        output = command("predict", saved_run, photos, "--json", "--heatmaps", photos / "maps")[1]
    files = [json.loads(line)["heatmap"] for line in output.splitlines()]
    assert len(set(files)) == len(list((photos / "maps").iterdir())) == 24
    assert Image.open(files[0]).size == (256, 213)


def test_vectors_have_no_maps():
    with pytest.raises(FirstsightError, match="need images"):
        firstsight.train(blobs(), classifier="knn").model.heatmaps(blobs()[0])
