"""Getting a backbone's files, and making sure that they are the ones a model was trained on."""

import hashlib
import re
import shutil
from pathlib import Path
from typing import NamedTuple

from firstsight.errors import FirstsightError, damage_in
from firstsight.utils.files import replacing

WEIGHTS, CONFIG = "model.safetensors", "config.json"


class Published(NamedTuple):
    kind: str  # of the extractor that reads it
    repository: str
    revision: str
    sha256: str
    size: int  # of the download, in bytes
    width: int
    work: float  # for one patch, where an image through dinov2-small at 224 pixels is 1


PUBLISHED = {
    "dinov2-small": Published(
        "dinov2",
        "facebook/dinov2-small",
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
        88_249_960,
        384,
        1 / 256,
    ),
    "dinov2-base": Published(
        "dinov2",
        "facebook/dinov2-base",
        "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
        "d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
        346_345_912,
        768,
        3.2 / 256,
    ),
    "siglip-base": Published(
        "siglip",
        "google/siglip-base-patch16-224",
        "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
        "2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8",
        812_672_320,
        768,
        2.4 / 196,
    ),
}


def is_downloaded(repository: str, revision: str | None) -> bool:
    from huggingface_hub import try_to_load_from_cache

    return isinstance(try_to_load_from_cache(repository, WEIGHTS, revision=revision), str)


def from_hub(
    repository: str, revision: str | None = None, names: tuple[str, ...] = (CONFIG, WEIGHTS)
) -> Path:
    """The folder of a snapshot. The network is used only for files not yet downloaded."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    for name in names:
        path = try_to_load_from_cache(repository, name, revision=revision)
        try:
            if not isinstance(path, str):
                path = hf_hub_download(repository, name, revision=revision)
        except Exception as error:  # the hub, its HTTP client and the disk all raise their own
            raise FirstsightError(
                f"Cannot get the weights of {repository} from the Hugging Face hub "
                f"({str(error).partition(chr(10))[0][:200]}). Check the network. To use a model "
                "without one, first run `firstsight export --with-weights` on a machine that has "
                "one. To train without one, use --features hog or a folder of weights."
            ) from error
        folder = Path(str(path)).parent
        revision = folder.name
    return folder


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


def check_hash(path: Path, expected: str) -> None:
    if (actual := file_hash(path)) != expected:
        raise FirstsightError(
            f"The backbone's weights in {path} differ from those that the model was trained on "
            f"(SHA-256 {actual[:12]}, not {expected[:12]}). Restore them, or train again."
        )
