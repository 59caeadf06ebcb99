"""Any pretrained model of timm's, with the preprocessing that it was trained for."""

import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from PIL import Image

from firstsight.errors import FirstsightError, damage_in, import_extra
from firstsight.features.extractor import Extractor
from firstsight.features.hub import first_hub_file
from firstsight.features.weights import (
    WEIGHTS,
    check_hash,
    check_revision,
    copy_files,
    file_hash,
)

PREFIX = "timm:"
_PICKLED = "pytorch_model.bin"  # all that some repositories have; timm unpickles only tensors
_entering, _threads_before = threading.Lock(), list[int]()
_PREPROCESSING = ("interpolation", "mean", "std", "crop_pct", "crop_mode")


@dataclass(frozen=True)
class Timm(Extractor):
    """The features are the pooled ones that the model's own classifier reads."""

    kind: ClassVar = "timm"
    default_scale: ClassVar = "whiten"
    is_backbone: ClassVar = True

    height: int
    model: str  # the architecture and the tag of its weights
    revision: str
    sha256: str
    preprocessing: dict[str, Any]
    path: str | None = None  # a folder with the weights, in place of the hub

    def __post_init__(self) -> None:
        self._check_size(self.size, 16)
        self._check_size(self.height, 16)
        # A model file must not be able to start just any download.
        if not re.fullmatch(r"\w+\.[\w.-]+", self.model):
            raise FirstsightError(f"{self.model!r} is not the name of a timm model.")
        check_revision(self.model, self.revision)
        if set(self.preprocessing) != set(_PREPROCESSING):
            raise FirstsightError(f"The preprocessing must give {', '.join(_PREPROCESSING)}.")

    @classmethod
    def named(cls, name: str, size: int | None) -> "Timm":
        timm = _timm()
        name = re.sub(r"^(hf[-_]hub:)?timm/", "", name.removeprefix(PREFIX))
        architecture = name.partition(".")[0]
        known = timm.list_pretrained(f"{architecture}.*") if architecture.isidentifier() else []
        if not known or name not in (architecture, *known):
            hint = f"It has {', '.join(known[:5])}" if known else "Try timm:resnet18.a1_in1k"
            raise FirstsightError(f"timm has no pretrained model named {name!r}. {hint}.")
        config = timm.get_pretrained_cfg(name)
        model, (_, height, width) = f"{architecture}.{config.tag}", config.input_size
        weights = _from_hub(model, None)
        preprocessing = {key: np.asarray(getattr(config, key)).tolist() for key in _PREPROCESSING}
        if size is not None:
            width, height = size, round(size * height / width)
        return cls(width, height, model, weights.parent.name, file_hash(weights), preprocessing)

    @property
    def name(self) -> str:
        return PREFIX + self.model

    def with_weights_in(self, folder: Path) -> Self:
        weights = self._weights()
        copy_files(weights.parent, [weights.name], folder)
        return replace(self, path=str(folder))

    def _weights(self) -> Path:
        if self.path:
            pickled = Path(self.path, _PICKLED)
            path = pickled if pickled.exists() else Path(self.path, WEIGHTS)
        else:
            path = _from_hub(self.model, self.revision)
        check_hash(path, self.sha256)
        return path

    def prepare(self) -> None:
        _ = self._network, self._preprocess

    def __call__(self, image: Image.Image) -> np.ndarray:
        return next(self.each([image]))

    def each(self, images: Iterable[Image.Image]) -> Iterator[np.ndarray]:
        """Batches are padded to one size, so that no image's features depend on the others."""
        torch = import_extra("torch", "torch", PREFIX)
        size = self.images_in_task
        inputs = [self._preprocess(image) for image in images]
        for start in range(0, len(inputs), size):
            batch = inputs[start : start + size]
            padded = torch.stack(batch + batch[:1] * (size - len(batch)))
            try:
                with torch.inference_mode(), _one_thread(torch):
                    output = self._network(padded.to(self.device)).float().cpu().numpy()
            except (RuntimeError, AssertionError) as error:
                raise FirstsightError(f"{self.name} fails at size {self.size}: {error}") from error
            yield from output.reshape(size, -1)[: len(batch)]

    @cached_property
    def _network(self) -> Any:
        timm, torch = _timm(), import_extra("torch", "torch", PREFIX)
        if self.device == "cuda" and not torch.cuda.is_available():
            raise FirstsightError("--device cuda needs an NVIDIA GPU, and PyTorch finds none.")
        weights = self._weights()
        source = {"file": str(weights), "custom_load": False}  # or it expects the original format
        with damage_in(weights, f"weights that this timm can run at size {self.size}"):
            is_fixed = timm.get_pretrained_cfg(self.model).fixed_input_size
            network = timm.create_model(
                self.model, pretrained=True, pretrained_cfg_overlay=source,
                num_classes=0, **({"img_size": (self.height, self.size)} if is_fixed else {}),
            )  # fmt: skip
        return network.eval().to(self.device)

    @cached_property
    def _preprocess(self) -> Any:
        with damage_in(self.name, "preprocessing that timm knows"):
            return _timm().data.create_transform((3, self.height, self.size), **self.preprocessing)


def _from_hub(model: str, revision: str | None) -> Path:
    """From the repository that timm names, which is not always timm's own."""
    with damage_in(model, "a model that this timm knows"):
        config = _timm().get_pretrained_cfg(model)
        repository = config.hf_hub_id
    if not repository:
        raise FirstsightError(
            f"The weights of {model} are not on the Hugging Face hub, but at {config.url}. Choose "
            "another model, or export this one to ONNX and give the .onnx file as --features."
        )
    return first_hub_file(repository, revision, [WEIGHTS, _PICKLED])


@contextmanager
def _one_thread(torch: Any) -> Iterator[None]:
    """Each of our threads has an image of its own. The last to leave restores PyTorch's setting."""
    with _entering:
        _threads_before.append(torch.get_num_threads())
        torch.set_num_threads(1)
    try:
        yield
    finally:
        with _entering:
            before = _threads_before.pop()
            if not _threads_before:
                torch.set_num_threads(before)


def _timm() -> Any:
    return import_extra("timm", "torch", f"--features {PREFIX}NAME")
