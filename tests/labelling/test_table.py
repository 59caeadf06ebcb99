import csv
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from firstsight import FirstsightError
from firstsight.data.dataset import Layout
from firstsight.data.labels import BLIND
from firstsight.labelling.table.ledger import Change
from tests.helpers import picture, read, save
from tests.labelling.helpers import as_train_reads, give, rows, saved


@pytest.mark.parametrize("label", ["=1+1", "007", 'a, "b"; c', "NA", "猫", "'=x", "-1"])
def test_any_label_comes_back_as_it_was_typed(few, open_bench, label):
    give(open_bench(few), "red-1.png", label)
    assert open_bench(few).ledger.classes == [label]
    assert as_train_reads(few) == as_train_reads(few / "labels.csv") == {"red-1.png": label}
    assert ",=" not in (few / "labels.csv").read_text()


def test_class_folders_are_written_out_and_can_be_corrected(photos, open_bench):
    save(photos / "unsorted/new.png")
    before = {path: path.read_bytes() for path in photos.rglob("*.png")}
    give(bench := open_bench(photos), "red/red0.png", "Blue", was="red")
    assert bench.ledger.classes == ["blue", "green", "red"]
    labels = as_train_reads(photos)
    assert (len(labels), labels["red/red0.png"], labels["red/red1.png"]) == (24, "blue", "red")
    with (photos / "labels.csv").open() as file:
        sources = [row["labelled_by"] for row in csv.DictReader(file)]
    assert sorted(sources) == ["folder"] * 23 + ["person"]
    assert {path: path.read_bytes() for path in photos.rglob("*.png")} == before


def test_a_table_from_elsewhere_keeps_its_columns(few, open_bench, tmp_path):
    original = "My photos\nFile;Depth;Class\nred-1;-3.5;red\nblue-1;2;blue\ngone.png;1;red\n"
    (table := tmp_path / "mine.csv").write_text(original)
    (tmp_path / "mine.csv.bak").write_text("older")
    give(open_bench(few, table), "green-1.png", "green", source=BLIND)
    with table.open() as file:
        assert next(file) == "My photos\n"
        cells = [
            (r["File"], r["Depth"], r["Class"], r["split"])
            for r in csv.DictReader(file, delimiter=";")
        ]
    assert cells == [
        ("red-1", "-3.5", "red", ""),
        ("blue-1", "2", "blue", ""),
        ("gone.png", "1", "red", ""),
        ("few/green-1.png", "", "green", "test"),
    ]
    assert as_train_reads(table)["few/green-1.png"] == "green"
    assert [(tmp_path / f"mine.csv{n}.bak").read_text() for n in ("", ".2")] == ["older", original]


def test_a_table_in_another_folder_finds_its_photos(few, open_bench, tmp_path):
    give(open_bench(few, table := tmp_path / "notes/labels.tsv"), "red-1.png", "red")
    assert read(table, Layout()).items[0].samefile(few / "red-1.png")
    assert open_bench(few, table).ledger.sizes() == {"red": 1}


def test_photos_that_are_renamed_or_swapped_keep_their_labels(few, open_bench):
    bench = open_bench(few)
    for name in ("red-1.png", "blue-1.png"):
        give(bench, name, name[:-6])
    (few / "red-1.png").rename(few / "moved.png")
    (few / "blue-1.png").rename(few / "red-1.png")
    expected = {"moved.png": "red", "red-1.png": "blue"}
    entries = open_bench(few).ledger.table.entries
    assert {name: entry.label for name, entry in entries.items()} == as_train_reads(few) == expected


def test_a_second_labeller_overwrites_nothing(few, open_bench):
    one, other = open_bench(few), open_bench(few)
    first = give(one, "red-1.png", "red")
    assert give(other, "red-1.png", "blue").conflicts == [other.pile.row_of["red-1.png"]]
    give(other, "blue-1.png", "blue")
    assert as_train_reads(few) == {"red-1.png": "red", "blue-1.png": "blue"}
    give(other, "red-1.png", "pink", was="red")
    assert one.ledger.undo(first.undo).conflicts
    assert as_train_reads(few)["red-1.png"] == "pink"


def test_two_labellers_with_no_cache_to_share_lose_nothing(pile, open_bench, monkeypatch):
    benches = open_bench(pile), open_bench(pile)
    monkeypatch.setenv("FIRSTSIGHT_CACHE", str(pile / "red-1.png/unwritable"))

    def label(bench, colour):
        for seed in range(15):
            give(bench, f"{colour}-{seed}.png", colour)

    with ThreadPoolExecutor() as threads:
        list(threads.map(label, benches, ["red", "blue"]))
    assert len(saved(pile)) == 30
    with benches[0].ledger.table.locked():
        assert (pile / ".labels.csv.lock").exists()
    assert open_bench(pile).ledger.journal.outside_edit() is None


@pytest.mark.skipif(os.name == "nt", reason="Windows has no modes")
def test_a_link_and_the_mode_are_kept(few, open_bench, tmp_path):
    (real := tmp_path / "real.csv").write_text("image,label\nred-1.png,red\n")
    real.chmod(0o640)
    (few / "labels.csv").symlink_to(real)
    give(open_bench(few), "blue-1.png", "blue")
    assert (few / "labels.csv").is_symlink()
    assert "blue-1.png" in real.read_text()
    for path in (real, tmp_path / ".real.csv.journal", few / "labels.csv.bak"):
        assert path.stat().st_mode & 0o777 == 0o640


def test_rows_that_disagree_are_shown_and_both_kept(few, open_bench):
    typed = ["red-1.png,red", "red-1.png,pink", "red-2.png,red", "red-2.png,", "blue-1.png,blue"]
    (few / "labels.csv").write_text("\n".join(["image,label", *typed]))
    give(bench := open_bench(few), "green-1.png", "green")
    (photo,) = bench.describe([bench.pile.row_of["red-1.png"]])
    assert (photo["label"], photo["guess"], photo["disputed"]) == ("", None, ["pink", "red"])
    assert bench.ledger.table.entry("red-2.png").label == "red"

    settled = give(bench, "red-1.png", "red")
    assert as_train_reads(few)["red-1.png"] == "red"
    assert rows(few)["red-1.png"]["labelled_by"] == "person; was pink"
    open_bench(few).ledger.undo(settled.undo)
    lines = (few / "labels.csv").read_text().splitlines()
    assert [",".join(line.split(",")[:2]) for line in lines[1:6]] == typed


@pytest.mark.parametrize("rest", ["", "\nred-2.png,red\n"])
def test_an_open_quote_makes_no_class(few, open_bench, rest):
    (few / "labels.csv").write_text(f'image,label\nblue-1.png,blue\nred-1.png,"red,{rest}')
    with pytest.raises(FirstsightError, match="quote"):
        open_bench(few)


def test_a_table_that_cannot_be_read_is_not_replaced(few, open_bench):
    bench = open_bench(few)
    (few / "labels.csv").write_bytes(content := "image,label\nred-1.png,rôt".encode("latin1"))
    with pytest.raises(FirstsightError, match="UTF-8"):
        give(bench, "blue-1.png", "blue")
    assert (few / "labels.csv").read_bytes() == content


def test_classes_are_renamed_merged_and_removed(photos, open_bench):
    ledger = open_bench(photos).ledger
    ledger.rename("blue", "sky")
    assert ledger.classes == ["sky", "green", "red"]
    merge = ledger.rename("green", "SKY")
    assert (ledger.classes, ledger.sizes()["sky"]) == (["sky", "red"], 16)
    ledger.undo(merge.undo)
    ledger.rename("red", "")
    assert open_bench(photos).ledger.sizes() == {"sky": 8, "green": 8}


def test_near_copies_follow_a_label_if_asked_and_a_test_split_always(few, open_bench):
    for colour in ("red", "blue"):
        save(few / f"{colour}-copy.png", picture(colour, 1))
    bench = open_bench(few)
    bench.ledger.apply([Change(bench.pile.row_of["red-1.png"], "red", "")], with_near_copies=True)
    give(bench, "blue-1.png", "blue", source=BLIND)
    assert bench.ledger.sizes() == {"red": 2, "blue": 1}
    give(bench, "blue-copy.png", "blue")
    assert bench.ledger.table.entry("blue-copy.png").split == "test"


def test_class_folders_go_on_counting_after_the_table_is_written(photos, open_bench):
    give(open_bench(photos), "red/red0.png", "blue", was="red")
    for name in ("red0.png", "red1.png"):
        (photos / "red" / name).rename(photos / "green" / name)
    save(photos / "camera/new.png")
    on_the_page = {name: e.label for name, e in open_bench(photos).ledger.table.entries.items()}
    assert on_the_page == as_train_reads(photos)
    names = "green/red0.png", "green/red1.png", "camera/new.png"
    assert [on_the_page[name] for name in names] == ["blue", "green", "camera"]


def test_a_cameras_folders_are_no_classes(tmp_path, open_bench):
    for name in ("2024-06-01/a.png", "2024-06-02/b.png", "100CANON/c.png"):
        save(tmp_path / name)
    give(bench := open_bench(tmp_path), "100CANON/c.png", "cat")
    assert bench.ledger.classes == ["cat"]
    assert as_train_reads(tmp_path) == {"100CANON/c.png": "cat"}


def test_a_blank_form_with_other_columns_is_filled_in(few, open_bench):
    (few / "labels.csv").write_text("filename,species,confidence\nred-1.png,,+ok\nred-2.png,,=A1\n")
    give(open_bench(few), "red-1.png", "red")
    assert as_train_reads(few) == {"red-1.png": "red"}
    assert "red-1.png,red,+ok," in (few / "labels.csv").read_text()


def test_number_keys_survive_an_undo_and_a_restart(few, open_bench):
    bench, order = open_bench(few), ["red", "green", "blue"]
    bench.ledger.add_classes(order)
    for name in order[::-1]:
        give(bench, f"{name}-1.png", name)
    bench.ledger.undo(bench.ledger.rename("red", "green").undo)
    assert bench.ledger.classes == open_bench(few).ledger.classes == order


def test_a_photo_in_the_test_folder_stays_a_test_photo(tmp_path, open_bench):
    for name in ("train/a/1.png", "train/b/1.png", "test/a/1.png", "test/loose.png"):
        save(tmp_path / name)
    give(bench := open_bench(tmp_path), "test/a/1.png", "", was="a")
    for name in ("test/a/1.png", "test/loose.png"):
        give(bench, name, "b")
    assert list(read(tmp_path / "labels.csv", Layout()).labels.splits).count("test") == 2


def test_a_table_from_the_last_release_opens(tmp_path, open_bench):
    for number in range(3):
        save(tmp_path / f"{number}.png")
    shutil.copy(Path(__file__).parents[1] / "released/v2/labels.csv", tmp_path)
    give(open_bench(tmp_path), "2.png", "Grün")
    assert as_train_reads(tmp_path) == {"0.png": "=red", "1.png": "grün", "2.png": "grün"}
    assert rows(tmp_path)["1.png"]["split"] == "test"
