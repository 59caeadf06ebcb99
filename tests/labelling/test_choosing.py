import json
from pathlib import Path

import numpy as np
import pytest

import firstsight
from firstsight.data.journal.entries import REVIEWED
from firstsight.data.labels import BLIND, PERSON
from firstsight.labelling.guessing.choosing import choose
from firstsight.labelling.guessing.guesses import Guesses
from firstsight.labelling.guessing.space import Space
from firstsight.labelling.measuring import blind_sample
from firstsight.labelling.measuring.stopping import advise
from firstsight.labelling.pile import Features
from firstsight.labelling.real_run import train_arguments
from firstsight.labelling.review import doubts
from firstsight.labelling.table.ledger import Change
from firstsight.utils.arrays import unit_rows
from tests.features import reference_vectors
from tests.helpers import QUICK, blobs, class_folders, picture, save, shared
from tests.labelling.helpers import colour_of, give


def clusters(*sizes):
    kinds = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(0).normal(0, 0.03, (len(kinds), 16))
    return np.float32(np.eye(16)[kinds] + noise), kinds


def test_with_no_labels_each_kind_is_shown():
    Z, kinds = clusters(300, 100, 30, 10)
    rows = np.arange(len(Z))
    assert set(kinds[choose(Z, rows, np.ones(len(Z)), rows[:0], 4)]) == {0, 1, 2, 3}


def test_doubtful_photos_come_first_and_then_a_rare_kind_that_the_model_is_sure_of():
    Z, kinds = clusters(4000, 4000, 8)
    Z[:40] += np.float32(0.8) * np.eye(16, dtype="f")[1]
    labelled, free = (
        np.array([100, 101, 4100, 4101]),
        np.setdiff1d(range(len(Z)), [100, 101, 4100, 4101]),
    )
    chosen = choose(Z, free, 1.0 * (free < 40), labelled, 10)
    assert chosen[0] < 40
    assert 2 in kinds[chosen]


def test_a_large_group_is_no_likelier_to_be_drawn():
    random, groups = np.random.default_rng(0), np.repeat(np.arange(1000), 10)
    lots = blind_sample.lots([random.bytes(16).hex() for _ in groups], groups)
    assert len(set(lots)) == 1000
    assert 0.16 < np.mean(lots < 0.2) < 0.24


def test_a_whole_pile_and_its_blind_sample(pile, open_bench):
    bench, blind, guessed = open_bench(pile), set(), set()
    reserved = set(np.flatnonzero(bench.standing().is_reserved).tolist())
    while len((batch := bench.next_batch(24))[0]):
        rows, is_blind = batch
        (blind if is_blind else guessed).update(rows.tolist())
        colours = (bench.pile.names[row].partition("-")[0] for row in rows)
        source = BLIND if is_blind else PERSON
        bench.ledger.apply([Change(r, c, "", source) for r, c in zip(rows, colours, strict=True)])
    assert blind == reserved
    assert 12 < len(blind) < 40
    assert set(bench.guesses().rows) == guessed
    estimate, shares = bench.figures()["estimate"], bench.figures()["shares"]["classes"]
    assert (estimate["accuracy"], estimate["count"]) == (1, len(blind))
    assert [one["interval"] for one in shares] == [pytest.approx([1 / 3, 1 / 3])] * 3


def test_the_advice_is_to_go_on_while_labels_help_and_then_to_stop():
    X, y = blobs(3000, 40, 6, spread=3)
    space = Space([], [(slice(0, 40), "whiten")])
    features, advice, accuracies = Features(space, np.float32(X), np.ones(3000, bool)), {}, {}
    for count in (60, 120, 220, 900, 1000):
        guesses = Guesses(features, list("abcdef"), np.arange(count), y[:count], None)
        advice[count] = advise(guesses, None)
        accuracies[count] = np.mean(
            guesses.probabilities(np.arange(1000, 3000)).argmax(1) == y[1000:]
        )
    assert accuracies[220] - accuracies[120] > 0.01 > accuracies[1000] - accuracies[900]
    assert (advice[60], advice[120].is_enough, advice[900].is_enough) == (None, False, True)


def test_the_review_finds_a_wrong_label_and_conflicting_copies(photos, open_bench):
    save(photos / "red/wrong.png", picture("blue", 99))
    save(photos / "red/copy.png", picture("green", 1))
    found, names = doubts(bench := open_bench(photos)), bench.pile.names
    assert [[names[row] for row in rows] for rows in found.conflicts] == [
        ["green/green1.png", "red/copy.png"]
    ]
    assert [(names[one.row], one.guess) for one in found.suspects] == [("red/wrong.png", "blue")]
    assert (found.labelled, found.checked) == (26, 26)


def test_with_a_model_the_review_has_its_runs_list_less_the_test_photos(tmp_path, open_bench):
    photos, run = tmp_path / "photos", tmp_path / "run"
    class_folders(photos / "train")
    class_folders(photos / "test", 4, first=20)
    for number, name in enumerate(["train/red/a.png", "train/red/b.png", "test/red/c.png"]):
        save(photos / name, picture("blue", 90 + number))
    firstsight.train(photos, output=run, **QUICK)
    record = json.loads((run / "run.json").read_text())
    wrong = {"label": "red", "predicted": "green", "confidence": 0.7, "label_confidence": 0.2}
    names = ["train/red/red3.png", "test/red/c.png", "train/red/a.png", "train/red/red4.png"]
    record["suspects"] = [{"path": name} | wrong for name in names]
    (run / "run.json").write_text(json.dumps(record))
    (photos / names[2]).rename(photos / "train/red/moved.png")

    def listed():
        bench = open_bench(photos, model=run)
        return [bench.pile.names[suspect.row] for suspect in doubts(bench).suspects]

    wrong = ["train/red/moved.png", "train/red/b.png"]  # the list lacks the second
    assert listed() == [*wrong, names[0], names[3]]
    give(bench := open_bench(photos), names[0], "red", was="red", source=REVIEWED)
    give(bench, names[3], "green", was="red", source=REVIEWED)
    assert listed() == wrong


def test_a_review_with_nothing_to_compare_has_checked_nothing(few, open_bench):
    bench = open_bench(few)
    give(bench, "red-0.png", "red")
    give(bench, "blue-0.png", "red")
    assert (doubts(bench).labelled, doubts(bench).checked) == (2, 0)


def test_a_model_of_grades_is_labelled_as_classes_and_one_of_numbers_is_refused(
    pile, open_bench, tmp_path
):
    values = {"red": 1, "green": 2, "blue": 3}
    lines = [f"{path},{values[colour_of(path.name)]}" for path in pile.glob("*-1*.png")]
    (table := tmp_path / "values.csv").write_text("\n".join(["image,value", *lines]))
    for target in ("grades", "numbers"):
        firstsight.train(table, target=target, features="pixels", size=4, output=tmp_path / target)
    bench = open_bench(pile, model=tmp_path / "grades")
    (photo,) = bench.describe([bench.pile.row_of["blue-0.png"]])
    assert (photo["guess"], "--target=grades" in train_arguments(bench)) == ("3", True)
    for flags in ({"model": tmp_path / "numbers"}, {"target": "numbers"}):
        with pytest.raises(firstsight.FirstsightError, match=r"numbers.* in a table"):
            open_bench(pile, **flags)


def test_the_bands_can_be_chosen(few, command):
    flags = "suggest", few, "-n", 1, "--features", "pixels", "--channels"
    assert command(*flags, "3,2,1")[0] == 0
    assert "--channels" in command(*flags, "9")[2]
    assert "--channels" in command("label", "--help")[1]


def test_a_models_guesses_follow_a_merge_and_give_way_to_a_new_class(few, open_bench, saved_run):
    for seed in range(3):
        save(few / f"grey-{seed}.png", picture("red", 50 + seed).convert("L"))
    bench = open_bench(few, model=saved_run)

    def guessed():
        photos = bench.describe(np.flatnonzero(bench.standing().is_open))
        return {(colour_of(photo["name"]), photo["guess"]) for photo in photos}

    assert guessed() > {("red", "red"), ("green", "green"), ("blue", "blue")}
    bench.ledger.rename("green", "blue")
    for name, label in [("grey-0.png", "grey"), ("red-0.png", "red"), ("blue-0.png", "blue")]:
        give(bench, name, label)
    give(bench, "green-0.png", "blue")
    assert guessed() == {("red", "red"), ("green", "blue"), ("blue", "blue"), ("grey", "grey")}
    assert open_bench(few, model=saved_run).ledger.classes == ["blue", "red", "grey"]


def test_suggest(pile, command):
    def suggested():
        output = command("suggest", pile, "-n", 6, "--json", "--features", "pixels")[1]
        return {Path(row["path"]).name: row for row in map(json.loads, output.splitlines())}

    (pile / "empty.png").touch()
    first = suggested()
    assert {name.partition("-")[0] for name in first} == {"red", "green", "blue"}
    assert {(row["label"], row["confidence"]) for row in first.values()} == {(None, None)}
    table = "file,class\n" + "".join(f"{name},{name.partition('-')[0]}\n" for name in first)
    (pile / "labels.csv").write_text(table)
    second = suggested()
    assert len(second.keys() - first.keys()) == 6
    assert all(name.startswith(row["label"]) for name, row in second.items())
    assert (pile / "labels.csv").read_text() == table


def test_captions_match_transformers_and_give_first_guesses_and_a_search(
    backbone, open_bench, tmp_path
):
    for kind in ("glass", "cardboard"):
        for number, photo in enumerate(sorted(shared(f"trashnet-mini/{kind}").iterdir())[:4]):
            (tmp_path / f"{kind}-{number}.jpg").symlink_to(photo)
    bench = open_bench(tmp_path, features="siglip-base", size=128)
    ours = bench.captions(reference_vectors.CAPTIONS)
    theirs = unit_rows(np.load(reference_vectors.CAPTIONS_FILE))
    assert (ours * theirs).sum(axis=1).min() > 0.995
    bench.ledger.add_classes(["glass", "cardboard"])
    assert all(photo["name"].startswith(photo["guess"]) for photo in bench.describe(range(8)))
    assert bench.pile.names[bench.matching("a brown box", 1)[0]].startswith("cardboard")
