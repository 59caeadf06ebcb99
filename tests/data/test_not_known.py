"""What nobody said is never read as a no, and the table that is read is the one that is meant."""

import json
import tracemalloc

import pandas as pd
import pytest
import xlsxwriter

from firstsight import FirstsightError
from firstsight.data.dataset import Layout
from tests.helpers import read, read_with_warnings, save

NAMES = [f"{number:02}.png" for number in range(12)]


@pytest.fixture
def folder(tmp_path):
    for name in NAMES:
        save(tmp_path / name)
    return tmp_path


def labels(dataset):
    return dict(zip(dataset.names, dataset.labels.values, strict=True))


def annotation(cancelled=False, **questions):
    result = [{"from_name": name, "value": value} for name, value in questions.items()]
    return {"result": result, "was_cancelled": cancelled}


def choices(*names):
    return annotation(kind={"choices": list(names)})


def tasks(folder, annotations, layout=None):
    content = [
        {"data": {"image": name, "label": "imported"}, "annotations": own}
        for name, own in zip(NAMES, annotations, strict=True)
    ]
    (folder / "tasks.json").write_text(json.dumps(content))
    return read_with_warnings(folder / "tasks.json", layout or Layout())


def test_unfinished_tasks_have_no_label_and_an_empty_answer_has_no_tags(folder):
    kinds = [[choices("a", "b")], [choices("a", "c")], [annotation()], [], [annotation(True)], None]
    found = labels(tasks(folder, kinds * 2))
    assert found == dict(zip(NAMES[:3] + NAMES[6:9], ["a;b", "a;c", ""] * 2, strict=True))


@pytest.mark.parametrize("suffix", ["json", "csv"])
def test_the_short_exports_too(folder, suffix):
    answers = [{"choices": ["a", "b"]}, "a", None, None] * 3
    records = [
        {"image": name, "label": "imported", "id": n, "choice": answer, "annotator": 1}
        | {"annotation_id": None if n % 4 == 3 else n}
        for n, (name, answer) in enumerate(zip(NAMES, answers, strict=True))
    ]
    if suffix == "json":
        (folder / "min.json").write_text(json.dumps(records))
    else:
        frame = pd.DataFrame(records)
        frame["choice"] = [json.dumps(one) if isinstance(one, dict) else one for one in answers]
        frame[sorted(frame.columns)].to_csv(folder / "min.csv", index=False)
    assert list(read(folder / f"min.{suffix}").labels.values) == ["a;b", "a", ""] * 3


def test_the_majority_wins_and_a_tie_is_left_out(folder):
    votes = ["aab", "bbb", "ab", "bab"] * 3
    found = tasks(folder, [list(map(choices, own)) for own in votes])
    assert (list(found.labels.values), found.labels.read_as) == (list("abb") * 3, "classes")
    assert "9 of the 12" in found.warnings[0]


def test_a_tied_tag_is_unknown(folder):
    found = tasks(folder, [[choices("a", "b", "c"), choices("a", "b")]] * 12)
    assert (found.labels.values[0], found.labels.values[0].unknown) == ("a;b", {"c"})


def test_two_questions_are_not_merged(folder):
    both = [[annotation(kind={"choices": [k]}, age={"choices": ["old"]})] for k in "ab" * 6]
    with pytest.raises(FirstsightError, match=r"kind, age.*--label-column"):
        tasks(folder, both)
    assert set(tasks(folder, both, Layout(label_column="kind")).labels.values) == {"a", "b"}


def test_a_taxonomys_leaves_of_one_name_stay_apart(folder):
    paths = [["cat", "Other"], ["dog", "Other"], ["dog", "pug"]] * 4
    found = tasks(folder, [[annotation(kind={"taxonomy": [path]})] for path in paths])
    assert set(found.labels.values) == {"cat/Other", "dog/Other", "pug"}


def test_a_row_can_say_that_a_tag_is_absent(folder):
    rows = [(name, tag, int(tag != "c")) for name in NAMES[:6] for tag in "abc"]
    rows += [(name, "c", 1) for name in NAMES[6:]]
    frame = pd.DataFrame(rows, columns=["ImageID", "LabelName", "Confidence"])
    frame.to_csv(folder / "labels.csv", index=False)
    first, *_, last = read(folder / "labels.csv").labels.values
    assert [(one, one.unknown) for one in (first, last)] == [("a;b", set()), ("c", {"a", "b"})]


def test_one_unclear_tick_costs_one_cell(folder):
    ticks = {"a": ["x", *"10101010101"], "b": list("110011001100"), "c": ["X", ""] * 6}
    pd.DataFrame({"image": NAMES} | ticks).to_csv(folder / "labels.csv", index=False)
    found = read_with_warnings(folder / "labels.csv", Layout())
    first, second = found.labels.values[:2]
    assert (first, first.unknown, second) == ("b;c", {"a"}, "a;b")
    assert any("'x' under 'a' on line 2" in warning for warning in found.warnings)


def test_a_gap_among_lists_is_no_empty_list(folder):
    frame = pd.DataFrame({"image": NAMES, "tags": [["a", "b"], ["a"], [], None] * 3})
    assert list(read(frame, Layout(images=str(folder))).labels.values) == ["a;b", "a", ""] * 3


def workbook(path, hidden=(), **sheets):
    with xlsxwriter.Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate([("file", "label"), *rows]):
                sheet.write_row(number, 0, row)
            sheet.hide() if name in hidden else sheet.activate()
        sheet.write("XFD1048576", "stray")
    return read_with_warnings(path, Layout())


def test_a_visible_sheet_beats_a_hidden_one_and_a_stray_cell_costs_nothing(folder):
    old, new = [(name, "old") for name in NAMES], [(name, "new") for name in NAMES[:8]]
    found = workbook(folder / "labels.xlsx", ["old"], old=old, new=new)
    tracemalloc.start()
    read(folder / "labels.xlsx")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert list(found.labels.values) == ["new"] * 8
    assert "“new”" in found.warnings[0]
    assert peak < 50e6


def test_sheets_give_the_splits(folder):
    rows = list(zip(NAMES, "ab" * 6, strict=True))
    found = workbook(folder / "labels.xlsx", train=rows[:8], test=rows[8:])
    assert list(found.labels.splits) == ["train"] * 8 + ["test"] * 4
