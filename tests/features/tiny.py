"""Small networks with random weights, in the publishers' layouts."""

import json

import numpy as np
from safetensors.numpy import save_file

WIDTH, DEPTH, HIDDEN = 64, 2, 128
_SETTINGS = {
    "hidden_size": WIDTH,
    "num_attention_heads": 1,
    "num_hidden_layers": DEPTH,
    "layer_norm_eps": 1e-6,
}


class _Tensors(dict):
    def __init__(self):
        self.random = np.random.default_rng(0)

    def add(self, name, *shape, mean=0.0):
        spread = np.prod(shape[1:]) ** -0.5 if len(shape) > 1 else 0.1
        self[name] = self.random.normal(mean, spread, shape)

    def dense(self, name, *shape):
        self.add(f"{name}.weight", *shape)
        self.add(f"{name}.bias", shape[0])

    def norm(self, name):
        self.add(f"{name}.weight", WIDTH, mean=1)
        self.add(f"{name}.bias", WIDTH)

    def mlp(self, name):
        self.dense(f"{name}.mlp.fc1", HIDDEN, WIDTH)
        self.dense(f"{name}.mlp.fc2", WIDTH, HIDDEN)
        self[f"{name}.mlp.fc1.weight"][0] *= 100  # an outlier unit
        self[f"{name}.mlp.fc2.weight"][:, 0] /= 100

    def save(self, folder, config, dtype):
        folder.mkdir(parents=True)
        save_file({name: a.astype(dtype) for name, a in self.items()}, folder / "model.safetensors")
        (folder / "config.json").write_text(json.dumps(config))
        return folder


def tiny_dinov2(folder, dtype=np.float32, heads=1, depth=DEPTH):
    tensors = _Tensors()
    tensors.dense("embeddings.patch_embeddings.projection", WIDTH, 3, 14, 14)
    tensors.add("embeddings.position_embeddings", 1, 26, WIDTH)
    tensors.add("embeddings.cls_token", 1, 1, WIDTH)
    tensors.norm("layernorm")
    for layer in (f"encoder.layer.{number}" for number in range(depth)):
        for part in ("attention.query", "attention.key", "attention.value", "output.dense"):
            tensors.dense(f"{layer}.attention.{part}", WIDTH, WIDTH)
        for number in (1, 2):
            tensors.norm(f"{layer}.norm{number}")
            tensors.add(f"{layer}.layer_scale{number}.lambda1", WIDTH, mean=1)
        tensors.mlp(layer)
    config = _SETTINGS | {"model_type": "dinov2", "patch_size": 14, "num_attention_heads": heads}
    return tensors.save(folder, config | {"num_hidden_layers": depth}, dtype)


def tiny_siglip(folder, tokens=100, patch=16):
    tensors = _Tensors()
    for half in ("text_model", "vision_model"):
        tensors.add(f"{half}.embeddings.position_embedding.weight", 16, WIDTH)
        for layer in (f"{half}.encoder.layers.{number}" for number in range(DEPTH)):
            for part in ("q", "k", "v", "out"):
                tensors.dense(f"{layer}.self_attn.{part}_proj", WIDTH, WIDTH)
            tensors.norm(f"{layer}.layer_norm1")
            tensors.norm(f"{layer}.layer_norm2")
            tensors.mlp(layer)
    tensors.add("text_model.embeddings.token_embedding.weight", tokens, WIDTH)
    tensors.norm("text_model.final_layer_norm")
    tensors.dense("text_model.head", WIDTH, WIDTH)
    tensors.dense("vision_model.embeddings.patch_embedding", WIDTH, 3, patch, patch)
    tensors.norm("vision_model.post_layernorm")
    tensors.add("vision_model.head.probe", 1, 1, WIDTH)
    tensors.add("vision_model.head.attention.in_proj_weight", 3 * WIDTH, WIDTH)
    tensors.add("vision_model.head.attention.in_proj_bias", 3 * WIDTH)
    tensors.dense("vision_model.head.attention.out_proj", WIDTH, WIDTH)
    tensors.norm("vision_model.head.layernorm")
    tensors.mlp("vision_model.head")
    vision = _SETTINGS | {"image_size": 4 * patch, "patch_size": patch, "intermediate_size": HIDDEN}
    config = {"model_type": "siglip", "vision_config": vision, "text_config": _SETTINGS}
    return tensors.save(folder, config, np.float32)
