import pytest

import firstsight
from firstsight import FirstsightError
from firstsight.data.journal.entries import NO, YES
from firstsight.labelling.real_run import train_arguments
from firstsight.labelling.review import doubts
from tests.helpers import QUICK
from tests.labelling.helpers import as_train_reads, colour_of, give, rows

TABLES = {
    "lists": "image,labels red-0.png,a;b red-1.png,a red-2.png,b;a blue-0.png,a;b blue-1.png,",
    "ticks": "image,a,b red-0.png,1,1 red-1.png,1,0 red-2.png,1,1 blue-0.png,1,1 blue-1.png,0,0",
}


def answers(folder, *tags):
    return {name[:-4]: "".join(row[t] or "?" for t in tags) for name, row in rows(folder).items()}


@pytest.mark.parametrize("form", TABLES)
def test_a_table_of_tags_is_known_and_a_new_tag_is_unknown_for_the_rest(few, open_bench, form):
    (few / "labels.csv").write_text(TABLES[form].replace(" ", "\n"))
    give(open_bench(few), "green-0.png", YES, tag="=c")
    assert list(rows(few)["red-0.png"]) == [
        "image", "a", "b", "'=c", "split", "labelled_by", "image_hash"
    ]  # fmt: skip
    assert answers(few, "a", "b", "'=c") == {
        "red-0": "11?", "red-1": "10?", "red-2": "11?", "blue-0": "11?", "blue-1": "00?",
        "green-0": "??1",
    }  # fmt: skip
    assert open_bench(few).ledger.sizes() == {"a": 4, "b": 3, "=c": 1}
    for_train = as_train_reads(few)
    assert (for_train["red-0.png"].present, for_train["green-0.png"].unknown) == ({*"ab"}, {*"ab"})


def test_one_tick_a_row_is_classes_unless_the_page_wrote_them_as_tags(few, open_bench):
    (few / "labels.csv").write_text("image,a,b\nred-0.png,1,0\nred-1.png,0,1\n")
    assert open_bench(few).ledger.table.entry("red-1.png").label == "b"
    give(open_bench(few, target="tags"), "red-2.png", YES, tag="a")
    assert "--target=tags" in train_arguments(open_bench(few))


def test_class_folders_as_tags_say_only_yes(photos, open_bench):
    give(open_bench(photos, target="tags"), "red/red0.png", NO, tag="blue")
    found = answers(photos, "red", "green", "blue")
    assert (found["red/red0"], found["blue/blue0"]) == ("1?0", "??1")


def test_tags_are_merged_and_removed_and_an_old_copy_loses_none(few, open_bench):
    (few / "labels.csv").write_text("image,a,b\nred-0.png,1,1\nred-1.png,0,0\nred-2.png,0,\n")
    give(bench := open_bench(few), "blue-0.png", YES, tag="a")
    old = (few / "labels.csv").read_text()
    give(bench, "blue-0.png", NO, tag="c")
    (few / "labels.csv").write_text(old.replace("red-0.png,1,1", "red-0.png,1,0"))
    merge = bench.ledger.rename("a", "b")
    assert answers(few, "b", "c") == {"red-0": "1?", "red-1": "0?", "red-2": "??", "blue-0": "10"}
    assert "a" not in rows(few)["red-0.png"]
    bench.ledger.undo(merge.undo)
    bench.ledger.rename("c", "")
    assert answers(few, "a", "b") == {"red-0": "10", "red-1": "00", "red-2": "0?", "blue-0": "1?"}
    assert open_bench(few).ledger.classes == ["a", "b"]
    with pytest.raises(FirstsightError, match="cannot be named"):
        bench.ledger.add_classes(["Split"])


def test_the_likeliest_come_first(pile, open_bench):
    bench = open_bench(pile, target="tags")
    for name in ("red-0.png", "red-1.png", "blue-0.png", "green-0.png"):
        give(bench, name, YES if colour_of(name) == "red" else NO, tag="warm")
    bench.ask_about("warm")
    colours = [colour_of(bench.pile.names[row]) for row in bench.next_batch(24)[0]]
    assert colours[:12] == ["red"] * 12
    assert {"blue", "green"} <= set(colours[12:])


def test_a_run_on_tags_gives_guesses_and_suspects_for_each(pile, few, open_bench, tmp_path):
    tags_of = {"red": "1,0", "green": "0,0", "blue": "0,1"}
    lines = [f"{path.name},{tags_of[colour_of(path.name)]}" for path in sorted(pile.iterdir())]
    (pile / "labels.csv").write_text("\n".join(["image,warm,cold", *lines]))
    give(open_bench(pile), "red-0.png", YES, was=NO, tag="cold")
    firstsight.train(pile, output=(run := tmp_path / "run"), test_size=0, **QUICK)

    inbox, tagged = open_bench(few, model=run), open_bench(pile, model=run)
    for tag, colour, others, suspects in [("warm", "red", ["cold"], 0), ("cold", "blue", [], 1)]:
        inbox.ask_about(tag)
        photos = inbox.describe(inbox.next_batch(24)[0])
        assert {colour_of(photo["name"]) for photo in photos if photo["guess"] == YES} == {colour}
        tagged.ask_about(tag)
        assert (doubts(tagged).other_tags, len(doubts(tagged).suspects)) == (others, suspects)
