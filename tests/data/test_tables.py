import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firstsight import FirstsightError
from firstsight.data.dataset import Layout
from firstsight.data.reading import Sources, read_sources
from firstsight.utils.spreadsheet import cell
from tests.helpers import read, read_with_warnings, save

CLEAN = {"pics/1.jpg": "cat", "pics/2.jpg": "dog", "pics/3.png": "cat"}


@pytest.fixture
def table(tmp_path):
    for name in CLEAN:
        save(tmp_path / name)

    def read_text(text, encoding="utf-8", **layout):
        (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
        return read_with_warnings(tmp_path / "labels.csv", Layout(**layout))

    return read_text


def labels(dataset):
    return dict(zip(dataset.names, dataset.labels.values, strict=True))


@pytest.mark.parametrize(
    "text",
    [
        "image,label\npics/1.jpg,cat\npics/2.jpg,dog\npics/3.png,cat",
        "\ufeffImage;LABEL\r\n1.jpg;cat\r\n\r\n;\r\n2.jpg;dog\r\n3.png;cat\r\n",
        "file name\tclass\r1.jpg\tcat\r2.jpg\tdog\r3.png\tcat\r",
        'Labels, 2026\nExported,today\n\n image , label \n 1.jpg , "cat"\n2.JPG,dog \n3.png,cat',
        "sep=;\nphoto;notes;species\n1.jpg;a, b;cat\n2.jpg;c, d;dog\n3.png;e, f;cat",
        "id,label\n1,cat\n2,dog\n3,cat",
        ",filename,label,\n3,1.jpg,cat,\n1,2.jpg,dog,\n2,3.png,cat,",
        "path,label\n.\\pics\\1.jpg,cat\npics\\2,dog\nC:\\Users\\me\\pics\\3.png,cat",
        "1.jpg,cat\n2.jpg,dog\n3.png,cat",
        "Tier,Bild\ncat,1.jpg\ndog,2.jpg\ncat,3.png",
        "image,label\n1.jpg,cat\nimage,label\n2.jpg,dog\n3.png,cat\n1.jpg,cat",
    ],
)
def test_every_way_of_saving_gives_the_clean_table(table, text):
    data = table(text)
    assert labels(data) == CLEAN
    assert not data.skipped


def test_labels_stay_text(table):
    for names in (["NA", "None", "EU"], ["007", "7", "1.0"]):
        rows = "".join(f"{i},{name}\n" for i, name in enumerate(names, start=1))
        assert list(table(f"image,label\n{rows}").labels.values) == names


def test_flags_name_the_columns_where_the_header_does_not(table):
    text = "a,b,c\n1.jpg,x,cat\n2.jpg,y,dog\n3.png,z,cat"
    with pytest.raises(FirstsightError, match=r"--label-column.*a, b, c"):
        table(text)
    assert labels(table(text, image_column="A", label_column="c")) == CLEAN
    assert labels(table(text, label_column="3")) == CLEAN
    with pytest.raises(FirstsightError, match="no columns of that name"):
        table(text, label_column="d")


def test_faulty_rows_are_counted_and_named(table, tmp_path):
    for name in ("4.jpg", "5.jpg"):
        save(tmp_path / name)
    data = table("image,label\n9.jpg,cat\n1.jpg,cat\n2.jpg,\n3.png,cat\n3.png,dog\n4.jpg,dog")
    assert labels(data) == {"4.jpg": "dog", "pics/1.jpg": "cat"}
    assert {skip.path: skip.reason for skip in data.skipped} == {
        "9.jpg": "in the table, but there is no such file",
        "5.jpg": "has no row in the table",
        "pics/2.jpg": "has no label in the table",
        "pics/3.png": "has more than one label",
    }


@pytest.mark.parametrize(
    ("text", "encoding", "cause"),
    [
        ("image,label\n1.jpg,café", "cp1252", "CSV UTF-8"),
        ("image,label\n1.jpg,cat", "utf-16", "CSV UTF-8"),
        ("image,label\n1.jpg,cat, tabby", "utf-8", "line 2.*quotes"),
        ('image,label\n1.jpg,"cat\n2.jpg,dog', "utf-8", "quote left open"),
        ("image,label\n7.jpg,cat\n8.jpg,dog", "utf-8", "--images"),
        ("image,label,class\n1.jpg,a,b", "utf-8", "--label-column"),
        ("", "utf-8", "needs a column"),
    ],
)
def test_what_is_ambiguous_names_its_cause(table, text, encoding, cause):
    with pytest.raises(FirstsightError, match=cause):
        table(text, encoding)


def test_a_name_that_fits_two_files_is_refused(table, tmp_path):
    save(tmp_path / "more/1.jpg")
    with pytest.raises(FirstsightError, match=r"line 2.*more/1.jpg, pics/1.jpg"):
        table("image,label\n1.jpg,cat")
    assert labels(table("image,label\n1.jpg,cat", images=str(tmp_path / "more"))) == {
        "1.jpg": "cat"
    }


def test_flags_name_the_groups_and_what_is_no_class(table):
    text = "image,label,owner\n1.jpg,cat,7\n2.jpg,blurred,7\n3.png,cat,8"
    data = table(text, ignore_label=("Blurred",), group_column="owner")
    assert list(data.labels.groups) == ["7", "8"]
    assert not data.warnings


@pytest.mark.parametrize("note", ['"seen indoors', '"a" and "b"', '5" wide', '"two\nlines"'])
def test_a_quote_in_a_tab_separated_note_swallows_nothing(table, note):
    text = f'image\tlabel\tnote\n1.jpg\tcat\t{note}\n2.jpg\tdog\t\n3.png\t"cat"\tends in"'
    assert labels(table(text)) == CLEAN


def test_a_quote_that_is_left_open_in_a_csv_is_an_error(table):
    with pytest.raises(FirstsightError, match="quote left open"):
        table('image,label,note\n1.jpg,cat,"big\n2.jpg,dog,\n3.png,cat,')


def test_a_split_column(table):
    data = table("image,label,Split\n1.jpg,cat,Train\n2.jpg,dog,valid\n3.png,cat,test")
    assert list(data.labels.splits) == ["train", "val", "test"]


def test_two_tables_share_one_folder_without_complaint(table, tmp_path):
    table("image,label\n1.jpg,cat\n2.jpg,dog")
    (tmp_path / "test.csv").write_text("image,label\n3.png,cat")
    data = read_sources(Sources(tmp_path / "labels.csv", test=tmp_path / "test.csv"), Layout())
    assert list(data.labels.splits == "test") == [False, False, True]
    assert not data.skipped


texts = st.text("ab é猫,;\"'=1", min_size=1).map(str.strip).filter(bool)


@given(st.lists(texts, min_size=3, max_size=3), st.sampled_from(",;\t"), st.booleans())
def test_any_labels_read_back(table, tmp_path, names, separator, quote_all):
    with (tmp_path / "any.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=separator, quoting=int(quote_all))
        writer.writerows([("image", "label"), *zip(CLEAN, map(cell, names), strict=True)])
    assert (
        list(read(tmp_path / "any.csv", Layout(keep=("all",), target="classes")).labels.values)
        == names
    )


def test_an_empty_label_column_is_not_replaced_by_another(table):
    with pytest.raises(FirstsightError, match=r"'label' of .* is empty"):
        table("image,label,notes\n1.jpg,,blurry\n2.jpg,,dark")
    with pytest.raises(FirstsightError, match="no rows under it"):
        table("image,label\n")


def test_a_guessed_label_column_is_named(table):
    assert "column 'notes'" in table("image,notes\n1.jpg,blurry\n2.jpg,dark").warnings[0]
    assert not table("image,notes\n1.jpg,a\n2.jpg,b", label_column="notes").warnings


def test_labels_that_only_look_alike(table):
    assert labels(table("image,label\n1.jpg,cat\0\n2.jpg,dog\n3.png,cat")) == CLEAN
    for twin in ("cat.", "ｃａｔ"):
        assert labels(table(f"image,label\n1.jpg,cat\n2.jpg,dog\n3.png,{twin}")) == CLEAN
