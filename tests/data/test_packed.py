"""CIFAR, IDX and .npz."""

import gzip
import io
import os
import pickle
import struct
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from firstsight import FirstsightError
from firstsight.data.arrays.idx import read_idx
from firstsight.data.dataset import Layout
from tests.helpers import fuzz_rounds, mutated, read, read_with_warnings

IMAGES = np.random.default_rng(0).integers(256, size=(2, 32, 32, 3), dtype=np.uint8)
PLANES = IMAGES.transpose(0, 3, 1, 2).reshape(2, -1)
NAMES = [f"class{i}" for i in range(100)]


def idx(array, kind=8):
    return struct.pack(f">HBB{array.ndim}I", 0, kind, array.ndim, *array.shape) + array.tobytes()


def python2_batch():
    """As the official files are: byte strings throughout, and NumPy's old module name."""
    return (
        b"\x80\x02}(U\x04datacnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b"
        b"\x87R(K\x01K\x02M\x00\x0c\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNN"
        b"J\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89T\x00\x18\x00\x00"
        + PLANES.tobytes()
        + b"tbU\x06labels](K\x03K\x07eu."
    )


def binary_batch(*labels):
    return b"".join(bytes(label) + row.tobytes() for label, row in zip(labels, PLANES, strict=True))


BATCH = {b"data": PLANES, b"labels": [3, 7]}
CIFAR_FORMS = [
    {
        "data_batch_1.bin": binary_batch([3], [7]),
        "batches.meta.txt": "\n".join(NAMES[:10]).encode(),
    },
    {"test.bin": binary_batch([1, 3], [2, 7]), "fine_label_names.txt": "\r\n".join(NAMES).encode()},
    *(
        {"test_batch": batch, "batches.meta": pickle.dumps({"label_names": NAMES[:10]})}
        for batch in (python2_batch(), *(pickle.dumps(BATCH, protocol) for protocol in (2, 4, 5)))
    ),
    {
        "train": pickle.dumps({"data": np.asfortranarray(PLANES), "fine_labels": np.array([3, 7])}),
        "meta": pickle.dumps({b"fine_label_names": [name.encode() for name in NAMES]}),
    },
]


def folder_of(root, files, without=()):
    root.mkdir(exist_ok=True)
    for name, content in files.items():
        (root / name).write_bytes(content)
    return read_with_warnings(root, Layout(exclude=without))


@pytest.mark.parametrize("files", CIFAR_FORMS, ids=range(len(CIFAR_FORMS)))
def test_cifar(tmp_path, files):
    lacking = ("data_batch_[2-5]", "test_batch", "test")
    for data in (folder_of(tmp_path / "unpacked", files, lacking), read(tmp_path, Layout(lacking))):
        np.testing.assert_array_equal(data.items, IMAGES)
        assert list(data.labels.values) == ["class3", "class7"]


def test_a_missing_cifar_batch_stops_the_run(tmp_path):
    with pytest.raises(FirstsightError, match="--exclude data_batch_2"):
        folder_of(tmp_path, CIFAR_FORMS[0])


def test_a_pickle_runs_nothing(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    with pytest.raises(FirstsightError, match=r"asks to run .*mkdir"):
        folder_of(tmp_path, {"test_batch": pickle.dumps({b"data": Trap()})})
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(("suffix", "pack"), [("", bytes), (".gz", gzip.compress), (".gz", bytes)])
def test_idx(tmp_path, suffix, pack):
    files = {
        f"{split}-{kind}-ubyte{suffix}": pack(idx(array))
        for split in ("train", "t10k")
        for kind, array in (("images-idx3", IMAGES[..., 0]), ("labels.idx1", np.uint8([10, 2])))
    }
    data = folder_of(tmp_path, files)
    np.testing.assert_array_equal(data.items[2:], IMAGES[..., :1])
    assert list(data.labels.values) == [10, 2] * 2
    assert list(data.labels.splits) == ["train", "train", "test", "test"]


@given(st.sampled_from([(8, "u1"), (11, ">i2"), (12, ">i4")]), array_shapes(max_dims=4), st.data())
def test_any_idx_array_reads_back(tmp_path, kind, shape, data):
    array = data.draw(arrays(kind[1], shape))
    (tmp_path / "file").write_bytes(idx(array, kind[0]))
    np.testing.assert_array_equal(read_idx(tmp_path / "file"), array)


@pytest.mark.parametrize(("pack", "cause"), [(bytes, "truncated"), (gzip.compress, "would expand")])
def test_an_idx_header_cannot_claim_memory(tmp_path, pack, cause):
    (tmp_path / "file").write_bytes(pack(struct.pack(">HBB3I", 0, 8, 3, 2**31, 28, 28)))
    with pytest.raises(FirstsightError, match=cause):
        read_idx(tmp_path / "file")


def npz(tmp_path, **members):
    np.savez(tmp_path / "data.npz", **members)
    return read_with_warnings(tmp_path / "data.npz", Layout())


@pytest.mark.parametrize("y", [[0, 1], [[0], [1]], [[1, 0], [0, 1]], [0.0, 1.0]])
def test_npz_labels_in_any_usual_form(tmp_path, y):
    data = npz(tmp_path, X_train=PLANES, Y_TRAIN=y, x_val=PLANES, y_val=y)
    assert list(data.labels.values) == [0, 1, 0, 1]
    assert list(data.labels.splits) == ["train", "train", "val", "val"]


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"a": PLANES}, "Expected X and y"),
        ({"X": PLANES, "y": [0]}, "2 rows but 1 labels"),
        ({"X": PLANES, "y": [np.inf, 1]}, "finite numbers"),
        ({"X": PLANES, "y": np.array([{}, {}])}, "Python objects"),
        ({"X": [[0.0], [np.inf]], "y": [0, 1]}, "Row 1 contains NaN, infinity"),
        ({"x_train": PLANES, "y_train": [0, 1], "x_test": IMAGES, "y_test": [0, 1]}, "different"),
    ],
)
def test_bad_npz_files_name_their_cause(tmp_path, members, cause):
    with pytest.raises(FirstsightError, match=cause):
        npz(tmp_path, **members)


def test_an_archive_may_not_expand_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("firstsight.data.limits.EXPANSION_FREE_BYTES", 1000)
    np.savez_compressed(tmp_path / "data.npz", X=np.zeros((2, 100_000)), y=[0, 1])
    with pytest.raises(FirstsightError, match="would expand"):
        read(tmp_path / "data.npz", Layout())


def test_an_array_header_cannot_claim_memory(tmp_path):
    header = io.BytesIO()
    description = {"descr": "<f8", "fortran_order": False, "shape": (10**9, 10**3)}
    np.lib.format.write_array_header_1_0(header, description)
    with zipfile.ZipFile(tmp_path / "data.npz", "w") as archive:
        for name in "Xy":
            archive.writestr(f"{name}.npy", header.getvalue())
    with pytest.raises(FirstsightError, match="shorter than its shape"):
        read(tmp_path / "data.npz", Layout())


IDX_FORMS = [
    {
        "train-images-idx3-ubyte": pack(idx(IMAGES[:, :3, :3, 0])),
        "train-labels-idx1-ubyte": pack(idx(np.uint8([0, 1]))),
    }
    for pack in (bytes, gzip.compress)
]


@pytest.mark.parametrize("forms", [IDX_FORMS, CIFAR_FORMS], ids=["idx", "cifar"])
def test_fuzzed_files_raise_only_our_errors(tmp_path, forms):
    refused = 0
    for random in fuzz_rounds(400):
        files = dict(forms[form := random.integers(len(forms))])
        victim = random.choice(list(files))
        files[victim], refused = mutated(files[victim], random), refused + 1
        with suppress(FirstsightError):
            data, refused = folder_of(tmp_path / str(form), files), refused - 1
            assert len(data.items) == len(data.labels.values)
    assert refused > 100
