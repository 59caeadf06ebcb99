"""The label table, open in LibreOffice while the page changes it. `make test` does not run it."""

import os
import subprocess
from pathlib import Path

from playwright.sync_api import expect

from tests.helpers import picture, save, server
from tests.labelling.helpers import come_back_to, expect_labelled, press, saved, visit

PYTHON_WITH_UNO = os.environ.get("PYTHON_WITH_UNO", "/usr/bin/python3")


def test_saves_from_an_open_sheet_are_merged(page, tmp_path):
    photos = tmp_path / "photos"
    for number in range(6):
        save(photos / f"{number}.png", picture("red", number))
    (table := photos / "labels.csv").write_text("image,label\n0.png,cat\n1.png,dog\n2.png,dog\n")
    with server("label", photos, "--features", "pixels", "--size", "4") as client:
        visit(page, f"{client.base_url}/#all")
        page.get_by_alt_text("3.png").click()
        page.keyboard.type("bird\n")
        expect_labelled(page, 4)

        command = [
            PYTHON_WITH_UNO,
            Path(__file__).with_name("calc.py"),
            table,
            tmp_path / "profile",
        ]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, text=True, **pipes) as calc:
            assert calc.stdout.readline() == "open\n"
            assert (photos / ".~lock.labels.csv#").exists()
            page.get_by_alt_text("4.png").click()
            press(page, "2")
            page.get_by_label("Rename or merge cat").click()
            page.keyboard.type("kätzchen\n")
            expect(page.locator("#saved")).to_contain_text("Renamed")

            for typed, name, label in (("B3 cat", "1.png", "kätzchen"), ("B4 fox", "2.png", "fox")):
                print(typed, file=calc.stdin, flush=True)
                assert calc.stdout.readline() == "saved\n"
                client.get("/status")
                assert saved(photos)[name] == label
            come_back_to(page)
            page.get_by_role("button", name="Undo that").click()
            expect(page.locator("#saved")).to_contain_text("Undone")
    assert list(saved(photos).values()) == ["kätzchen", "kätzchen", "dog", "bird", "dog"]
