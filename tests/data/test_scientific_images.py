import io
import threading
import time

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import firstsight
from firstsight.data.decoding.decode import decode, has_more_frames
from firstsight.utils.budget import Budget
from tests.helpers import picture

COLOUR = np.array(picture(size=(12, 9)))
COLOUR[0, 0], COLOUR[0, 1] = 0, 255
GREY = COLOUR[..., 0]


def tiff(values, **options):
    tifffile.imwrite(buffer := io.BytesIO(), values, **options)
    return buffer.getvalue()


def deep(values, bits=16):
    return np.rint(values / 255 * (2**bits - 1)).astype(np.uint16)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (tiff(deep(COLOUR).transpose(2, 0, 1), photometric="rgb", planarconfig="separate"), COLOUR),
        (tiff(np.float32(GREY / 255), byteorder=">", compression="deflate"), GREY),
        (tiff(np.float32(COLOUR / 255), photometric="rgb"), COLOUR),
        (tiff(GREY * np.uint32(0x01010101)), GREY),
        (tiff((GREY - np.int16(128)).astype(np.int8)), GREY),
        (tiff(65535 - deep(GREY), photometric="miniswhite"), GREY),
        (tiff(deep(GREY), compression="lzw"), GREY),
        *((tiff(deep(COLOUR, bits), photometric="rgb"), COLOUR) for bits in (8, 10, 12)),
        *((imagecodecs.png_encode(deep(COLOUR, bits)), COLOUR) for bits in (8, 12, 16)),
    ],
    ids=lambda _: "",
)
def test_deep_files_give_the_picture_that_they_hold(content, expected):
    np.testing.assert_allclose(decode(content), Image.fromarray(expected).convert("RGB"), atol=1)


@pytest.mark.parametrize(
    ("tags", "size"),
    [
        (b"junk", (12, 9)),
        # Turned by a quarter, beside a resolution that is mistyped as text.
        (
            b"MM\0*\0\0\0\x08\0\x02\x01\x12\0\x03\0\0\0\x01\0\x06\0\0"
            b"\x01\x1a\0\x02\0\0\0\x0372\0\0\0\0\0\0",
            (9, 12),
        ),
    ],
)
def test_a_bad_exif_block_does_not_spoil_a_photo(tags, size):
    Image.fromarray(COLOUR).save(buffer := io.BytesIO(), "jpeg", exif=b"Exif\0\0" + tags)
    assert decode(buffer.getvalue()).size == size


def test_more_pages_are_named(photos):
    (photos / "red/stack.tif").write_bytes(tiff(np.stack([GREY] * 2), photometric="minisblack"))
    (photos / "red/plain.tif").write_bytes(tiff(COLOUR))
    assert not has_more_frames(photos / "red/plain.tif")
    run = firstsight.train(photos, features="pixels", classifier="knn", test_size=0)
    (finding,) = (f for f in run.contents.findings if f.code == "more-frames")
    assert finding.images == ["red/stack.tif"]


def test_threads_stay_within_a_budget_and_an_oversized_job_runs_alone():
    budget, running, seen = Budget(10), [], []

    def work(amount):
        with budget.taking(amount):
            running.append(amount)
            seen.append(list(running))
            time.sleep(0.01)
            running.remove(amount)

    threads = [threading.Thread(target=work, args=[n]) for n in (6, 6, 4, 50, 4, 6)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert len(seen) == 6
    assert all(sum(amounts) <= 10 or amounts == [50] for amounts in seen)
