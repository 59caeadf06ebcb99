"""A user's own backbone, as an .onnx file."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from firstsight.errors import FirstsightError, damage_in
from firstsight.features.extractor import IMAGENET_MEAN, IMAGENET_STD, Extractor, squashed
from firstsight.features.graph import open_session
from firstsight.features.weights import check_hash, file_hash

_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(uint8)": np.uint8}


@dataclass(frozen=True)
class OwnOnnx(Extractor):
    """The whole image is resized to `size` × `height`. Floats are (byte - mean) / std."""

    kind: ClassVar = "onnx"
    default_scale: ClassVar = "whiten"
    is_backbone: ClassVar = True

    height: int
    path: str
    sha256: str
    mean: list[float]
    std: list[float]
    data_sha256: str | None = None  # of the weights that it keeps in other files

    def __post_init__(self) -> None:
        self._check_size(self.size, 1)
        self._check_size(self.height, 1)
        if np.array([self.mean, self.std], float).shape != (2, 3) or not all(self.std):
            raise FirstsightError("A backbone's mean and std need three numbers each.")

    @classmethod
    def at(cls, path: Path, size: int | None) -> "OwnOnnx":
        digest, shape = file_hash(path), _image_input(open_session(str(path)), path).shape
        fixed = [
            n if isinstance(n, int) else None for n in (shape[2:] if shape[1] == 3 else shape[1:3])
        ]
        if size and fixed[1] not in (None, size):
            raise FirstsightError(
                f"{path} takes only images {fixed[1]} pixels wide, so --size cannot be {size}."
            )
        height, width = (side or size or 224 for side in fixed)
        mean, std = IMAGENET_MEAN, IMAGENET_STD
        if (settings := path.with_name("preprocessor_config.json")).is_file():
            with damage_in(settings, "a preprocessor's settings"):
                given = json.loads(settings.read_bytes())
                mean, std = (
                    255 * np.broadcast_to(given[key], 3) for key in ("image_mean", "image_std")
                )
        return cls(
            width,
            height,
            str(path.resolve()),
            digest,
            mean.tolist(),
            std.tolist(),
            _data_hash(path),
        )

    @property
    def name(self) -> str:
        return self.path

    def prepare(self) -> None:
        _ = self._session

    def __call__(self, image: Image.Image) -> np.ndarray:
        wanted = _image_input(self._session, self.path)
        pixels = np.asarray(squashed(image, self.size, self.height))[None]
        if _TYPES[wanted.type] != np.uint8:
            pixels = ((pixels - self.mean) / self.std).astype(_TYPES[wanted.type])
        if wanted.shape[1] == 3:
            pixels = np.ascontiguousarray(pixels.transpose(0, 3, 1, 2))
        try:
            output = self._session.run(None, {wanted.name: pixels})[0].astype(np.float32)
        except Exception as error:  # its exceptions share no base class
            raise FirstsightError(
                f"{self.path} fails on an image of shape {pixels.shape}: {error}"
            ) from error
        if not np.isfinite(output).all():
            raise FirstsightError(f"{self.path} gives NaN or infinity.")
        if output.ndim == 4:  # a feature map, laid out as the input is
            return output[0].mean(axis=(1, 2) if wanted.shape[1] == 3 else (0, 1))
        if output.ndim == 3:  # tokens, of which the first is the class token
            return np.concatenate([output[0, 0], output[0].mean(axis=0)])
        return output.ravel()

    @cached_property
    def _session(self) -> Any:
        check_hash(Path(self.path), self.sha256)
        if self.data_sha256 and self.data_sha256 != _data_hash(Path(self.path)):
            raise FirstsightError(
                f"The weights beside {self.path} differ from those that the model was trained on. "
                "Restore them, or train again."
            )
        return open_session(self.path, self.device)


def _data_hash(path: Path) -> str | None:
    import onnx

    with damage_in(path, "an ONNX model"):
        names = sorted(set(_external_files(onnx.load(path, load_external_data=False))))
    hashes = [file_hash(path.parent / name) for name in names]
    return sha256("".join(hashes).encode()).hexdigest() if hashes else None


def _external_files(message: Any) -> Iterator[str]:
    """Tensors may be anywhere: among the initialisers, in a constant, in a branch or a function."""
    if message.DESCRIPTOR.name == "TensorProto":
        yield from (entry.value for entry in message.external_data if entry.key == "location")
        return
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _external_files(part)


def _image_input(session: Any, path: object) -> Any:
    inputs = session.get_inputs()
    shape = inputs[0].shape if len(inputs) == 1 and inputs[0].type in _TYPES else []
    if len(shape) != 4 or 3 not in (shape[1], shape[3]):
        raise FirstsightError(
            f"{path} must have one input, of floats or bytes, shaped (N, 3, H, W) or (N, H, W, 3)."
        )
    return inputs[0]
