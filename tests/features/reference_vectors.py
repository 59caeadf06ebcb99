"""Rewrites reference_vectors.npy from transformers: python -m tests.features.reference_vectors"""

from pathlib import Path

import numpy as np

from firstsight.features.dinov2_graph import CENTRE_SPREAD, IMAGENET_MEAN, IMAGENET_STD, POOLS
from tests.helpers import picture

FILE = Path(__file__).with_suffix(".npy")
SIZES = [(224, 224), (252, 196)]


def pooled_tokens(size):
    import torch
    from transformers import AutoModel

    pixels = (np.asarray(picture(size=size)) - IMAGENET_MEAN) / IMAGENET_STD
    with torch.no_grad():
        model = AutoModel.from_pretrained("facebook/dinov2-small")
        layers = model(
            torch.tensor(pixels).float().permute(2, 0, 1)[None], output_hidden_states=True
        )
    across, down = ((np.arange(side // 14) + 0.5) / (side // 14) - 0.5 for side in size)
    bell = np.exp(-(across**2 + down[:, None] ** 2) / 2 / CENTRE_SPREAD**2).ravel()
    for layer, pooling, gain in POOLS:
        tokens = torch.layer_norm(layers.hidden_states[layer][0], [384], eps=1e-6).numpy()
        patches = np.average(tokens[1:], 0, bell if pooling == "centre" else None)
        yield gain * (tokens[0] if pooling == "class" else patches)


if __name__ == "__main__":
    np.save(FILE, np.float16([list(pooled_tokens(size)) for size in SIZES]))
