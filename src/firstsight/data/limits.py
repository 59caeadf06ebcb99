"""Sizes past which input is refused before any memory is spent on it."""

from firstsight.errors import FirstsightError

PIXELS = 256_000_000  # the largest phone cameras have 200 million
SIDE = 1_000_000  # resizing takes memory by the length of a side
FRAMES = 1_000_000  # nine hours at 30 a second
FRAME_PIXELS = 8192 * 8192  # a decoder holds a score of frames at once
IMAGE_FILE_BYTES = 2 << 30
DECODING_BYTES = 1 << 30  # for all threads together; a larger picture is decoded alone
CLASSES = 50_000
EXPANSION = 200  # real pixels and vectors compress 2 to 10 times
EXPANSION_FREE_BYTES = 256 << 20


def check_expansion(name: object, packed: int, unpacked: int) -> None:
    if unpacked > max(EXPANSION_FREE_BYTES, EXPANSION * packed):
        raise FirstsightError(
            f"{name} would expand from {packed:,} to {unpacked:,} bytes, past the limit of "
            f"{EXPANSION} times. If it is sound, save it uncompressed."
        )
