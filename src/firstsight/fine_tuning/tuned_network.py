"""The tuned blocks and their head, in PyTorch. The blocks stay folded, as they will run."""

from typing import Any

import numpy as np

from firstsight.features.transformer.folding import Block
from firstsight.features.transformer.network import Network, Pool
from firstsight.features.transformer.tuning import FROZEN_TWELFTHS, PEAK_POOL, PEAKS, TunedBlocks
from firstsight.fine_tuning.head import TunedHead
from firstsight.fine_tuning.tensors import (
    as_array,
    dropout_mask,
    has_fast_bfloat16,
    pytorch,
    tensor,
)
from firstsight.model.on_features.heads import LinearHead

_WEIGHT_DECAY = 1e-5  # the share that a weight loses in a largest step


class TunedNetwork:
    def __init__(self, network: Network, head: TunedHead, device: str) -> None:
        self._functions = pytorch().nn.functional
        self._shape, self._device = network.shape, device
        self._first_patch = int(network.outer.class_token is not None)
        self._readout = network.outer.readout[:-1]  # its bias is zero
        self.head = head
        self.numbers = range(*network.shape.layers([Pool(FROZEN_TWELFTHS, "mean", 1), PEAK_POOL]))
        self._weights = {
            f"{number}.{name}.{part}": tensor(array, device).requires_grad_()
            for number in self.numbers
            for name, dense in zip(Block._fields, network.block(number), strict=True)
            for part, array in dense._asdict().items()
        }

    @property
    def tensors(self) -> dict[str, Any]:
        return self._weights | self.head.tensors

    def parameter_groups(self, step: float) -> list[dict[str, Any]]:
        """Folding leaves matrices of very different sizes, so each has a rate of its own."""
        groups = self.head.parameter_groups()
        for name, weight in self._weights.items():
            matrix = self._weights[name.replace(".bias", ".matrix")].detach()
            rate = step * (float(matrix.square().mean().sqrt()) or 1e-3)
            decay = _WEIGHT_DECAY / rate * name.endswith(".matrix")
            groups.append({"params": [weight], "lr": rate, "weight_decay": decay})
        return groups

    def peaks(
        self,
        images: list[np.ndarray],
        random: np.random.Generator | None = None,
        stochastic_depth: float = 0,
    ) -> Any:
        """From as many tokens of each. With `random`, it is in training."""
        torch, device = pytorch(), self._device
        x = tensor(images, device)
        with torch.autocast(device, torch.bfloat16, enabled=has_fast_bfloat16(device)):
            for number in self.numbers:
                for branch in (self._attention, self._mlp):
                    change = branch(number, self._normed(x))
                    x = x + dropout_mask((len(x), 1, 1), stochastic_depth, random, device) * change
        return self.head.peaks(self._normed(x[:, self._first_patch :]))

    def folded(self) -> tuple[TunedBlocks, LinearHead]:
        """What the backbone keeps, and a head on its peak pool."""
        matrix, head = self.head.folded(self._readout)
        blocks = {name: as_array(weight) for name, weight in self._weights.items()}
        return TunedBlocks.of(blocks | {PEAKS: matrix}), head

    def _attention(self, number: int, x: Any) -> Any:
        parts = (
            self._dense(f"{number}.{name}", x).unflatten(2, (self._shape.heads, -1)).transpose(1, 2)
            for name in ("query", "key", "value")
        )
        mixed = self._functions.scaled_dot_product_attention(*parts)
        return self._dense(f"{number}.output", mixed.transpose(1, 2).flatten(2))

    def _mlp(self, number: int, x: Any) -> Any:
        form = "none" if self._shape.has_exact_gelu else "tanh"
        hidden = self._functions.gelu(self._dense(f"{number}.expand", x), approximate=form)
        return self._dense(f"{number}.contract", hidden)

    def _dense(self, name: str, x: Any) -> Any:
        matrix, bias = self._weights[f"{name}.matrix"], self._weights[f"{name}.bias"]
        return self._functions.linear(x, matrix.T, bias)

    def _normed(self, x: Any) -> Any:
        return self._functions.layer_norm(x, x.shape[-1:], eps=self._shape.epsilon)
