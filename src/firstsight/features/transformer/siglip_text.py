"""SigLIP's text half. A caption's vector points the way that its images' pooled outputs do."""

import string
import threading
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import numpy as safetensors

from firstsight.errors import damage_in
from firstsight.features import hub
from firstsight.features.runners.native import NativeBlocks, pack_blocks
from firstsight.features.transformer import siglip
from firstsight.features.transformer.folding import rotated
from firstsight.features.transformer.network import with_bias_last
from firstsight.features.weights import PUBLISHED, WeightsUnavailable
from firstsight.utils.arrays import unit_rows

_WORDS = "text_model.embeddings.token_embedding.weight"
_END = 1  # the token that ends a caption
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


class Captions:
    """Nothing is downloaded or loaded until `prepare`, or the first caption.

    Both raise WeightsUnavailable if the text half or the vocabulary cannot be had.
    """

    def __init__(self, backbone: siglip.Siglip) -> None:
        self._backbone, self._loading = backbone, threading.Lock()
        self._encoder: _TextEncoder | None = None
        self._known: dict[str, np.ndarray] = {}

    def prepare(self) -> None:
        self._loaded()

    def __call__(self, captions: Iterable[str]) -> np.ndarray:
        """A unit vector for each."""
        return np.stack([self._vector(caption) for caption in captions])

    def _vector(self, caption: str) -> np.ndarray:
        if caption not in self._known:
            self._known[caption] = self._loaded()(caption)
        return self._known[caption]

    def _loaded(self) -> "_TextEncoder":
        with self._loading:
            self._encoder = self._encoder or _TextEncoder(self._backbone)
            return self._encoder


class Tokenizer:
    """As in transformers. SigLIP drops punctuation, and SigLIP 2, on Gemma's tokens, keeps it."""

    def __init__(self, vocabulary: Path) -> None:
        from sentencepiece import SentencePieceProcessor

        with damage_in(vocabulary, "SigLIP's vocabulary"):
            self._pieces = SentencePieceProcessor(model_proto=vocabulary.read_bytes())
        self._is_gemmas = vocabulary.name == "tokenizer.model"

    def __call__(self, caption: str, length: int) -> list[int]:
        text = caption.lower()
        if not self._is_gemmas:
            text = " ".join(text.translate(_NO_PUNCTUATION).split())
        tokens = [*self._pieces.encode(text.encode(errors="ignore"))[: length - 1], _END]
        padding = self._pieces.pad_id() if self._is_gemmas else _END
        return tokens + [padding] * (length - len(tokens))


class _TextEncoder:
    """The table of words is most of the weights, so its rows are read as captions need them."""

    def __init__(self, backbone: siglip.Siglip) -> None:
        self._reading = partial(backbone.reading_weights, _text_weights(backbone))
        with self._reading() as (tensors, config):
            token_count = tensors.get_slice(_WORDS).get_shape()[0]
            self._tokenizer = Tokenizer(_vocabulary(backbone, token_count))
            arrays = safetensors.load(backbone.derived("text", partial(_packed, tensors, config)))
        self._blocks = NativeBlocks(arrays)
        self._positions, self._head = arrays["positions"], arrays["head"]

    def __call__(self, caption: str) -> np.ndarray:
        shape = self._blocks.shape
        tokens = self._tokenizer(caption, len(self._positions))
        with self._reading() as (tensors, _):
            table = tensors.get_slice(_WORDS)
            words = np.vstack([table[token : token + 1] for token in tokens]).astype(float)
        embedded = rotated(words) + self._positions
        last = self._blocks.normed(embedded, [shape.depth])[shape.depth][-1]
        return unit_rows(last @ self._head[:-1] + self._head[-1])


def _text_weights(backbone: siglip.Siglip) -> Path:
    if backbone.path:
        with backbone.reading_weights() as (tensors, _):
            if _WORDS in tensors.keys():  # noqa: SIM118
                return backbone.weights_file
    if not backbone.published:
        raise WeightsUnavailable(f"{backbone.path} holds only SigLIP's half for images, not text.")
    return hub.published_weights(backbone.published, "text")


def _vocabulary(backbone: siglip.Siglip, token_count: int) -> Path:
    """A folder's own, or else the published one of that size, which tuned copies keep."""
    for published in PUBLISHED.values():
        if (vocabulary := published.vocabulary) and vocabulary.tokens == token_count:
            if backbone.path and (own := Path(backbone.path, vocabulary.name)).is_file():
                return own
            source = published.repository, published.revision
            return hub.hub_file(*source, vocabulary.name, vocabulary.sha256)
    if (own := Path(str(backbone.path), "spiece.model")).is_file():
        return own
    raise WeightsUnavailable(f"{backbone.path} lacks its vocabulary, spiece.model.")


def _packed(tensors: Any, config: dict[str, Any]) -> bytes:
    shape, weights = siglip.tower(tensors, config, "text")
    head = with_bias_last(weights.reading("final_layer_norm", weights.dense("head")))
    arrays: dict[str, Any] = {
        "positions": np.float32(weights["embeddings.position_embedding.weight"] @ weights.rotation),
        "head": np.ascontiguousarray(head, np.float32),
    }
    return safetensors.save(arrays | pack_blocks(shape, partial(siglip.block, weights)))
