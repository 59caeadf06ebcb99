"""The last blocks and a linear head, in PyTorch. The blocks stay folded, as they will run."""

from typing import Any

import numpy as np

from firstsight.errors import import_extra
from firstsight.features.transformer.backbone import Backbone
from firstsight.features.transformer.folding import Block
from firstsight.features.transformer.network import Network, Pool, patch_shares
from firstsight.features.transformer.tuning import TunedBlocks
from firstsight.fine_tuning.tokens import FROZEN_TWELFTHS, Tokens
from firstsight.model.on_features.heads import LinearHead

_HEAD_STEP = 2e-2  # Adam's largest, as a share of the size of the matrix's entries
_WEIGHT_DECAY = 1e-5  # the share that a weight loses in a largest step
_DROPOUT = 0.1


def pytorch() -> Any:
    return import_extra("torch", "torch", "--fine-tune")


def tuned_pools(backbone: Backbone) -> tuple[list[Pool], slice]:
    """The tuned layers' pools that are sums of tokens, and their columns among the features.

    A head on the last layer alone learns textures more slowly, and large steps upset it.
    """
    places = [
        place
        for place, pool in enumerate(backbone.pools)
        if pool.twelfths > FROZEN_TWELFTHS and pool.pooling != "attention"
    ]
    width = backbone.width // len(backbone.pools)
    return [backbone.pools[n] for n in places], slice(places[0] * width, (places[-1] + 1) * width)


class LastBlocks:
    """`head` scores the tuned pools, less their `mean`."""

    def __init__(
        self, network: Network, pools: list[Pool], head: LinearHead, mean: np.ndarray, device: str
    ) -> None:
        self._torch = pytorch()
        self._shape = network.shape
        self._pools = pools
        self._device = device
        self._side = len(network.outer.positions)
        self._readout = self._tensor(network.outer.readout)
        self._mean = self._tensor(mean)
        (first,) = network.shape.layers([Pool(FROZEN_TWELFTHS, "mean", 1)])
        self.numbers = range(first, network.shape.depth)
        arrays = {"head.matrix": head.coef.T, "head.bias": head.intercept}
        for number in self.numbers:
            for name, dense in zip(Block._fields, network.block(number), strict=True):
                arrays |= {
                    f"{number}.{name}.matrix": dense.matrix,
                    f"{number}.{name}.bias": dense.bias,
                }
        self.weights = {
            name: self._tensor(array).requires_grad_() for name, array in arrays.items()
        }

    def optimiser(self, step: float) -> Any:
        """Folding leaves matrices of very different sizes, so each has a rate of its own."""
        groups = []
        for name, weight in self.weights.items():
            size = float(
                self.weights[name.replace(".bias", ".matrix")].detach().square().mean().sqrt()
            )
            rate = (_HEAD_STEP if name.startswith("head") else step) * (size or 1e-3)
            decay = _WEIGHT_DECAY / rate * name.endswith(".matrix")
            groups.append({"params": [weight], "lr": rate, "weight_decay": decay})
        return self._torch.optim.AdamW(groups, fused=True)

    def shares(self, tokens: Tokens) -> np.ndarray:
        """(pools, tokens): what each token counts for in each pool."""
        shares = np.zeros((len(self._pools), len(tokens.values)), np.float32)
        for row, pool in zip(shares, self._pools, strict=True):
            if pool.pooling == "class":
                row[0] = 1
            else:
                row[-len(tokens.rarities) :] = patch_shares(pool.pooling, self._side, *tokens.grid)
        return shares

    def logits(
        self,
        tokens: np.ndarray,
        shares: np.ndarray,
        random: np.random.Generator | None = None,
        stochastic_depth: float = 0,
    ) -> Any:
        """From (N, tokens, width) and (N, pools, tokens). With `random`, it is in training."""
        torch, x = self._torch, self._tensor(tokens)

        def kept(shape: tuple[int, ...], rate: float) -> Any:
            return self._tensor((random.random(shape) >= rate) / (1 - rate)) if random else 1

        gains = np.array([pool.gain for pool in self._pools])[:, None]
        weights = self._tensor(gains * shares / shares.sum(axis=2, keepdims=True))
        layers, pooled = np.array(self._shape.layers(self._pools)), []
        for number in self.numbers:
            with torch.autocast(self._device, torch.bfloat16, enabled=self._has_fast_bfloat16):
                for branch in (self._attention, self._mlp):
                    change = branch(number, self._normed(x))
                    x = x + kept((len(x), 1, 1), stochastic_depth) * change
            if places := np.flatnonzero(layers == number + 1).tolist():
                pooled.append(weights[:, places] @ self._normed(x))
        features = torch.cat(pooled, 1) @ self._readout[:-1] + self._readout[-1]
        features = features.flatten(1) - self._mean
        return self._dense("head", features * kept(features.shape, _DROPOUT))

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: weight.detach().cpu().numpy().copy() for name, weight in self.weights.items()}

    def _attention(self, number: int, x: Any) -> Any:
        parts = (
            self._dense(f"{number}.{name}", x).unflatten(2, (self._shape.heads, -1)).transpose(1, 2)
            for name in ("query", "key", "value")
        )
        mixed = self._torch.nn.functional.scaled_dot_product_attention(*parts)
        return self._dense(f"{number}.output", mixed.transpose(1, 2).flatten(2))

    def _mlp(self, number: int, x: Any) -> Any:
        form = "none" if self._shape.has_exact_gelu else "tanh"
        hidden = self._torch.nn.functional.gelu(
            self._dense(f"{number}.expand", x), approximate=form
        )
        return self._dense(f"{number}.contract", hidden)

    def _dense(self, name: str, x: Any) -> Any:
        return self._torch.nn.functional.linear(
            x, self.weights[f"{name}.matrix"].T, self.weights[f"{name}.bias"]
        )

    def _normed(self, x: Any) -> Any:
        return self._torch.nn.functional.layer_norm(x, x.shape[-1:], eps=self._shape.epsilon)

    def _tensor(self, array: Any) -> Any:
        return self._torch.tensor(np.ascontiguousarray(array, np.float32), device=self._device)

    @property
    def _has_fast_bfloat16(self) -> bool:
        if self._device == "cuda":
            return bool(self._torch.cuda.is_bf16_supported(including_emulation=False))
        found: Any = getattr(
            self._torch.cpu, "get_capabilities", dict
        )()  # which older versions lack
        return bool(found.get("amx_bf16") or found.get("avx512_bf16"))


def split_weights(arrays: dict[str, np.ndarray]) -> tuple[TunedBlocks, LinearHead]:
    blocks = {name: array for name, array in arrays.items() if not name.startswith("head")}
    return TunedBlocks.of(blocks), LinearHead(
        "softmax", arrays["head.matrix"].T, arrays["head.bias"]
    )
