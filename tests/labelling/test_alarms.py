"""Reviewing a detector's alarms."""

import pytest
from playwright.sync_api import expect

import firstsight
from firstsight.labelling.real_run import train_arguments
from firstsight.labelling.review import doubts
from tests.helpers import save
from tests.labelling.helpers import names_on, press, rows, saved, visit
from tests.test_defects import part

FLAWS = {"a.png": (20, 20), "b.png": (56, 30), "c.png": (90, 40)}


@pytest.fixture(scope="module")
def detector(tmp_path_factory, backbone):
    root = tmp_path_factory.mktemp("line")
    for seed in range(24):
        save(root / f"parts/good/{seed}.png", part(seed))
    firstsight.train(root / "parts", normal="good", size=56, test_size=0, output=root / "detector")
    return root / "detector"


def shift_in(folder, good, flawed):
    for seed in range(4):
        save(folder / good / f"{seed}.png", part(100 + seed))
    for seed, (name, flaw) in enumerate(FLAWS.items()):
        save(folder / flawed / name, part(200 + seed, flaw))
    return folder


def test_the_worst_alarms_come_first_with_their_maps(detector, page, served, tmp_path, open_bench):
    shift = shift_in(tmp_path / "shift", "camera-1", "camera-2")
    answers = firstsight.load(detector).predict_details(shift)
    answers.sort(key=lambda row: -row["score"])
    alarms = [r["path"].removeprefix(f"{shift}/") for r in answers if r["label"] == "defect"]
    assert {f"camera-2/{name}" for name in FLAWS} <= set(alarms)
    with served(shift, model=detector) as address:
        assert visit(page, address) == alarms
        expect(page.locator("#alarm-count")).to_have_text(f"{len(alarms)} in 7 photos")
        widths = page.eval_on_selector_all(".tile .map", "(all) => all.map((m) => m.naturalWidth)")
        assert widths == [320] * len(alarms)
        press(page, "1", "Enter")
        assert len(names_on(page, not_with=alarms[0])) == 7 - len(alarms)
        expect(page.locator("#hint")).to_contain_text("No alarm is left")
        expect(page.locator("#alarms-reviewed")).to_contain_text("1 found to be false")

        page.get_by_label("Rename or merge good").click()
        page.keyboard.type("fine\n")
        expect(page.locator("#alerts")).to_contain_text("cannot be renamed")
    assert saved(shift) == {alarms[0]: "good"} | dict.fromkeys(alarms[1:], "defect")
    assert {row["split"] for row in rows(shift).values()} == {""}
    command = ["train", f"--from={detector}", f"--add={shift / 'labels.csv'}"]
    assert train_arguments(open_bench(shift, model=detector)) == command


def test_sorted_folders_are_labels_that_the_review_checks(detector, tmp_path, open_bench):
    shift = shift_in(tmp_path / "shift", "good", "spot")
    (shift / "spot/a.png").rename(shift / "good/a.png")
    found = doubts(bench := open_bench(shift, model=detector))
    names = {bench.pile.names[suspect.row]: suspect.guess for suspect in found.suspects}
    assert (names["good/a.png"], found.checked) == ("defect", 7)
    assert not any(name.startswith("spot") for name in names)
