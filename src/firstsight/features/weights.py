"""Getting a backbone's files, and making sure that they are the ones a model was trained on."""

import hashlib
import re
from pathlib import Path

from firstsight.errors import FirstsightError, damage_in

WEIGHTS, CONFIG = "model.safetensors", "config.json"


def from_hub(repository: str, revision: str | None = None) -> Path:
    """The folder of a snapshot. The network is used only for files not yet downloaded."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    for name in (CONFIG, WEIGHTS):
        path = try_to_load_from_cache(repository, name, revision=revision)
        try:
            if not isinstance(path, str):
                path = hf_hub_download(repository, name, revision=revision)
        except Exception as error:  # the hub, its HTTP client and the disk all raise their own
            raise FirstsightError(
                f"Cannot get the weights of {repository} from the Hugging Face hub "
                f"({str(error).partition(chr(10))[0][:200]}). Check the network, give a folder of "
                "weights as --features, or train with --features hog, which needs no download."
            ) from error
        folder = Path(str(path)).parent
        revision = folder.name
    return folder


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
