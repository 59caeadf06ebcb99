import json

import numpy as np
import pandas as pd
import pytest

from firstsight import FirstsightError
from firstsight.data.dataset import Layout
from tests.helpers import read, save

TAGS = [["sea"], ["sea", "sun"], ["hill"], ["hill", "sun"], ["sun"], ["hill", "sea", "sun"], []] * 2
NAMES = [f"{n:02}.png" for n in range(len(TAGS))]
ALL = ["hill", "sea", "sun"]


@pytest.fixture
def table(tmp_path):
    for name in NAMES:
        save(tmp_path / name)

    def read_columns(columns, **flags):
        pd.DataFrame({"image": NAMES} | columns).to_csv(tmp_path / "t.csv", index=False)
        return list(read(tmp_path / "t.csv", Layout(**flags)).labels.values)

    return read_columns


def present(values):
    return [sorted(value.present) for value in values]


@pytest.mark.parametrize(
    "written",
    [
        ";".join,
        " | ".join,
        ",".join,
        ", ".join,
        " ".join,
        str,
        json.dumps,
        lambda t: str(np.array(t)),
    ],
)
def test_cells_of_tags(table, written):
    assert present(table({"tags": list(map(written, TAGS))})) == TAGS


def test_rows_lists_and_arrays_of_tags(table, tmp_path):
    paths = [str(tmp_path / name) for name in NAMES]
    frame = pd.DataFrame({"image": paths, "labels": TAGS})
    frame.to_parquet(tmp_path / "t.parquet")
    ticks = pd.DataFrame([[tag in tags for tag in ALL] for tags in TAGS], columns=ALL)
    for data in (
        frame,
        frame.explode("labels"),
        tmp_path / "t.parquet",
        (paths, TAGS),
        (paths, ticks),
    ):
        assert present(read(data).labels.values) == TAGS


@pytest.mark.parametrize("unknown", [None, -1])
def test_a_column_for_each_tag_may_leave_one_unknown(table, unknown):
    columns = {tag: [int(tag in tags) for tags in TAGS] for tag in ALL}
    columns["hill"][0] = unknown
    values = table(columns)
    assert present(values) == TAGS
    assert [value.unknown for value in values[:2]] == [{"hill"}, set()]


@pytest.mark.parametrize(
    "classes",
    [
        ["golden retriever", "labrador retriever", "pug"],
        ["Smith, J.", "Smith, A.", "Jones, J.", "Jones, A."],
        ["red apple", "green apple", "red pepper", "green pepper"],
        ["aves;corvus", "aves;pica", "mammalia;vulpes"],
    ],
)
def test_names_with_separators_are_classes(table, classes):
    labels = np.resize(classes, len(NAMES)).tolist()
    assert table({"label": labels}) == labels


@pytest.mark.parametrize("written", ["{:.0E}", "{:.18e}", "{},00"])
def test_ticks_that_were_saved_as_decimals(table, written):
    columns = {tag: [written.format(int(tag in tags)) for tags in TAGS] for tag in ALL}
    assert present(table(columns)) == TAGS


def test_a_column_of_remarks_is_not_the_labels(table):
    states = np.resize(["ripe", "green"], len(NAMES)).tolist()
    assert table({"state": states, "Remarks": ["checked"] * len(NAMES)}) == states


def test_where_it_is_unclear_the_flag_settles_it(table):
    column = {"label": np.resize(["hot", "dog", "hot dog"], len(NAMES))}
    with pytest.raises(FirstsightError, match="--target tags or --target classes"):
        table(column)
    assert table(column, target="classes")[2] == "hot dog"
    assert table(column, target="tags")[2].present == {"hot", "dog"}
