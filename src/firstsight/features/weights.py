"""The table of published backbones, and checks that files are those a model was trained on."""

import hashlib
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from firstsight.errors import FirstsightError, damage_in
from firstsight.utils.files import replacing

WEIGHTS, CONFIG = "model.safetensors", "config.json"


class WeightsUnavailable(FirstsightError):
    """The weights are not on this machine, and cannot be downloaded now."""


class Half(NamedTuple):
    """SigLIP's tensors for images or for text, in a file of their own. See halves.py."""

    sha256: str
    size: int


class Vocabulary(NamedTuple):
    """A SentencePiece model."""

    name: str
    sha256: str
    tokens: int


class Published(NamedTuple):
    kind: str  # of the extractor that reads it
    repository: str
    revision: str
    sha256: str  # of the publisher's whole file
    size: int  # of that file, in bytes
    width: int
    halves: Mapping[str, Half] = {}
    vocabulary: Vocabulary | None = None
    resample: str = "bicubic"  # as its publisher resizes
    outer_bytes: int = 0  # of an export, for its embedding and its pools

    def files(self, half: str) -> list[tuple[str, str, int]]:
        """The name, hash and size of each file that holds that half. The smallest is first."""
        whole = WEIGHTS, self.sha256, self.size
        return [(f"{half}.safetensors", *self.halves[half]), whole] if self.halves else [whole]


PUBLISHED = {
    "dinov2-small": Published(
        "dinov2",
        "facebook/dinov2-small",
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
        88_249_960,
        384,
        outer_bytes=1_800_000,
    ),
    "dinov2-base": Published(
        "dinov2",
        "facebook/dinov2-base",
        "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
        "d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
        346_345_912,
        768,
        outer_bytes=5_000_000,
    ),
    "siglip-base": Published(
        "siglip",
        "google/siglip-base-patch16-224",
        "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
        "2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8",
        812_672_320,
        768,
        {
            "vision": Half(
                "365731d54eb6bb9f10e943e9175a210e6fe385eadd2b4898c1914693e9f28c03", 371_561_656
            ),
            "text": Half(
                "065b08eb43f9dc006e78d45d1e1d8c8935b3a0d135f4f9c1f91ab59be7d6de59", 441_110_368
            ),
        },
        Vocabulary(
            "spiece.model",
            "1e5036bed065526c3c212dfbe288752391797c4bb1a284aa18c9a0b23fcaf8ec",
            32_000,
        ),
        outer_bytes=8_500_000,
    ),
    "siglip2-base": Published(
        "siglip",
        "google/siglip2-base-patch16-224",
        "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
        "612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b",
        1_500_800_904,
        768,
        {
            "vision": Half(
                "deb38328ad092a7b208b63a43f99636465a394a32b86445ce005dbb68995a1ad", 371_561_656
            ),
            "text": Half(
                "8bb18bd978aeeb720086e2e7fcf66269bd45a442fbbf51940efb5ccc1370bb0b", 1_129_238_536
            ),
        },
        Vocabulary(
            "tokenizer.model",
            "61a7b147390c64585d6c3543dd6fc636906c9af3865a5548f27f31aee1d4c8e2",
            256_000,
        ),
        resample="bilinear",
        outer_bytes=8_500_000,
    ),
}


def published_with(sha256: str) -> Published | None:
    """The backbone whose file, whole or its vision half, has that hash."""
    for published in PUBLISHED.values():
        if any(sha256 == digest for _, digest, _ in published.files("vision")):
            return published
    return None


def in_hub_cache(repository: str, revision: str | None, name: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    path = try_to_load_from_cache(repository, name, revision=revision)
    return Path(path) if isinstance(path, str) else None


def is_downloaded(published: Published, half: str = "vision") -> bool:
    """By the size alone, which is quick and tells a truncated file."""
    for name, _, size in published.files(half):
        path = in_hub_cache(published.repository, published.revision, name)
        if path and path.stat().st_size == size:
            return True
    return False


def copy_files(source: Path, names: list[str], folder: Path) -> None:
    for name in names:
        with replacing(folder / name) as draft:
            shutil.copyfile(source / name, draft)


def check_revision(repository: object, revision: object) -> None:
    if not re.fullmatch("[0-9a-f]{40}", str(revision)):
        raise FirstsightError(f"{revision!r} is not a revision of {repository}.")


def file_hash(path: Path) -> str:
    with damage_in(path, "a backbone's weights"), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_hash(path: Path, expected: str, *equivalents: str) -> None:
    if (actual := file_hash(path)) not in (expected, *equivalents):
        raise FirstsightError(
            f"The backbone's weights in {path} differ from those that the model was trained on "
            f"(SHA-256 {actual[:12]}, not {expected[:12]}). Restore them, or train again."
        )
