"""A user's own backbone, as an .onnx file."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from PIL import Image

from firstsight.errors import FirstsightError, damage_in
from firstsight.features.extractor import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    USUAL_SIZE,
    Extractor,
    squashed,
)
from firstsight.features.weights import check_hash, copy_files, file_hash
from firstsight.utils.onnx_graph import open_session
from firstsight.utils.progress import announce

_SETTINGS = "preprocessor_config.json"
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
    is_bgr: bool = False
    has_transposed_map: bool = False  # its channels are not where the input's are, as in Swin

    def __post_init__(self) -> None:
        self._check_size(self.size, 1)
        self._check_size(self.height, 1)
        if np.array([self.mean, self.std], float).shape != (2, 3) or not all(self.std):
            raise FirstsightError("A backbone's mean and std need three numbers each.")

    @classmethod
    def at(cls, path: Path, size: int | None) -> "OwnOnnx":
        digest = file_hash(path)
        settings = _settings_file(path)
        path = _beside_its_data(path)
        wanted = _image_input(session := _open(path), path)
        shape = wanted.shape
        sides = shape[2:] if _has_channels_first(shape) else shape[1:3]
        fixed = [side if isinstance(side, int) else None for side in sides]
        if size and fixed[1] not in (None, size):
            raise FirstsightError(
                f"{path} takes only images {fixed[1]} pixels wide, so --size cannot be {size}."
            )
        if not settings and _TYPES[wanted.type] != np.uint8:
            announce(
                f"{path.name} has no {_SETTINGS} beside it, so it gets ImageNet's mean and std."
            )
        with damage_in(settings, "a preprocessor's settings"):
            given = json.loads(settings.read_text("utf-8-sig")) if settings else {}
            height, width = (
                own or size or usual for own, usual in zip(fixed, _sides(given), strict=True)
            )
            mean, std = _normalisation(given)
        is_bgr = bool(given.get("do_flip_channel_order"))
        extractor = cls(width, height, str(path), digest, mean, std, _data_hash(path), is_bgr)
        output = extractor._run(session, Image.new("RGB", (width, height), "gray"))
        is_transposed = output.ndim == 4 and _is_transposed(output.shape, shape, height / width)
        return replace(extractor, has_transposed_map=is_transposed)

    def spec(self) -> dict[str, Any]:
        """Models and caches from before `has_transposed_map` keep their keys."""
        spec = super().spec()
        if not self.has_transposed_map:
            del spec["has_transposed_map"]
        return spec

    @property
    def name(self) -> str:
        return self.path

    def with_weights_in(self, folder: Path) -> Self:
        self.prepare()  # which checks the hashes
        path = Path(self.path)
        copy_files(path.parent, [path.name, *_data_files(path)], folder)
        return replace(self, path=str(folder / path.name))

    def prepare(self) -> None:
        _ = self._session

    def __call__(self, image: Image.Image) -> np.ndarray:
        output = self._run(self._session, image)
        if not np.isfinite(output).all():
            raise FirstsightError(f"{self.path} gives NaN or infinity.")
        if output.ndim == 4:  # a feature map
            takes_channels_first = _has_channels_first(self._session.get_inputs()[0].shape)
            gives_channels_first = takes_channels_first != self.has_transposed_map
            return output[0].mean(axis=(1, 2) if gives_channels_first else (0, 1))
        if output.ndim == 3:  # tokens, of which the first is the class token
            return np.concatenate([output[0, 0], output[0].mean(axis=0)])
        return output.ravel()

    def _run(self, session: Any, image: Image.Image) -> np.ndarray:
        wanted = _image_input(session, self.path)
        pixels = np.asarray(squashed(image, self.size, self.height))[None]
        if _TYPES[wanted.type] != np.uint8:
            pixels = ((pixels - self.mean) / self.std).astype(_TYPES[wanted.type])
        pixels = np.ascontiguousarray(pixels[..., ::-1]) if self.is_bgr else pixels
        if _has_channels_first(wanted.shape):
            pixels = np.ascontiguousarray(pixels.transpose(0, 3, 1, 2))
        try:
            return session.run(None, {wanted.name: pixels})[0].astype(np.float32)
        except Exception as error:  # its exceptions share no base class
            raise FirstsightError(
                f"{self.path} fails on an image of shape {pixels.shape}: {error}"
            ) from error

    @cached_property
    def _session(self) -> Any:
        check_hash(Path(self.path), self.sha256)
        if self.data_sha256 and self.data_sha256 != _data_hash(Path(self.path)):
            raise FirstsightError(
                f"The weights beside {self.path} differ from those that the model was trained on. "
                "Restore them, or train again."
            )
        return _open(Path(self.path), self.device)


def _open(path: Path, device: str = "cpu") -> Any:
    """ONNX Runtime refuses data behind links that lead elsewhere, as the hub's cache has them."""
    files = {name: path.parent / name for name in _data_files(path)}
    if not any(file.is_symlink() for file in files.values()):
        return open_session(str(path), device)
    with damage_in(path, "an ONNX model"):
        contents = {name: file.read_bytes() for name, file in files.items()}
    return open_session(str(path), device, contents)


def _beside_its_data(path: Path) -> Path:
    """In the hub's cache, only the links to files have their names, and lie side by side."""
    link, target = path.parent.resolve() / path.name, path.resolve()
    is_named = target.suffix.lower() == ".onnx"
    has_data = all((target.parent / name).exists() for name in _data_files(path))
    return target if is_named and has_data else link


def _settings_file(path: Path) -> Path | None:
    """The hub keeps models in onnx/, and their settings above that."""
    for folder in (path.absolute().parent, path.resolve().parent):
        for place in (folder, folder.parent) if folder.name == "onnx" else (folder,):
            if (place / _SETTINGS).is_file():
                return place / _SETTINGS
    return None


def _is_transposed(map_shape: tuple[int, ...], input_shape: list[Any], aspect: float) -> bool:
    """A map's rows and columns are the two axes that are nearest to the image's proportions."""
    _, first, middle, last = map_shape
    if_first, if_last = (abs(np.log(ratio / aspect)) for ratio in (middle / last, first / middle))
    return bool(if_last < if_first if _has_channels_first(input_shape) else if_first < if_last)


def _sides(settings: dict[str, Any]) -> tuple[int, int]:
    """The height and the width that a Hugging Face preprocessor ends with."""
    is_cropped = settings.get("do_center_crop", True) and settings.get("crop_size")
    size = settings["crop_size"] if is_cropped else settings.get("size") or USUAL_SIZE
    if isinstance(size, dict):
        size = size.get("shortest_edge") or (size["height"], size["width"])
    height, width = np.broadcast_to(size, 2).tolist()
    return height, width


def _normalisation(settings: dict[str, Any]) -> tuple[list[float], list[float]]:
    """In bytes. The preprocessor computes (byte * rescale_factor - offset - mean) / std."""
    is_rescaled = settings.get("do_rescale", True)
    factor = settings.get("rescale_factor", 1 / 255) if is_rescaled else 1
    mean, std = np.zeros(3), np.ones(3)
    if settings.get("do_normalize", True) and (
        "image_mean" in settings or "do_flip_channel_order" not in settings
    ):
        mean = np.broadcast_to(settings.get("image_mean", IMAGENET_MEAN * factor), 3)
        std = np.broadcast_to(settings.get("image_std", IMAGENET_STD * factor), 3)
    offset = bool(is_rescaled and settings.get("rescale_offset"))
    return ((mean + offset) / factor).tolist(), (std / factor).tolist()


def _has_channels_first(shape: list[Any]) -> bool:
    """Hugging Face's exports give every axis a name in place of a length."""
    is_last = shape[3] == 3 or isinstance(shape[1], int) or "chan" in str(shape[3]).lower()
    return shape[1] == 3 or not is_last


def _data_files(path: Path) -> list[str]:
    import onnx

    with damage_in(path, "an ONNX model"):
        names = sorted(set(_external_files(onnx.load(path, load_external_data=False))))
    for name in names:
        if Path(name).anchor or ".." in Path(name).parts:
            raise FirstsightError(f"{path} keeps weights outside its own folder, in {name}.")
    return names


def _data_hash(path: Path) -> str | None:
    hashes = [file_hash(path.parent / name) for name in _data_files(path)]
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
    if len(shape) != 4 or all(isinstance(n, int) and n != 3 for n in shape[1::2]):
        raise FirstsightError(
            f"{path} must have one input, of floats or bytes, shaped (N, 3, H, W) or (N, H, W, 3)."
        )
    return inputs[0]
