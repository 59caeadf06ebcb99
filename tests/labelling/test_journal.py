"""Saves by other programs, and undoing."""

import csv

import pytest

from firstsight.data.dataset import Layout
from firstsight.data.labels import BLIND
from tests.helpers import read
from tests.labelling.helpers import give, rows, saved


class Spreadsheet:
    """It reads the table once, and saves all that it holds."""

    def __init__(self, folder):
        self.path, self.rows = folder / "labels.csv", rows(folder)

    def save(self, **labels):
        for name, label in labels.items():
            name = f"{name.replace('_', '-')}.png"
            self.rows.setdefault(name, {"image": name})["label"] = label
        with self.path.open("w", newline="") as file:
            writer = csv.DictWriter(file, ["image", "label", "split", "labelled_by", "image_hash"])
            writer.writeheader()
            writer.writerows(sorted(self.rows.values(), key=lambda row: row["image"]))


@pytest.fixture
def bench(few, open_bench):
    bench = open_bench(few)
    for name in ("red-0.png", "red-1.png", "red-2.png"):
        give(bench, name, "red")
    return bench


def short(folder):
    return " ".join(f"{name[0]}{name[-5]}={label}" for name, label in sorted(saved(folder).items()))


@pytest.mark.parametrize("is_stopped", [False, True])
def test_an_old_copy_is_merged_each_time_that_it_is_saved(few, bench, open_bench, is_stopped):
    def refresh():
        (open_bench(few) if is_stopped else bench).ledger.refresh()

    sheet = Spreadsheet(few)
    give(bench, "blue-0.png", "blue", source=BLIND)
    give(bench, "red-1.png", "rose", was="red")
    sheet.save(red_0="pink", green_0="green")
    refresh()
    assert short(few) == "b0=blue g0=green r0=pink r1=rose r2=red"
    assert rows(few)["blue-0.png"]["split"] == "test"

    give(bench, "red-0.png", "ruby", was="pink")
    sheet.save(red_2="")
    refresh()
    assert short(few) == "b0=blue g0=green r0=ruby r1=rose"


def test_a_fresh_copy_may_take_back_anything(few, bench):
    give(bench, "red-1.png", "rose", was="red")
    sheet = Spreadsheet(few)
    for labels, expected in [
        ({"red_1": "red"}, "r0=red r1=red r2=red"),
        ({"red_0": "pink"}, "r0=pink r1=red r2=red"),
        ({"red_0": "red"}, "r0=red r1=red r2=red"),
        ({"red_1": "", "red_2": ""}, "r0=red"),
    ]:
        sheet.save(**labels)
        bench.ledger.refresh()
        assert short(few) == expected


def test_either_side_of_a_merge_can_be_undone(few, bench, open_bench):
    sheet = Spreadsheet(few)
    give(bench, "blue-0.png", "blue")
    give(bench, "red-0.png", "rose", was="red")
    sheet.save(red_0="pink")
    bench.ledger.refresh()
    assert short(few) == "b0=blue r0=pink r1=red r2=red"
    edit = (ledger := open_bench(few).ledger).journal.outside_edit()
    assert (edit["changed"], edit["restored"]) == (1, 1)
    ledger.undo(edit["undo"])
    assert short(few) == "b0=blue r0=rose r1=red r2=red"
    ledger.undo(edit["undo_merge"])
    assert short(few) == "r0=rose r1=red r2=red"


def test_a_save_that_is_caught_half_done_loses_nothing(few, bench):
    sheet = Spreadsheet(few)
    give(bench, "blue-0.png", "blue")
    sheet.path.write_text("")
    bench.ledger.refresh()
    sheet.save(red_0="pink")
    bench.ledger.refresh()
    assert short(few) == "b0=blue r0=pink r1=red r2=red"


def test_a_deleted_table_stays_deleted_until_that_is_undone(few, bench):
    (few / "labels.csv").unlink()
    bench.ledger.refresh()
    assert (bench.ledger.classes, (few / "labels.csv").exists()) == ([], False)
    bench.ledger.undo(bench.ledger.journal.outside_edit()["undo"])
    assert short(few) == "r0=red r1=red r2=red"


def test_the_journal_follows_a_renamed_photo_and_survives_a_cut_line(few, bench, open_bench):
    sheet = Spreadsheet(few)
    give(bench, "blue-0.png", "blue")
    (few / "blue-0.png").rename(few / "blue-9.png")
    (few / "green-0.png").rename(few / "blue-0.png")
    with (few / ".labels.csv.journal").open("a") as file:
        file.write('{"kind":"ed')
    sheet.save()
    open_bench(few).ledger.refresh()
    assert short(few) == "b9=blue r0=red r1=red r2=red"
    assert open_bench(few).ledger.journal.outside_edit()["restored"] == 1


def test_empty_classes_last_and_their_renaming_is_undone_first(few, bench, open_bench):
    bench.ledger.add_classes(["teal", "blue"])
    bench.ledger.rename("teal", "cyan")
    ledger = open_bench(few).ledger
    assert ledger.classes == ["red", "cyan", "blue"]
    ledger.undo(ledger.journal.standing_edits()[-1].id)
    assert (ledger.classes, ledger.sizes()) == (["red", "teal", "blue"], {"red": 3})


def test_a_class_that_was_renamed_or_removed_elsewhere_stays_so(few, bench, open_bench):
    bench.ledger.add_classes(["blue"])
    other = open_bench(few).ledger
    other.rename("red", "rose")
    other.rename("blue", "")
    assert not give(bench, "green-0.png", "red", is_new=False).conflicts
    assert give(bench, "green-1.png", "blue", is_new=False).conflicts
    assert (bench.ledger.classes, bench.ledger.sizes()) == (["rose"], {"rose": 4})


def test_train_reads_what_an_old_copy_lost_with_the_page_closed(few, bench):
    sheet = Spreadsheet(few)
    give(bench, "blue-0.png", "blue", source=BLIND)
    bench.ledger.rename("red", "rose")
    sheet.save(green_0="green")
    before = (few / "labels.csv").read_bytes()
    for data in (few, few / "labels.csv"):
        found = read(data)
        assert list(found.labels.values) == ["blue", "green", "rose", "rose", "rose"]
        assert list(found.labels.splits) == ["test", "", "", "", ""]
    assert (few / "labels.csv").read_bytes() == before


@pytest.mark.parametrize("name", ["glass; clear", "N/A", "a|b"])
def test_train_reads_a_name_as_the_page_shows_it(photos, open_bench, name):
    open_bench(photos).ledger.rename("red", name)
    assert set(read(photos).labels.values) == {"blue", "green", name}


def test_an_old_name_that_is_typed_in_an_old_copy_means_the_renamed_class(few, bench):
    sheet = Spreadsheet(few)
    bench.ledger.rename("red", "rose")
    for typed in ({"green_0": "red"}, {"green_1": "Red"}):
        sheet.save(**typed)
        assert set(read(few / "labels.csv").labels.values) == {"rose"}  # as `train` reads it
        bench.ledger.refresh()
        assert bench.ledger.classes == ["rose"]
        assert bench.ledger.journal.outside_edit()["changed"] == 1
    assert short(few) == "g0=rose g1=rose r0=rose r1=rose r2=rose"
    bench.ledger.undo(bench.ledger.journal.outside_edit()["undo"])
    assert short(few) == "g0=rose r0=rose r1=rose r2=rose"

    Spreadsheet(few).save(blue_0="red")  # this copy has seen the new name
    bench.ledger.refresh()
    assert bench.ledger.classes == ["rose", "red"]


def test_a_tick_in_an_old_copy_goes_to_the_renamed_tag(few, open_bench):
    (table := few / "labels.csv").write_text("image,warm,cold\nred-0.png,1,0\nred-1.png,0,0\n")
    give(bench := open_bench(few, target="tags"), "blue-0.png", "1", tag="cold")
    old = table.read_text()
    bench.ledger.rename("warm", "hot")
    table.write_text(old.replace("red-1.png,0", "red-1.png,1"))
    assert "warm" not in ";".join(read(table, Layout(target="tags")).labels.values)
    bench.ledger.refresh()
    assert bench.ledger.classes == ["hot", "cold"]
    assert [row["hot"] for row in rows(few).values()] == ["1", "1", ""]
    assert "warm" not in table.read_text()
