import csv

from playwright.sync_api import expect

from firstsight.data.dataset import Layout
from firstsight.labelling.table.ledger import Change
from tests.helpers import read

DESKTOP = {"width": 1280, "height": 800}
# Two frames later, the page knows which pictures have been on the screen.
IS_DRAWN = """async () => {
    await Promise.allSettled([...document.querySelectorAll(".tile img")].map((i) => i.decode()));
    for (const _ of [1, 2]) await new Promise((go) => requestAnimationFrame(() => setTimeout(go)));
}"""


def colour_of(name):
    return name.partition("-")[0]


def give(bench, name, label, was="", **options):
    return bench.ledger.apply([Change(bench.pile.row_of[name], label, was, **options)])


def as_train_reads(data):
    found = read(data, Layout())
    return dict(zip(found.names, found.labels.values, strict=True))


def rows(folder):
    with (folder / "labels.csv").open(encoding="utf-8-sig") as file:
        return {row["image"]: row for row in csv.DictReader(file)}


def saved(folder):
    return {name: row["label"] for name, row in rows(folder).items() if row["label"]}


def visit(page, address):
    page.set_viewport_size(DESKTOP)
    page.goto(address)
    return names_on(page)


def names_on(page, not_with=None):
    """The photos of the screenful, once it is drawn and no longer holds `not_with`."""
    if not_with:
        page.get_by_alt_text(not_with, exact=True).wait_for(state="detached")
    page.wait_for_selector("#photos[aria-busy=false] .tile")
    page.evaluate(IS_DRAWN)
    return page.eval_on_selector_all(
        ".tile img:not(.map)", "(all) => all.map((image) => image.alt)"
    )


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def come_back_to(page):
    """It then asks the server for news at once."""
    page.evaluate("dispatchEvent(new Event('focus'))")


def expect_labelled(page, count):
    expect(page.locator("#labelled b")).to_have_text(str(count))
