"""The labelling page, in a browser, against the real command."""

import csv
import json
import resource

import pytest
from playwright.sync_api import expect

from tests.helpers import picture, save, server

FLAGS = "--features", "pixels", "--size", "4"
KEYS = {"red": "1", "green": "2", "blue": "3"}
NASTY = "<img src=x onerror=alert(1)>"


@pytest.fixture
def page(page):
    page.set_viewport_size({"width": 1280, "height": 800})
    return page


def visit(page, client):
    while client.get("/status").json()["progress"]:
        page.wait_for_timeout(100)
    page.goto(str(client.base_url))
    return names_on(page)


def names_on(page, not_with=None):
    """The photos of the screenful, once it is drawn and no longer holds `not_with`."""
    if not_with:
        expect(page.get_by_alt_text(not_with, exact=True)).to_have_count(0)
    page.wait_for_selector("#photos[aria-busy=false] .tile")
    page.wait_for_function(
        "() => [...document.querySelectorAll('.tile img')].every((i) => i.complete)"
    )
    page.evaluate("() => new Promise((done) => requestAnimationFrame(() => setTimeout(done, 50)))")
    return page.eval_on_selector_all(".tile img", "(all) => all.map((image) => image.alt)")


def saved(folder):
    with (folder / "labels.csv").open(encoding="utf-8-sig") as file:
        return {row["image"]: row for row in csv.DictReader(file) if row["label"]}


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def expect_labelled(page, count):
    expect(page.locator("#labelled b")).to_have_text(str(count))


def test_from_a_pile_to_a_report_by_keys(pile, page, tmp_path):
    with server("label", pile, *FLAGS, cwd=tmp_path) as client:
        names = visit(page, client)
        page.get_by_label("Add classes").fill("red, green, blue")
        press(page, "Enter")
        expect(page.locator("#class-list li")).to_have_count(3)
        press(page, *(KEYS[name.partition("-")[0]] for name in names))

        names = names_on(page, not_with=names[0])
        assert len(saved(pile)) == 24  # guesses are on the screen, and not in the table
        press(page, " ", "Enter")
        expect(page.locator("#photos")).to_contain_text("Picked out")
        assert saved(pile).keys() & names == set(names[1:])
        assert saved(pile)[names[1]]["labelled_by"] == "person (confirmed a guess)"
        page.keyboard.type(names[0][:3] + "\n")

        blind = names_on(page, not_with=names[0])
        expect(page.locator("#hint")).to_contain_text("No guesses")
        assert "looks like" not in page.inner_html("#photos")
        press(page, *(KEYS[name.partition("-")[0]] for name in blind))
        expect_labelled(page, 24 + len(names) + len(blind))
        expect(page.locator("#accuracy")).to_contain_text("100% likely")
        assert {name for name, row in saved(pile).items() if row["split"] == "test"} == set(blind)
        assert all(name.startswith(row["label"]) for name, row in saved(pile).items())

        with page.expect_popup() as opened:
            page.get_by_role("button", name="Train").click()
        expect(opened.value.locator("h1")).to_contain_text("100.0%", timeout=90_000)
    assert json.loads((tmp_path / "run/run.json").read_text())["counts"]["test"] == len(blind)


def test_ranges_new_classes_skip_undo_large_view_and_more_like_this(pile, page):
    with server("label", pile, *FLAGS) as client:
        names = visit(page, client)
        press(page, "Shift+ArrowRight", "Shift+ArrowRight", "#")
        page.keyboard.type(NASTY + "\n")
        expect_labelled(page, 3)
        assert saved(pile).keys() == set(names[:3])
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
        assert {name[:3] for name in names_on(page)[:10]} == {names[1][:3]}


def test_reviewing_merging_and_browsing(photos, page):
    for seed in (98, 99):
        save(photos / f"red/wrong{seed}.png", picture(["green", "blue"][seed % 2], seed))
    with server("label", photos, *FLAGS) as client:
        while client.get("/status").json()["progress"]:
            page.wait_for_timeout(100)
        page.goto(f"{client.base_url}/#review")
        names_on(page)
        page.get_by_alt_text("red/wrong99.png").click()
        press(page, "1")
        expect(page.locator("#saved")).to_contain_text("Saved")
        press(page, "Enter")
        expect(page.locator(".empty")).to_contain_text("No label looks doubtful")
        assert [saved(photos)[f"red/wrong{n}.png"]["label"] for n in (98, 99)] == ["red", "blue"]

        page.get_by_label("Rename or merge green").click()
        page.keyboard.type("blue\n")
        expect(page.locator("#class-list li")).to_have_count(2)
        page.get_by_role("button", name="All photos").click()
        page.get_by_label("Class to show").select_option("blue")
        expect(page.locator(".tile")).to_have_count(17)


def test_a_file_that_cannot_be_read_is_named_among_all_photos(pile, page):
    (pile / "blue-0.png").write_bytes(b"not a picture")
    with server("label", pile, *FLAGS) as client:
        visit(page, client)
        page.get_by_role("button", name="All photos").click()
        expect(page.locator(".tile .missing")).to_have_text(["Cannot show blue-0.png"])
        expect(page.get_by_alt_text("blue-0.png")).to_be_hidden()


def test_a_kill_a_full_disk_and_an_outside_edit(pile, page):
    with server("label", pile, *FLAGS) as client:
        names = visit(page, client)
        page.keyboard.type("one\n")
        expect_labelled(page, 1)
    expect(page.locator("#alerts")).to_contain_text("not answering")
    assert saved(pile).keys() == {names[0]}

    with server("label", pile, *FLAGS, "--port", client.base_url.port) as client:
        expect(page.locator("#alerts")).to_be_empty()
        resource.prlimit(client.process.pid, resource.RLIMIT_FSIZE, (10, -1))
        press(page, "1")
        expect(page.locator("#alerts")).to_contain_text("Not saved. Cannot write")
        assert saved(pile).keys() == {names[0]}
        resource.prlimit(client.process.pid, resource.RLIMIT_FSIZE, (-1, -1))
        page.get_by_role("button", name="Try again").click()
        expect_labelled(page, 2)

        with (pile / "labels.csv").open("a") as file:
            file.write(f"{names[2]},theirs\n")
        expect(page.locator("#alerts")).to_contain_text("1 label changed")
        press(page, "1")
        expect(page.locator("#alerts")).to_contain_text("is now theirs")
        assert saved(pile)[names[2]]["label"] == "theirs"


def test_only_its_own_page_and_only_the_folders_images(pile):
    with server("label", pile, *FLAGS) as client:
        prefix = client.get("/status").json()["prefix"]
        assert client.get(f"{prefix}/photo/0").headers["content-type"] == "image/jpeg"
        for path in (f"{prefix}/photo/120", f"{prefix}/photo/-1", "/0123/photo/0", "/labels.csv"):
            assert client.get(path).status_code == 404
        change = {"labels": [{"id": 0, "label": "x", "was": "", "how": "chosen"}]}
        for header, value in (
            ("host", "other.example"),
            ("origin", "http://other.example"),
            ("sec-fetch-site", "cross-site"),
        ):
            response = client.post(f"{prefix}/labels", json=change, headers={header: value})
            assert response.status_code == 403
        assert not (pile / "labels.csv").exists()
        assert client.post(f"{prefix}/labels", json=change).json()["saved"] == 1
