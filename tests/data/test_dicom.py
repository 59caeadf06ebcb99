import io
import logging
import shutil
import sys
import warnings
from pathlib import Path

import numpy as np
import pydicom
import pytest
from pydicom.dataset import Dataset

import firstsight
from firstsight.data.dataset import Layout
from firstsight.data.decoding.decode import decode
from firstsight.errors import UnreadableImage
from tests.helpers import QUICK, QUICK_FLAGS, picture, read

SAMPLES = Path(pydicom.__file__).parent / "data" / "test_files"


def dicom(values, kind="MONOCHROME2", bits=12, **fields):
    file = Dataset()
    file.SOPClassUID, file.SOPInstanceUID = "1.2.840.10008.5.1.4.1.1.7", "2.25.1"
    file.set_pixel_data(np.asarray(values, np.uint16), kind, bits, generate_instance_uid=False)
    with warnings.catch_warnings(action="ignore"):
        file.update(fields)
        file.save_as(content := io.BytesIO(), enforce_file_format=True)
    return content.getvalue()


def scans(root, count=24, first=0, **fields):
    """Two for each patient, with no suffix."""
    for n in range(first, first + count):
        label = ["dark", "light"][n // 2 % 2]
        values = np.asarray(picture(seed=n))[..., 0] * np.uint16(4 if label == "dark" else 12)
        own = {"PatientID": f"SECRET{n // 2}", "StudyInstanceUID": f"SECRET.{n // 4}"} | fields
        (root / label).mkdir(parents=True, exist_ok=True)
        (root / label / f"IM{n:04}").write_bytes(dicom(values, Manufacturer="SECRET", **own))
    return root


def item(**fields):
    (dataset := Dataset()).update(fields)
    return [dataset]


RESCALE = {"RescaleSlope": 2, "RescaleIntercept": -1000}
WINDOW = {"WindowCenter": [100, 5], "WindowWidth": [400, 9]}
ENHANCED = item(
    PixelValueTransformationSequence=item(**RESCALE), FrameVOILUTSequence=item(**WINDOW)
)


@pytest.mark.parametrize(
    ("values", "kind", "fields", "expected"),
    [
        ([0, 550, 700], "MONOCHROME2", RESCALE | WINDOW, [0, 128, 255]),
        ([0, 550, 700], "MONOCHROME1", RESCALE | WINDOW, [255, 127, 0]),
        ([0, 550, 700], "MONOCHROME2", {"SharedFunctionalGroupsSequence": ENHANCED}, [0, 128, 255]),
        ([0, 1028, 4095], "MONOCHROME1", {}, [255, 191, 0]),
        ([0, 1028, 4095], "MONOCHROME2", {"WindowCenter": 0, "WindowWidth": 0}, [0, 64, 255]),
    ],
)
def test_grey_is_shown_as_a_viewer_shows_it(values, kind, fields, expected):
    assert np.asarray(decode(dicom([values], kind, **fields)))[0, :, 0].tolist() == expected


@pytest.mark.parametrize(
    ("twin", "names", "tolerance"),
    [
        ("MR_small", "MR_small_RLE MR_small_bigendian MR_small_implicit MR_small_jp2klossless", 0),
        ("MR_small", "MR_small_jpeg_ls_lossless", 0),
        ("SC_rgb_rle", "SC_rgb_jpeg_gdcm SC_rgb_rle_16bit SC_rgb_gdcm_KY", 0),
        ("SC_rgb_rle", "SC_rgb_jpeg_dcmtk SC_rgb_jls_lossy_line SC_ybr_full_422_uncompressed", 3),
    ],
)
def test_every_encoding_gives_the_same_picture(twin, names, tolerance):
    expected = np.asarray(decode(SAMPLES / f"{twin}.dcm"), int)
    for name in names.split():
        assert np.abs(decode(SAMPLES / f"{name}.dcm") - expected).mean() <= tolerance, name


@pytest.mark.parametrize("name", ["JPGExtended", "examples_palette", "image_dfl", "CT_small"])
def test_other_kinds_give_a_visible_picture(name):
    assert np.ptp(decode(SAMPLES / f"{name}.dcm")) > 50


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: SAMPLES / "MR_truncated.dcm", "damaged"),
        (lambda: SAMPLES / "rtplan.dcm", "no picture"),
        (lambda: dicom([[0]], Rows=60_000, Columns=60_000), "256,000,000 pixels"),
        (lambda: dicom([[0]], NumberOfFrames=2_000_000), "1,000,000 frames"),
    ],
)
def test_files_that_cannot_be_used_name_the_cause(content, cause):
    with pytest.raises(UnreadableImage, match=cause):
        decode(content())


def test_a_patient_stays_in_one_split_and_no_header_is_passed_on(tmp_path, command, caplog):
    data, output = scans(tmp_path / "data"), tmp_path / "run"
    with caplog.at_level(logging.DEBUG), warnings.catch_warnings(record=True) as caught:
        status, *printed = command("train", data, "-o", output, "--test-size", 0.3, *QUICK_FLAGS)
    assert status == 0
    written = [path.read_bytes().decode("latin-1") for path in output.iterdir()]
    assert "SECRET" not in "".join([*printed, *written, caplog.text, *map(str, caught)])

    shutil.rmtree(data)
    later = scans(scans(tmp_path / "later", 8, 100), 1, 200, PatientID="SECRET0")
    scans(later, 1, 202, PatientID="SECRET1")
    run = firstsight.train(scans(data), test_size=0, **QUICK)
    assert sorted(map(len, run.contents.related)) == [2] * 12
    assert firstsight.evaluate(run, later).contents.leaks == [["dark/IM0200"], ["light/IM0202"]]


def test_studies_stand_for_patients_who_have_one_id(tmp_path):
    scans(tmp_path, 12, PatientID="Anonymized")
    assert len(set(read(tmp_path).labels.groups)) == 3
    assert not read(tmp_path, Layout(group_column="none")).labels.groups.any()


def test_a_missing_extra_is_one_message(tmp_path, saved_run, command, monkeypatch):
    scans(tmp_path / "data", 4)
    monkeypatch.setitem(sys.modules, "pydicom", None)
    for arguments in (["train", "-o", tmp_path / "run", *QUICK_FLAGS], ["predict", saved_run]):
        status, output, errors = command(*arguments, tmp_path / "data")
        assert (status, output, errors.count(".[dicom]")) == (2, "", 1)
