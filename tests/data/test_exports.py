"""Labels as other tools export them, and tables that hold their images."""

import io
import json
from xml.sax.saxutils import quoteattr

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from firstsight import FirstsightError
from firstsight.data.dataset import Layout
from tests.helpers import picture, read, read_with_warnings, save

TRUTH = {f"cam{n % 2}/{n}.png": ["cat", "dög", "<b>"][n % 3] for n in range(12)}
CLASSES = sorted(set(TRUTH.values()))


def studio(kind):
    def task(name, label):
        right, wrong = ([{"value": {kind: [text], "x": 1}}] * 2 for text in (label, "bird"))
        answers = [{"result": right}, {"result": wrong, "was_cancelled": True}]
        image = f"/data/upload/1/0a1b2c3d-{name.partition('/')[2]}"
        return {
            "data": {"image": image},
            "annotations": answers,
            "predictions": [{"result": wrong}],
        }

    return json.dumps([task(*pair) for pair in TRUTH.items()]).encode()


def coco():
    boxes = [
        {"image_id": 90 + n, "category_id": CLASSES.index(c) + 5}
        for n, c in enumerate(TRUTH.values())
    ]
    return json.dumps(
        {
            "images": [{"id": 90 + n, "file_name": name} for n, name in enumerate(TRUTH)],
            "categories": [{"id": n + 5, "name": name} for n, name in enumerate(CLASSES)],
            "annotations": boxes * 2,
        }
    ).encode()


def cvat(shape):
    images = (
        f'<image name="{n}"><{shape} label={quoteattr(c)}/></image>' for n, c in TRUTH.items()
    )
    return f'<?xml version="1.0"?><annotations><meta/>{"".join(images)}</annotations>'.encode()


def workbook():
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        book.add_worksheet("About").write_row(0, 0, ["Made by", "us"])
        sheet = book.add_worksheet("Labels")
        for number, row in enumerate([["Our labels"], [], ["File", "Label"], *TRUTH.items()]):
            sheet.write_row(number, 1, row)
    return content.getvalue()


def studio_csv():
    boxes = [json.dumps([{"x": 1, "rectanglelabels": [label]}]) for label in TRUTH.values()]
    return pd.DataFrame({"image": list(TRUTH), "label": boxes}).to_csv(index=False).encode()


EXPORTS = {
    "choices.json": studio("choices"),
    "boxes.json": studio("rectanglelabels"),
    "short.json": json.dumps(
        [{"image": n, "choice": c, "id": 1} for n, c in TRUTH.items()]
    ).encode(),
    "boxes.csv": studio_csv(),
    "coco.json": coco(),
    "by-name.json": json.dumps(TRUTH).encode(),
    "tags.xml": cvat("tag"),
    "boxes.xml": cvat("box"),
    "labels.xlsx": workbook(),
}


@pytest.fixture
def cameras(tmp_path):
    for name in TRUTH:
        save(tmp_path / name)
    return tmp_path


def labels(dataset):
    return dict(zip(dataset.names, dataset.labels.values, strict=True))


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_labels_the_images_whatever_its_suffix(cameras, name):
    (cameras / name).write_bytes(EXPORTS[name])
    assert labels(read(cameras)) == labels(read(cameras / name)) == TRUTH
    assert labels(read((cameras / name).rename(cameras / "export.dat"))) == TRUTH


@pytest.mark.parametrize(
    "content", [json.dumps({"a": {"b": list(TRUTH.items())}}).encode(), coco()[:-9]]
)
def test_labels_that_cannot_be_read_do_not_make_cameras_the_classes(cameras, content):
    (cameras / "labels.json").write_bytes(content)
    with pytest.raises(FirstsightError, match=r"labels\.json"):
        read(cameras)
    assert set(read(cameras, Layout(exclude=("labels.json",))).labels.values) == {"cam0", "cam1"}


def test_the_hubs_parquet_files_give_images_classes_and_splits(tmp_path):
    notes = {"info": {"features": {"image": {"_type": "Image"}, "label": {"names": CLASSES}}}}
    picture().save(content := io.BytesIO(), "png")
    for split, numbers in (("train", [2, 0, -1]), ("test", [1])):
        images = [{"bytes": content.getvalue(), "path": "same.png"}] * len(numbers)
        table = pa.table(
            {"image": images, "label": numbers}, metadata={"huggingface": json.dumps(notes)}
        )
        pq.write_table(table, tmp_path / f"{split}-00000-of-00001.parquet")
    found = read(tmp_path)
    assert list(zip(found.labels.splits, found.labels.values, strict=True)) == [
        ("test", CLASSES[1]),
        ("train", CLASSES[2]),
        ("train", CLASSES[0]),
    ]
    assert found.items == [content.getvalue()] * 3
    assert len(set(found.names)) == 3


def test_a_large_unrelated_table_beside_the_data_is_only_peeked_into(photos, monkeypatch):
    (photos.parent / "sales.csv").write_text("day,total\n" + "monday,12\n" * 50_000)
    monkeypatch.setattr("firstsight.data.folders.tables.open_table", pytest.fail)
    assert not read_with_warnings(photos, Layout()).warnings
