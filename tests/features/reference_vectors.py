"""Rewrites the .npy files here from transformers: python -m tests.features.reference_vectors"""

from pathlib import Path

import numpy as np

from firstsight.features.extractor import IMAGENET_MEAN, IMAGENET_STD
from firstsight.features.transformer import siglip
from firstsight.features.transformer.dinov2 import POOLS
from firstsight.features.transformer.network import CENTRE_SPREAD
from tests.helpers import picture

FILE = Path(__file__).with_suffix(".npy")
CAPTIONS_FILE = FILE.with_name("captions.npy")
CAPTIONS = ["a photo of a glass bottle", "two red shoes on the floor"]
CLASS_TOKEN_FILE = FILE.with_name("class_token.npy")
SIGLIP_FILE = FILE.with_name("siglip.npy")
PHOTO_SIZE = (400, 300)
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


def published_output(repository, **options):
    """With the publisher's own preprocessing."""
    import torch
    from transformers import AutoImageProcessor, AutoModel

    pixels = AutoImageProcessor.from_pretrained(repository)(
        picture(size=PHOTO_SIZE), return_tensors="pt"
    )
    model = AutoModel.from_pretrained(repository)
    with torch.no_grad():
        return getattr(model, "vision_model", model)(pixels.pixel_values, **options)


def siglip_pools():
    import torch

    output = published_output("google/siglip-base-patch16-224", output_hidden_states=True)
    places = (np.arange(14) + 0.5) / 14 - 0.5
    bell = np.exp(-(places**2 + places[:, None] ** 2) / 2 / CENTRE_SPREAD**2).ravel()
    for layer, pooling, gain in siglip.POOLS[:-1]:
        tokens = torch.layer_norm(output.hidden_states[layer][0], [768], eps=1e-6).numpy()
        yield gain * np.average(tokens, 0, bell if pooling == "centre" else None)
    yield output.pooler_output[0].numpy()


def caption_vectors():
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(repository := "google/siglip-base-patch16-224")
    tokens = tokenizer(CAPTIONS, padding="max_length", return_tensors="pt").input_ids
    with torch.no_grad():
        return AutoModel.from_pretrained(repository).text_model(tokens).pooler_output.numpy()


if __name__ == "__main__":
    np.save(CAPTIONS_FILE, np.float16(caption_vectors()))
    np.save(
        CLASS_TOKEN_FILE,
        np.float16(published_output("facebook/dinov2-small").pooler_output[0].numpy()),
    )
    np.save(SIGLIP_FILE, np.float16(list(siglip_pools())))
    np.save(FILE, np.float16([list(pooled_tokens(size)) for size in SIZES]))
