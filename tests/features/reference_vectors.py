"""Rewrites the .npy files here from transformers: python -m tests.features.reference_vectors"""

from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from firstsight.features.extractor import IMAGENET_MEAN, IMAGENET_STD
from firstsight.features.transformer import siglip
from firstsight.features.transformer.dinov2 import POOLS
from firstsight.features.transformer.network import CENTRE_SPREAD
from firstsight.features.weights import PUBLISHED
from tests.features.tiny import tiny_siglip
from tests.helpers import picture

FILE = Path(__file__).with_suffix(".npy")
CAPTIONS_FILE = FILE.with_name("captions.npy")
CAPTIONS = ["a photo of a glass bottle", "two red shoes on the floor"]
CLASS_TOKEN_FILE = FILE.with_name("class_token.npy")
CAPTIONS_2_FILE = FILE.with_name("captions_2.npy")
TOKENS_FILE = FILE.with_name("tokens.npy")
ODD_CAPTIONS = ["A photo of a T-shirt, size 10.5", "men's  café_chair 猫!", "long " * 70]
SIGLIP_FILE = FILE.with_name("siglip.npz")
SIGLIPS = {"siglip-base": 224, "siglip2-base": 144}
TINY_SIZES = (32, 64, 112)
KEPT_LINES = {(14, 9): [0, 2, 3, 5, 7, 8, 10, 11, 13], (4, 2): [1, 3]}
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


def published_output(repository):
    """With the publisher's own preprocessing."""
    import torch
    from transformers import AutoImageProcessor, AutoModel

    pixels = AutoImageProcessor.from_pretrained(repository)(
        picture(size=PHOTO_SIZE), return_tensors="pt"
    )
    model = AutoModel.from_pretrained(repository)
    with torch.no_grad():
        return model(pixels.pixel_values)


def keep_lines(model, lines):
    """Only those rows and columns of the positions, and attention that is softer to match."""
    vision, side = getattr(model, "vision_model", model), model.config.image_size // 16
    positions = vision.embeddings.position_embedding.weight.reshape(side, side, -1)
    kept = positions[lines][:, lines].flatten(0, 1)[None]
    vision.embeddings.interpolate_pos_encoding = lambda *_: kept
    for layer in vision.encoder.layers:
        layer.self_attn.scale *= np.log(len(lines)) / np.log(side)


def siglip_pools(size, source, **options):
    import torch
    from transformers import AutoImageProcessor, SiglipVisionModel

    resample = Image.Resampling.BICUBIC
    if options:  # a published one, which says how it resizes
        resample = AutoImageProcessor.from_pretrained(source, **options).resample
    image = picture(size=PHOTO_SIZE).resize((size, size), resample)
    pixels = torch.tensor(np.asarray(image) / 127.5 - 1).float().permute(2, 0, 1)[None]
    with torch.no_grad():
        model = SiglipVisionModel.from_pretrained(source, **options)
        side = model.config.image_size // 16
        if size // 16 < side:
            keep_lines(model, KEPT_LINES[side, size // 16])
            side = size // 16
        output = model(pixels, output_hidden_states=True, interpolate_pos_encoding=True)
    places = (np.arange(side) + 0.5) / side - 0.5
    bell = torch.tensor(np.exp(-(places**2 + places[:, None] ** 2) / 2 / CENTRE_SPREAD**2))
    bell = torch.nn.functional.interpolate(bell[None, None], size // 16, mode="bicubic").ravel()
    for layer, pooling, gain in siglip.POOLS[:-1]:
        tokens = output.hidden_states[ceil(layer / 12 * model.config.num_hidden_layers)][0]
        tokens = torch.layer_norm(tokens, tokens.shape[1:], eps=1e-6).numpy()
        yield gain * np.average(tokens, 0, bell.numpy() if pooling == "centre" else None)
    yield output.pooler_output[0].numpy()


def all_siglip_pools():
    for name, size in SIGLIPS.items():
        yield name, np.float16([*siglip_pools(size, PUBLISHED[name].repository, **_pinned(name))])
    with TemporaryDirectory() as folder:
        tiny = tiny_siglip(Path(folder, "tiny"))
        for size in TINY_SIZES:
            yield f"tiny@{size}", np.float32([*siglip_pools(size, tiny)])


def caption_tokens(name, captions):
    from transformers import Siglip2Tokenizer, SiglipTokenizer

    kind = Siglip2Tokenizer if name == "siglip2-base" else SiglipTokenizer
    tokenizer = kind.from_pretrained(PUBLISHED[name].repository, **_pinned(name))
    return tokenizer(captions, padding="max_length", max_length=64, truncation=True).input_ids


def caption_vectors(name):
    import torch
    from transformers import SiglipTextModel

    model = SiglipTextModel.from_pretrained(PUBLISHED[name].repository, **_pinned(name))
    with torch.no_grad():
        return model(torch.tensor(caption_tokens(name, CAPTIONS))).pooler_output.numpy()


def _pinned(name):
    return {"revision": PUBLISHED[name].revision}


if __name__ == "__main__":
    np.save(CAPTIONS_FILE, np.float16(caption_vectors("siglip-base")))
    np.save(CAPTIONS_2_FILE, np.float16(caption_vectors("siglip2-base")))
    np.save(TOKENS_FILE, np.int32([caption_tokens(name, ODD_CAPTIONS) for name in SIGLIPS]))
    np.save(
        CLASS_TOKEN_FILE,
        np.float16(published_output("facebook/dinov2-small").pooler_output[0].numpy()),
    )
    np.savez(SIGLIP_FILE, **dict(all_siglip_pools()))
    np.save(FILE, np.float16([list(pooled_tokens(size)) for size in SIZES]))
