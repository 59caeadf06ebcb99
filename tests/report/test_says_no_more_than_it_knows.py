"""Reports after `decide`, for tags and detectors, and with awkward names."""

import re

import numpy as np
from PIL import Image, ImageDraw
from playwright.sync_api import expect

import firstsight
from tests.helpers import QUICK, blobs, class_folders, picture, save

ARABIC = "زجاج"
ARE_IN_VIEW = "(all) => all.every((one) => one.getBoundingClientRect().right <= innerWidth - 28)"
# Whether the last figure in an element is drawn to the right of the Arabic name before it.
FOLLOWS_THE_NAME = """(node, name) => {
    const walker = document.createTreeWalker(node, NodeFilter.SHOW_TEXT), places = [];
    while (walker.nextNode()) {
        for (const { index } of walker.currentNode.data.matchAll(new RegExp(`${name}|%`, "g"))) {
            const range = new Range();
            range.setStart(walker.currentNode, index);
            range.setEnd(walker.currentNode, index + 1);
            places.push(range.getBoundingClientRect().x);
        }
    }
    return places.at(-1) > places.at(-2);
}"""


def test_a_decided_runs_report_keeps_its_photos_and_its_names_keep_their_places(
    page, command, tmp_path
):
    photos = class_folders(tmp_path / "photos", 36)
    for seed in range(100, 110):
        save(photos / f"red/{seed}.png", picture("blue", seed))
    (photos / "blue").rename(photos / ARABIC)
    (photos / "green").rename(photos / ("green" * 30))
    firstsight.train(photos, output=tmp_path / "run", **QUICK)
    flags = "--class-weight", "red=500", "-o", tmp_path / "decided"
    assert command("decide", tmp_path / "run", *flags)[0] == 0
    page.goto((tmp_path / "decided/report.html").as_uri())
    assert all(page.locator(part).count() for part in (".matrix", "#suspects img", "#mistakes img"))
    assert "thresholds that you asked for" in page.inner_text(".fix")
    assert page.eval_on_selector_all("#classes :is(th, td)", ARE_IN_VIEW)

    page.set_viewport_size({"width": 1280, "height": 800})
    page.add_style_tag(content="figcaption { white-space: nowrap; }")
    assert page.locator("#suspects figcaption").first.evaluate(FOLLOWS_THE_NAME, ARABIC)
    page.locator("#suspects img").first.press("Enter")
    expect(page.locator("dialog img")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.locator("#suspects img").first).to_be_focused()


def test_a_class_with_one_test_image_is_not_the_weakest(page, command, saved_run, tmp_path):
    photos = class_folders(tmp_path / "new", 5, ["green"], first=100)
    save(photos / "green/odd.png", picture("blue", 98))
    save(photos / "red/one.png", picture("blue", 99))
    command("evaluate", saved_run, photos, "-o", tmp_path / "r.html")
    page.goto((tmp_path / "r.html").as_uri())
    assert page.inner_text(".card b") == "green"


def test_a_doubted_tag_is_named_as_forgotten_or_wrong(page, tmp_path):
    X, y = blobs(300, 6, 3, spread=0.1)
    ticks = np.column_stack([y == 0, y == 1, y < 2]).astype(int)
    ticks[[0, 3, 6], 0] = 0
    ticks[[2, 5], 1] = 1
    run = firstsight.train((X, ticks), test_size=0, output=tmp_path, classifier="softmax")
    page.goto((tmp_path / "report.html").as_uri())
    assert len(run.record["suspects"]) == 5
    for how, tag, count in (("forgotten", "0", 3), ("wrong", "1", 2)):
        assert page.locator(f"#{how} li b").all_text_contents() == [tag] * count
        assert f"{tag} is probably {how}" in page.text_content(f"#{how}")
    assert not re.search("accura|looks like", page.text_content("main"), re.IGNORECASE)
    assert page.eval_on_selector_all("#tags :is(th, td)", ARE_IN_VIEW)


def test_a_detector_that_flags_everything_says_so_and_names_every_defect(page, backbone, tmp_path):
    def strip(seed, is_odd):
        image = Image.blend(picture("green", seed, (60, 152)), Image.new("RGB", (60, 152)), 0.7)
        if is_odd:
            ImageDraw.Draw(image).circle((30, 20 + 37 * seed % 110), 16, "red", "white", 3)
        return image

    names = [f"test/stain/{seed}.png" for seed in range(14)]
    good = [f"{'train' if seed < 20 else 'test'}/good/{seed}.png" for seed in range(25)]
    for seed, name in enumerate(good + names):
        save(tmp_path / "parts" / name, strip(seed, name.startswith("test")))
    run = firstsight.train(tmp_path / "parts", size=56, output=tmp_path / "run")
    page.goto((tmp_path / "run/report.html").as_uri())
    assert page.inner_text("h1") == "100.0% false alarms, on 5 good images"
    assert "About 5%" not in page.inner_text("#verdict")
    assert set(page.locator("#caught .path").all_text_contents()) == set(names)
    scores = [
        float(score) for score in re.findall(r"score (\d+\.\d+)", page.text_content("#caught"))
    ]
    assert scores == sorted(scores, reverse=True)
    box = page.locator("#caught img").first.bounding_box()
    assert box["height"] > 2.5 * box["width"] > 350
    assert f"{run.record['detection']['threshold']:.2f} (now)" in page.inner_text("#decisions")
