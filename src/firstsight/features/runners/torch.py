"""A network on a GPU: timm's transformer block, given our weights, in half-precision batches."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from firstsight.features.transformer.folding import Block
from firstsight.features.transformer.network import Network, Pool, Shape, layer_norm, through_layers


def has_torch_gpu() -> bool:
    with suppress(ImportError):
        import_module("timm")
        return bool(import_module("torch").cuda.is_available())
    return False


class TorchNetwork:
    """The blocks' products are in float16. The tokens between them and the pools are in float32."""

    def __init__(self, network: Network, pools: tuple[Pool, ...], device: str) -> None:
        self._torch = torch = import_module("torch")
        self._shape, self._pools, self._device = network.shape, pools, device
        self._outer = network.outer.converted(
            partial(torch.tensor, dtype=torch.float32, device=device)
        )
        blocks = map(network.block, range(network.shape.depth))
        self._blocks = [_timm_block(block, network.shape).to(device) for block in blocks]

    def run(self, pixels: np.ndarray) -> np.ndarray:
        """The features of one image."""
        return self._run_batch(pixels[None].copy())[0]

    def run_many(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Images of one shape go in one batch."""
        places_of = defaultdict(list)
        for place, pixels in enumerate(images):
            places_of[pixels.shape].append(place)
        features: dict[int, np.ndarray] = {}
        for places in places_of.values():
            batch = np.stack([images[place] for place in places])
            features |= zip(places, self._run_batch(batch), strict=True)
        return [features[place] for place in range(len(images))]

    def _run_batch(self, pixels: np.ndarray) -> np.ndarray:
        torch, outer, shape = self._torch, self._outer, self._shape
        grid = pixels.shape[1] // outer.patch, pixels.shape[2] // outer.patch
        with torch.inference_mode():
            tokens = outer.tokens(torch.from_numpy(pixels).to(self._device).float(), torch)
            with torch.autocast(self._device, torch.float16):
                outputs = through_layers(tokens, self._blocks, shape.layers(self._pools))
                normed = {number: layer_norm(x, shape.epsilon) for number, x in outputs}
            features = outer.features(normed, self._pools, shape, grid, torch)
            return features.cpu().numpy()


def _timm_block(block: Block, shape: Shape) -> Any:
    torch = import_module("torch")
    timm_vit = import_module("timm.models.vision_transformer")
    with torch.device("meta"):  # or its random weights would move the caller's seed
        module = timm_vit.Block(
            shape.width,
            shape.heads,
            mlp_ratio=(len(block.expand.bias) + 0.5) / shape.width,  # timm rounds down
            qkv_bias=True,
            norm_layer=partial(torch.nn.LayerNorm, eps=shape.epsilon, elementwise_affine=False),
            act_layer=partial(torch.nn.GELU, "none" if shape.has_exact_gelu else "tanh"),
        )
    names = ("attn.qkv", "attn.proj", "mlp.fc1", "mlp.fc2")
    state = dict[str, Any]()
    for name, (matrix, bias) in zip(names, (block.qkv, *block[3:]), strict=True):
        state |= {f"{name}.weight": np.ascontiguousarray(matrix.T), f"{name}.bias": bias}
    state = {name: torch.tensor(array, dtype=torch.float16) for name, array in state.items()}
    module.load_state_dict(state, assign=True)
    return module.eval()
