"""Which columns hold numbers, and how people type them."""

import numpy as np
import pytest

from firstsight import FirstsightError
from firstsight.data.dataset import Layout
from firstsight.data.reading import Sources, read_sources
from firstsight.data.typed_numbers import read_numbers
from firstsight.findings import collect_findings
from tests import helpers
from tests.helpers import save

RANDOM = np.random.default_rng(0)
READINGS = RANDOM.uniform(20, 50, 120).round(1).tolist()
COUNTS = RANDOM.integers(70, 320, 120).tolist()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("leaves")
    content = save(folder / "0.png").read_bytes()
    for number in range(120):
        (folder / f"{number}.png").write_bytes(content)
    return folder


def read(folder, heading, cells, **flags):
    rows = [f'{n}.png,"{cell}"' for n, cell in enumerate(np.resize(np.array(cells, object), 120))]
    header = [f"image,{heading}"] if heading else []
    (folder / "labels.csv").write_text("\n".join(header + rows), encoding="utf-8")
    return read_sources(Sources(folder / "labels.csv"), Layout(**flags))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["37,4", "2", "0,125"], [37.4, 2, 0.125]),
        (["1,250", "980", "12,400,000"], [1250, 980, 12_400_000]),
        (["1,250", "2,375"], [1250, 2375]),
        (["1,250", "3,5"], [1.25, 3.5]),
        (["1.250", "980"], [1250, 980]),
        (["1.250", "2"], [1.25, 2]),
        (["1.250,5", "1.250", "3"], [1250.5, 1250, 3]),
        (["1,250.5", "1,250", ".5"], [1250.5, 1250, 0.5]),
        (["1 250,5", "1\u202f250", "1'250"], [1250.5, 1250, 1250]),
        (["12%", "3.2 kg", "$1,250", "-$3", "−4 °C", "2 mg/L"], [12, 3.2, 1250, -3, -4, 2]),
        (["(12.5)", "($3)", "4.5-"], [-12.5, -3, -4.5]),
        (["1.5E-3", "+2", "１２"], [0.0015, 2, 12]),
    ],
)
def test_numbers_as_people_type_them(cells, values):
    assert [number.value for number in read_numbers(cells).values()] == values


def test_what_is_no_number_is_not_read_as_one():
    assert not read_numbers(["1.2.3", "3-5", "2024-01-02", "1/2", "12:30", "inf", "1e999", "a1"])


@pytest.mark.parametrize(
    ("heading", "cells", "kind"),
    [
        ("spad", READINGS, "numbers"),
        ("label", READINGS, "numbers"),
        ("", READINGS, "numbers"),
        ("spad", [str(value).replace(".", ",") for value in READINGS], "numbers"),
        ("cells", COUNTS, "numbers"),
        ("seed_count", range(6), "numbers"),
        ("cover", ["10%", "20%", "30%"], "numbers"),
        ("label", COUNTS, "classes"),
        ("class_id", range(40), "classes"),
        ("", range(40), "classes"),
        ("digit", range(10), "classes"),
        ("class", ["1.1", "1.2", "2.1"], "classes"),
        ("part", [f"{n:04}" for n in COUNTS], "classes"),
        ("label", ["0.0", "1.0", "2.0"], "classes"),
        ("weight", [1, 2], "classes"),
        ("labels", ["1,2", "1", "2", "3", "2,3"], "tags"),
        ("severity", range(5), "grades"),
        ("DR level", range(1, 5), "grades"),
        ("grade", ["good", "bad", "ugly"], "classes"),
    ],
)
def test_the_column_says_what_is_predicted(folder, heading, cells, kind):
    assert read(folder, heading, list(cells)).labels.read_as == kind


def test_whole_numbers_that_could_be_either_stop_the_run(folder):
    with pytest.raises(FirstsightError, match="--target numbers"):
        read(folder, "foo", list(range(30)))
    assert read(folder, "foo", list(range(30)), target="numbers").labels.values[0] == 0.0


def test_a_blank_is_not_known_and_a_bound_is_named(folder):
    with collect_findings() as findings:
        dataset = read(folder, "mass", ["", "n/a", "<0.5", *(f"{v} g" for v in READINGS[3:])])
    assert sorted(dataset.labels.values) == sorted(READINGS[3:])
    assert dataset.labels.unit == "g"
    assert [one.images for one in findings if one.code == "not-a-number"] == [["2.png"]]


@pytest.mark.parametrize("cells", [["3.2 kg", "900 g", "4 kg"], ["12%", "0.3", "14%"]])
def test_two_units_are_refused(folder, cells):
    with pytest.raises(FirstsightError, match="different units"):
        read(folder, "value", cells)


def test_arrays_of_integers_stay_classes():
    X = np.zeros((120, 2))
    kinds = [read_sources(Sources((X, y)), Layout()).labels.read_as for y in (COUNTS, READINGS)]
    assert kinds == ["classes", "numbers"]


@pytest.mark.parametrize(
    ("y", "kind"),
    [
        (COUNTS, "numbers"),
        (np.repeat(COUNTS[:30], 4), "numbers"),
        (np.arange(120) // 3, "classes"),
        (np.arange(120) // 5 * 37, "classes"),
    ],
)
def test_whole_floats_are_numbers_if_they_seldom_repeat(y, kind):
    pair = np.zeros((120, 2)), np.array(y, float)
    assert read_sources(Sources(pair), Layout()).labels.read_as == kind


@pytest.mark.parametrize(
    ("heading", "cell", "is_an_id"),
    [
        ("plant", lambda n: f"A{n % 15}", True),
        ("plant", lambda n: 100 + n // 2, True),
        ("patient", lambda n: "abcdefghijklmno"[n % 15], True),
        ("bird", lambda n: "abcdefghijklmno"[n // 2], False),
        ("age", lambda n: 20 + n // 2, False),
        ("seeds", lambda n: n % 15, False),
    ],
)
def test_numbers_beside_ids_need_no_flag(tmp_path, heading, cell, is_an_id):
    rows = [f"{save(tmp_path / f'{n}.png').name},{cell(n)},{n / 4 + 0.1}" for n in range(30)]
    (table := tmp_path / "labels.csv").write_text("\n".join([f"image,{heading},spad", *rows]))
    if is_an_id:
        labels = helpers.read(table).labels
        assert (labels.heading, labels.read_as, len(set(labels.groups))) == ("spad", "numbers", 15)
    else:
        with pytest.raises(FirstsightError, match="Which column"):
            helpers.read(table)
