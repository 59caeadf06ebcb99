"""The labelling page gives no false all-clear, and says what it is waiting for."""

import json
import shutil

from playwright.sync_api import expect

from firstsight.labelling.table.ledger import Change
from tests.helpers import COLOURS, picture, save
from tests.labelling.helpers import colour_of, come_back_to, names_on, press, visit

# WCAG's ratio, between each element's text and its background.
CONTRASTS = """(all) => all.map((one) => {
    const pen = new OffscreenCanvas(1, 1).getContext("2d"), style = getComputedStyle(one);
    const [a, b] = [style.color, style.backgroundColor].map((colour) => {
        pen.fillStyle = colour;
        pen.fillRect(0, 0, 1, 1);
        const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((v) => (v / 255) ** 2.2);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    });
    return Math.max(a / b, b / a);
})"""


def test_the_review_compares_todays_labels_with_a_run_that_saw_them(
    page, served, saved_run, tmp_path
):
    photos = shutil.copytree(saved_run.with_name("photos"), tmp_path / "planted")
    images = json.loads((saved_run / "run.json").read_text())["images"]
    planted = set()
    for split in ("train", "test"):
        path = next(one["path"] for one in images if (one["split"], one["label"]) == (split, "red"))
        planted.add(name := path.replace("red/", "blue/"))
        (photos / path).rename(photos / name)
    tested = sum(one["split"] == "test" for one in images)
    with served(photos, model=saved_run) as address:
        assert set(visit(page, f"{address}#review")) == planted
        expect(page.locator("#hint")).to_contain_text(f"Checked {120 - tested} of 120 labels")
        expect(page.locator("#hint")).to_contain_text(f"{tested} test photos")


def test_shares_come_after_20_random_photos_and_advice_after_100_labels(
    pile, page, served, open_bench
):
    (bench := open_bench(pile)).ledger.add_classes([*COLOURS, *"abcdefg"])
    for seed in range(40, 50):
        save(pile / f"red-{seed}.png", picture("red", seed))
    with served(pile) as address:
        names = visit(page, f"{address}#blind")
        expect(page.get_by_role("button", name="Next")).to_be_disabled()
        for scheme in ("dark", "light"):
            page.emulate_media(color_scheme=scheme)
            assert min(page.eval_on_selector_all(".swatch", CONTRASTS)) > 6
        press(page, *(str(1 + list(COLOURS).index(colour_of(name))) for name in names))
        expect(page.locator("#shares")).to_contain_text("from 20 random photos.")
        expect(page.locator("#measured")).to_contain_text("20 test photos can measure it")
        expect(page.locator("#advice")).to_contain_text("after 80 more labels")

        names_on(page, not_with=names[0])
        bench = open_bench(pile)
        rows = bench.suggestions(80).tolist()
        bench.ledger.apply([Change(row, colour_of(bench.pile.names[row]), "") for row in rows])
        come_back_to(page)
        expect(page.locator("#labelled b")).to_have_text("100")
        expect(page.locator("#advice")).to_contain_text("You can stop")
