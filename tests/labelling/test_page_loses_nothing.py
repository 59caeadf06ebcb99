"""The labelling page through outages, restarts, other tabs and spreadsheets."""

import errno

import pytest
from playwright.sync_api import expect

from tests.helpers import save
from tests.labelling.helpers import (
    colour_of,
    come_back_to,
    expect_labelled,
    names_on,
    press,
    saved,
    visit,
)


@pytest.fixture
def begun(few):
    """Enough labels for guesses."""
    lines = (f"{colour}-0.png,{colour}" for colour in ("red", "green", "blue"))
    (few / "labels.csv").write_text("\n".join(["image,label", *lines]))
    return few


def test_corrections_wait_in_order_through_an_outage_and_enter_keeps_them(begun, page, served):
    with served(begun) as address:
        names = visit(page, address)
    page.keyboard.type("one\ntwo\n")
    page.get_by_alt_text(names[0]).click()
    page.keyboard.type("three\n")
    press(page, "Enter")
    expect(page.locator("#alerts")).to_contain_text("Waiting, in order: 7 changes")

    save(begun / "a-new-photo.png")  # so that every photo's number changes
    with served(begun):
        come_back_to(page)
        expect_labelled(page, 9)
    assert [saved(begun)[name] for name in names] == ["three", "two", *map(colour_of, names[2:])]


def test_a_full_disk_and_a_refused_name(begun, page, served, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left")

    with served(begun) as address:
        names = visit(page, address)
        with monkeypatch.context() as patch:
            patch.setattr("firstsight.utils.files._flush", fail)
            press(page, "3", "3")
            expect(page.locator("#alerts")).to_contain_text("Not saved. Cannot write")
            assert len(saved(begun)) == 3
        page.get_by_role("button", name="Try again").click()
        expect_labelled(page, 5)
        expect(page.locator("#alerts")).to_be_empty()

        press(page, "#")
        page.get_by_label("Class", exact=True).fill("x" * 300)
        press(page, "Enter")
        expect(page.locator("#alerts")).to_contain_text("needs a name")
        press(page, "Enter")
        expect_labelled(page, 8)
        assert names[2] not in saved(begun)


def test_an_old_copy_is_merged_and_undo_outlasts_a_restart(begun, page, served):
    table = begun / "labels.csv"
    old = table.read_text()
    with served(begun) as address:
        names = visit(page, address)
        press(page, "1", "1")
        expect_labelled(page, 5)
    table.write_text(old.replace("blue-0.png,blue", "blue-0.png,navy"))

    with served(begun):
        page.reload()
        expect(page.locator("#alerts")).to_contain_text("put back the 2 labels")
        assert (len(saved(begun)), saved(begun)["blue-0.png"]) == (5, "navy")
        page.get_by_role("button", name="OK").click()
        names_on(page)
        press(page, "Control+z")
        expect_labelled(page, 4)
        assert saved(begun).keys() & names == {names[0]}
        come_back_to(page)
        expect(page.locator("#alerts")).to_be_empty()


def test_undo_takes_back_the_last_save_and_asks_about_another_tabs_change(
    begun, page, served, open_bench
):
    table, alerts = begun / "labels.csv", page.locator("#alerts")
    with served(begun) as address:
        visit(page, address)
        for name in ("blue", "green"):
            table.write_text(table.read_text().replace(f"{name}-0.png,{name}", f"{name}-0.png,red"))
            come_back_to(page)
            expect(alerts).to_contain_text("1 label changed")
        page.get_by_role("button", name="Undo that").click()
        expect(page.locator("#saved")).to_contain_text("Undone: the save")
        assert saved(begun) == {"red-0.png": "red", "blue-0.png": "red", "green-0.png": "green"}

        open_bench(begun).ledger.rename("red", "rose")
        press(page, "Control+z")
        expect(alerts).to_contain_text("renaming “red” to “rose”")
        assert saved(begun)["red-0.png"] == "rose"
        page.get_by_role("button", name="Undo it").click()
        expect(page.locator("#saved")).to_have_text("Undone: renaming “red” to “rose”")
        assert saved(begun)["red-0.png"] == "red"


def test_a_rename_elsewhere_holds_and_a_removal_asks_first(begun, page, served, open_bench):
    with served(begun) as address:
        visit(page, address)
        press(page, "ArrowRight")  # a screenful that has been touched is not renewed
        open_bench(begun).ledger.rename("red", "rose")
        press(page, "Enter")
        expect_labelled(page, 9)
        assert set(saved(begun).values()) == {"rose", "green", "blue"}

        for answer in ("Cancel", "Remove the labels"):
            page.get_by_label("Rename or merge rose").click()
            page.get_by_role("button", name="Remove", exact=True).click()
            expect(page.locator("#removal")).to_contain_text("3 photos")
            assert len(saved(begun)) == 9
            page.get_by_role("button", name=answer).click()
        expect(page.locator("#saved")).to_contain_text("Removed")
        expect_labelled(page, 6)
