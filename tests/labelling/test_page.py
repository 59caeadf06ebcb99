"""The labelling page, in a browser."""

import json
import re

import httpx
import numpy as np
from PIL import Image
from playwright.sync_api import expect

import firstsight
from tests.helpers import picture, save
from tests.labelling.helpers import (
    colour_of,
    expect_labelled,
    names_on,
    press,
    rows,
    saved,
    visit,
)

KEYS = {"red": "1", "green": "2", "blue": "3"}
NASTY = "<img src=x onerror=alert(1)>"


def test_from_a_pile_to_a_report_by_keys(pile, page, tmp_path, served, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with served(pile) as address:
        names = visit(page, address)
        page.get_by_label("Add classes").fill("red, green, blue")
        press(page, "Enter")
        expect(page.locator("#class-list li")).to_have_count(3)
        press(page, *(KEYS[colour_of(name)] for name in names))

        names = names_on(page, not_with=names[0])
        assert len(saved(pile)) == 24  # guesses are on the screen, and not in the table
        press(page, " ", "Enter")
        expect(page.locator("#photos")).to_contain_text("Picked out")
        assert saved(pile).keys() & names == set(names[1:])
        assert rows(pile)[names[1]]["labelled_by"] == "person (confirmed a guess)"
        page.keyboard.type(names[0][:3] + "\n")

        blind = names_on(page, not_with=names[0])
        expect(page.locator("#hint")).to_contain_text("No guesses")
        assert "looks like" not in page.inner_html("#photos")
        press(page, *(KEYS[colour_of(name)] for name in blind))
        expect_labelled(page, 24 + len(names) + len(blind))
        expect(page.locator("#accuracy")).to_contain_text("100% likely")
        assert {name for name, row in rows(pile).items() if row["split"] == "test"} == set(blind)
        assert all(name.startswith(label) for name, label in saved(pile).items())

        with page.expect_popup() as opened:
            page.get_by_role("button", name="Train").click()
        expect(opened.value.locator("h1")).to_contain_text("100.0%", timeout=90_000)
    assert json.loads((tmp_path / "run/run.json").read_text())["counts"]["test"] == len(blind)

    with served(pile) as address:
        visit(page, address)
        expect(page.get_by_role("link", name="Open the report")).to_be_visible()
        assert "100.0%" in httpx.get(f"{address}report", trust_env=False).text


def test_ranges_new_classes_skip_undo_large_view_and_more_like_this(few, page, served):
    with served(few) as address:
        names = visit(page, address)
        press(page, "Shift+ArrowRight", "Shift+ArrowRight", "#")
        page.keyboard.type(NASTY + "\n")
        expect_labelled(page, 3)
        assert saved(few).keys() == set(names[:3])
        expect(page.locator("#class-list")).to_contain_text(NASTY)
        press(page, "Backspace")
        expect(page.locator("#left-out")).to_contain_text("1 skipped")
        press(page, "Control+z", "Control+z")
        expect_labelled(page, 0)
        expect(page.locator("#left-out")).to_be_empty()
        press(page, ".", "ArrowRight")
        expect(page.locator("#viewer")).to_contain_text(names[1])
        press(page, "Escape", "=")
        expect(page.locator("#hint")).to_contain_text(f"Like {names[1]}")
        assert {name[:3] for name in names_on(page)[:3]} == {names[1][:3]}


def test_reviewing_merging_browsing_and_searching(photos, page, served):
    for seed in (98, 99):
        save(photos / f"red/wrong{seed}.png", picture(["green", "blue"][seed % 2], seed))
    (photos / "broken.png").write_bytes(b"not a picture")
    with served(photos) as address:
        visit(page, f"{address}#review")
        expect(page.get_by_role("button", name="Measure on more")).to_be_hidden()
        page.get_by_alt_text("red/wrong99.png").click()
        press(page, "1")
        expect(page.locator("#saved")).to_contain_text("Saved")
        press(page, "Enter")
        expect(page.locator(".empty")).to_contain_text("Checked 26 of 26 labels. None")
        assert [saved(photos)[f"red/wrong{n}.png"] for n in (98, 99)] == ["red", "blue"]

        page.get_by_label("Rename or merge green").click()
        page.keyboard.type("blue\n")
        expect(page.locator("#class-list li")).to_have_count(2)
        page.get_by_role("button", name="All photos").click()
        expect(page.locator(".tile .missing")).to_have_text(["Cannot show broken.png"])
        page.get_by_label("Class to show").select_option("blue")
        expect(page.locator(".tile")).to_have_count(17)
        page.reload()
        assert (len(names_on(page)), page.input_value("#filter")) == (17, "blue")

        page.get_by_label("Search").fill("wrong98")
        press(page, "Enter")
        expect(page.locator(".tile")).to_have_text(["✓ red"])
        page.reload()
        assert names_on(page) == ["red/wrong98.png"]


def test_a_model_starts_it_off_with_its_least_sure_photos_and_counts(pile, page, served, saved_run):
    save(pile / "mixed.png", Image.blend(picture("red", 70), picture("blue", 70), 0.5))
    model, paths = firstsight.load(saved_run), sorted(pile.glob("*.png"))
    sureness = dict(zip([p.name for p in paths], model.predict_proba(paths).max(1), strict=True))
    with served(pile, model=saved_run) as address:
        names = visit(page, address)
        expect(page.locator("#class-list .assign span")).to_have_text(["blue", "green", "red"])
        assert names[0] == min(names, key=sureness.get) == "mixed.png"
        assert max(map(sureness.get, names)) < np.median(list(sureness.values()))

        page.get_by_role("button", name="Measure on more").click()
        blind = names_on(page, not_with=names[0])
        press(page, *(str(1 + model.classes.index(colour_of(name))) for name in blind))
        expect(page.locator(".share")).to_have_count(3)
        for text in page.locator(".share").all_inner_texts():
            _, low, high = map(float, re.findall(r"([\d.]+)%", text))
            assert 20 < low < 33.3 < high < 46


def test_a_pile_is_tagged_one_tag_at_a_time(pile, page, served):
    def ticked():
        return page.eval_on_selector_all(
            "[aria-selected=true] img", "(all) => all.map((i) => i.alt)"
        )

    with served(pile) as address:
        visit(page, address)
        page.get_by_text("Several tags").click()
        expect(page.locator(".empty")).to_contain_text("first tag")
        page.get_by_label("Add tags").fill("warm, cold")
        press(page, "Enter")
        first = names_on(page)
        for name in first:
            press(page, *[" "] * (colour_of(name) == "red"), "ArrowRight")
        press(page, "2")
        expect(page.locator("#alerts")).to_contain_text("not saved yet")
        press(page, "Enter")

        second = names_on(page, not_with=first[0])
        assert set(ticked()) == {name for name in second if colour_of(name) == "red"} != set()
        for key in ("End", "Home", "Backspace"):  # Enter answers only once all have been in view
            press(page, key)
            names_on(page)
        expect(page.locator("#photos")).to_contain_text("skipped")
        press(page, "Enter")
        expect_labelled(page, len(first + second) - 1)
        assert {name: (row["warm"], row["cold"]) for name, row in rows(pile).items()} == {
            name: (str(int(colour_of(name) == "red")), "") for name in first + second[1:]
        }
        expect(page.get_by_text("Several tags")).to_be_hidden()
        page.wait_for_selector("#photos[aria-busy=false]")
        press(page, "2")
        expect(page.locator("#hint")).to_contain_text("cold")

    with served(pile) as address:
        page.reload()
        expect(page.locator("#hint")).to_contain_text("cold")
        page.get_by_role("button", name="All photos").click()
        page.get_by_alt_text("blue-0.png").click()
        press(page, "2")
        expect_labelled(page, 1)
        assert [name for name, row in rows(pile).items() if row["cold"]] == ["blue-0.png"]


def test_only_its_own_page_and_only_the_folders_images(few, served):
    with served(few) as address, httpx.Client(base_url=address, trust_env=False) as client:
        showing, changing = client.get("/status").json()["prefixes"].values()
        assert client.get(f"{showing}/photo/0").headers["content-type"] == "image/jpeg"
        for path in (f"{showing}/photo/9", f"{showing}/photo/-1", "/0123/photo/0", "/labels.csv"):
            assert client.get(path).status_code == 404
        label = {"name": "red-0.png", "label": "x", "was": "", "how": "chosen"}
        change = {"labels": [label], "is_new": True}
        for header, value in (
            ("host", "other.example"),
            ("origin", "http://other.example"),
            ("sec-fetch-site", "cross-site"),
        ):
            response = client.post(f"{changing}/labels", json=change, headers={header: value})
            assert response.status_code == 403
        assert not (few / "labels.csv").exists()
        assert client.post(f"{changing}/labels", json=change).json()["saved"] == 1
