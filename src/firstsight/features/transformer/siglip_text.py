"""SigLIP's text half. A caption's vector points the way that its images' pooled outputs do."""

import re
import string
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import numpy as safetensors

from firstsight.errors import damage_in, import_extra
from firstsight.features.runners.native import NativeBlocks, pack_blocks
from firstsight.features.transformer import siglip
from firstsight.features.transformer.network import with_bias_last
from firstsight.features.weights import from_hub
from firstsight.utils.arrays import unit_rows

_VOCABULARY = "spiece.model"
_END = 1  # the token that ends a caption, and pads it
_PUNCTUATION = re.compile(f"[{re.escape(string.punctuation)}]")


class Captions:
    def __init__(self, backbone: siglip.Siglip) -> None:
        sentencepiece = import_extra("sentencepiece", "serve", "Searching by a phrase")
        folder = backbone.path or from_hub(
            str(backbone.repository), backbone.revision, (_VOCABULARY,)
        )
        with damage_in(path := Path(folder, _VOCABULARY), "SigLIP's vocabulary"):
            self._tokenizer = sentencepiece.SentencePieceProcessor(model_proto=path.read_bytes())
        self._arrays = safetensors.load(backbone.derived("text", lambda: _packed(backbone)))
        self._blocks = NativeBlocks(self._arrays)
        self._arrays = {name: self._arrays[name] for name in ("words", "positions", "head")}
        self._known: dict[str, np.ndarray] = {}

    def __call__(self, captions: Iterable[str]) -> np.ndarray:
        """A unit vector for each."""
        return np.stack([self._vector(caption) for caption in captions])

    def _vector(self, caption: str) -> np.ndarray:
        if caption not in self._known:
            words, positions, head = self._arrays.values()
            plain = " ".join(_PUNCTUATION.sub(" ", caption.lower()).split())
            tokens = self._tokenizer.encode(plain.encode(errors="ignore"))[: len(positions) - 1]
            tokens += [_END] * (len(positions) - len(tokens))
            depth = self._blocks.shape.depth
            last = self._blocks.normed(words[tokens] + positions, [depth])[depth][-1]
            self._known[caption] = unit_rows(last @ head[:-1] + head[-1])
        return self._known[caption]


def _packed(backbone: siglip.Siglip) -> bytes:
    with backbone.reading_weights() as (tensors, config):
        shape, weights = siglip.tower(tensors, config, "text")
        words, positions = (
            weights[f"embeddings.{kind}_embedding.weight"] @ weights.rotation
            for kind in ("token", "position")
        )
        head = with_bias_last(weights.reading("final_layer_norm", weights.dense("head")))
        arrays: dict[str, Any] = {
            "words": np.float16(words),
            "positions": np.float32(positions),
            "head": np.ascontiguousarray(head, np.float32),
        }
        return safetensors.save(arrays | pack_blocks(shape, lambda n: siglip.block(weights, n)))
