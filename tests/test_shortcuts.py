import io

import numpy as np
import pytest
from PIL import ExifTags, Image

import firstsight
from firstsight.report.summary import run_summary
from tests.helpers import QUICK, picture


def photo(colour, seed, size=(48, 40), kind="jpeg", camera=None, quality=90):
    exif = Image.Exif()
    exif.update({ExifTags.Base.Model: camera} if camera else {})
    picture(colour, seed, size).save(content := io.BytesIO(), kind, exif=exif, quality=quality)
    return content.getvalue()


def trained(images, labels, **flags):
    return firstsight.train((images, labels), related="none", **QUICK | flags)


def severities(run):
    return [finding.severity for finding in run.contents.findings_with("shortcut")]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ({"size": (64, 40)}, "64×40"),
        ({"kind": "png"}, "PNG"),
        ({"camera": "Trap 9"}, "Trap 9"),
        ({"quality": 60}, "quality of 60"),
    ],
)
def test_one_class_from_its_own_source_cannot_be_trusted(source, words):
    labels = ["red", "green", "blue"] * 15
    images = [photo(c, n, **(source if c == "red" else {})) for n, c in enumerate(labels)]
    run = trained(images, labels)
    (giveaway,) = run.contents.shortcut.giveaways
    assert (giveaway.label, giveaway.share, giveaway.share_of_others) == ("red", 1, 0)
    assert words in giveaway.clue
    assert severities(run) == ["critical"]
    assert "cannot be trusted" in next(iter(run_summary(run.contents)))[1]


@pytest.mark.parametrize("learns_the_source", [False, True])
def test_the_exceptions_show_what_the_model_learned(learns_the_source, tmp_path):
    labels = ["ill", "well"] * 60
    is_wide = [(label == "ill") != (n < 10) for n, label in enumerate(labels)]
    is_red = is_wide if learns_the_source else [label == "ill" for label in labels]
    images = [
        photo("red" if red else "blue", n, (64 if wide else 48, 40))
        for n, (red, wide) in enumerate(zip(is_red, is_wide, strict=True))
    ]
    run = trained(images, labels, output=tmp_path)
    shortcut = run.contents.shortcut
    assert (shortcut.count, shortcut.accuracy) == (10, 0 if learns_the_source else 1)
    assert severities(run) == ["warning"]
    assert "Shortcut" in dict(run_summary(run.contents))


def test_a_clue_that_only_follows_the_groups_is_no_shortcut():
    groups = np.arange(96) // 8
    labels = [["red", "blue"][group % 2] for group in groups]
    images = [photo(labels[n], n, camera=f"Site {group}") for n, group in enumerate(groups)]
    assert trained(images, labels, groups=groups).contents.shortcut is None


def test_sources_that_are_mixed_are_no_shortcut():
    labels, random = ["red", "blue"] * 30, np.random.default_rng(0)
    images = [photo(c, n, tuple(random.integers(30, 60, 2))) for n, c in enumerate(labels)]
    assert trained(images, labels).contents.shortcut is None


def test_tags_numbers_and_evaluations_are_checked_too():
    images = [photo(["red", "blue"][n % 2], n, kind=["jpeg", "png"][n % 2]) for n in range(60)]
    tags = [["rust"] * (n % 2) + ["moss"] * (n % 3 == 0) for n in range(60)]
    assert [one.label for one in trained(images, tags).contents.shortcut.giveaways] == ["rust"]
    values = [50.5 * (n % 2) + n / 7 for n in range(60)]
    assert firstsight.train((images, values), features="pixels", size=4).contents.shortcut
    labels = ["red", "blue"] * 30
    clean = trained([photo(c, n + 99) for n, c in enumerate(labels)], labels)
    assert severities(firstsight.evaluate(clean, (images, labels))) == ["critical"]
