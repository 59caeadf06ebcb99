"""The backbone's speed against other libraries, its rounding, and what a whole process costs."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from common import DATA, dataset, features, groups, outer_folds, process, run, say, timed

import firstsight
from firstsight.data.decoding.decode import decode
from firstsight.features.choose import choose_extractor
from firstsight.features.onnx_resizing import ANY_SIZE
from firstsight.utils.arrays import unit_rows
from firstsight.utils.onnx_graph import open_session
from firstsight.utils.parallel import parallel_map, thread_count

COUNT, DRIFT_COUNT = 96, 300
DRIFT_SETS = [
    ("tiles", "dinov2-small"),
    ("trashnet", "dinov2-small"),
    ("clothing", "siglip2-base@144"),
]
FILES_TO_FEATURES = """
import sys, time
from pathlib import Path
from firstsight.features.cache import Cache
from firstsight.features.choose import choose_extractor
from firstsight.features.stream import extract_each
files, extractor = sorted(Path(sys.argv[1]).iterdir())[:200], choose_extractor(None, None, [])
extractor.prepare()
start = time.perf_counter()
list(extract_each(files, extractor, Cache(enabled=False)))
print(len(files) / (time.perf_counter() - start))
"""
MANY_CLASSES = """
import time, numpy as np, firstsight
random, y, train = np.random.default_rng(0), np.arange(2500) % 1000, firstsight.train
X = np.float32(random.normal(size=(1000, 64))[y] + random.normal(size=(2500, 64)))
start = time.perf_counter()
record = train((X, y)).record
print(time.perf_counter() - start, record["test"]["accuracy"])
"""


def libraries():
    """Images a second, from decoded photos, and the least cosine to float32's class token."""
    import nncf
    import openvino
    import torch
    from transformers import AutoModel

    images = [decode(path).resize((224, 224)) for path in dataset("trashnet").items[:COUNT]]
    ours, precise = (choose_extractor(n, None, []) for n in (None, "dinov2-small:float32"))
    onnx_8_bits = replace(ours, kernels="onnx")
    token = slice(7 * 384, 8 * 384)
    pixels = (np.stack(images) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    pixels = torch.tensor(pixels, dtype=torch.float32).permute(0, 3, 1, 2).contiguous()

    class ClassToken(torch.nn.Module):
        def __init__(self, dtype=torch.float32):
            super().__init__()
            self.model = AutoModel.from_pretrained("facebook/dinov2-small").eval()
            self.model.layernorm = torch.nn.LayerNorm(384, 1e-6, elementwise_affine=False)
            positions = self.model.embeddings.interpolate_pos_encoding(
                torch.zeros(1, 257, 384), 224, 224
            )
            positions = positions.detach().to(dtype)  # or they would be resized for every batch
            self.model.to(dtype)
            self.model.embeddings.interpolate_pos_encoding = lambda *_: positions

        def forward(self, batch):
            return self.model(batch).pooler_output

    def each(extractor):
        extractor.prepare()
        return lambda: np.stack(list(parallel_map(extractor, images)))[:, token]

    def in_torch(network, dtype=torch.float32):
        return torch.inference_mode()(
            lambda: torch.cat([network(b.to(dtype)) for b in pixels.split(8)]).float().numpy()
        )

    def in_openvino(model):
        settings = {"PERFORMANCE_HINT": "THROUGHPUT", "NUM_STREAMS": thread_count()}
        compiled = openvino.compile_model(model, "CPU", settings)

        def stream(part):
            request = compiled.create_infer_request()
            return [request.infer([one[None]])[0][0] for one in part]

        def work():
            with ThreadPoolExecutor(thread_count()) as pool:
                return np.vstack(
                    list(pool.map(stream, np.array_split(pixels.numpy(), thread_count())))
                )

        return work

    network = ClassToken()
    converted = openvino.convert_model(network, example_input=pixels[:1], input=[1, 3, 224, 224])
    sample = nncf.Dataset([one[None] for one in pixels[::4].numpy()])
    quantised = nncf.quantize(converted.clone(), sample, model_type=nncf.ModelType.TRANSFORMER)
    contenders = {
        "firstsight": each(ours),
        "ONNX Runtime, 8 bits": each(onnx_8_bits),
        "ONNX Runtime, float32": each(precise),
        "OpenVINO, its default precision": in_openvino(converted),
        "OpenVINO, 8 bits by NNCF": in_openvino(quantised),
        "PyTorch, float32": in_torch(network),
        "PyTorch, 8 bits": in_torch(
            torch.ao.quantization.quantize_dynamic(network, {torch.nn.Linear})
        ),
    }
    if "bf16" in Path("/proc/cpuinfo").read_text():
        contenders["PyTorch, bfloat16"] = in_torch(ClassToken(torch.bfloat16), torch.bfloat16)
    truth, best = unit_rows(each(precise)()), None
    for name, work in contenders.items():
        seconds, tokens = timed(work, repeats=2)
        best = best or seconds
        cosine = float((unit_rows(tokens) * truth).sum(axis=1).min())
        say(name, COUNT / seconds, f"{seconds / best:.2f}x", "cosine", cosine)


def drift():
    """How a head that was fitted on our kernels' features answers on those of other arithmetic.

    For each: the share of decisions that stay, the largest shift of a class's mean probability,
    and the mean change of a probability.
    """
    for name, spec in DRIFT_SETS:
        extractor = choose_extractor(spec, None, [])
        (train, test) = outer_folds(name)[0]
        X, labels = features(name, spec), dataset(name).labels.values
        test = np.random.default_rng(0).permutation(test)[:DRIFT_COUNT]
        goals = {"accuracy": (labels, {})}
        if name == "tiles":
            goals["recall"] = (
                np.where(labels == "MT_Free", "good", "bad"),
                {"min_recall": "bad=0.95"},
            )
        flags = {"groups": groups(name)[train], "scale": "whiten", "classifier": "softmax"}
        models = {
            goal: firstsight.train((X[train], y[train]), test_size=0, **flags, **target).model
            for goal, (y, target) in goals.items()
        }
        photos = [extractor.picture(dataset(name).items[row]) for row in test]
        for arithmetic, other in other_arithmetics(extractor, photos):
            for goal, model in models.items():
                same = np.mean(model.predict(other) == model.predict(X[test]))
                change = model.predict_proba(other) - model.predict_proba(X[test])
                sizes = np.abs(change.mean(axis=0)).max(), np.abs(change).mean()
                say(name, spec, goal, arithmetic, f"{same:.1%}", *map(float, sizes))


def other_arithmetics(extractor, photos):
    def each(work):
        return np.stack(list(parallel_map(work, photos)))

    def through_export(photo):
        return session.run(None, {"image": np.asarray(extractor.fitted(photo))[None]})[0][0]

    (graph, output, _), shape = extractor.onnx(), ANY_SIZE
    session = open_session(graph.serialised({"image": shape}, {"features": (output, None)}))
    yield "the export", each(through_export)
    precise = replace(extractor, precision="float32", kernels="onnx")
    precise.prepare()
    yield "float32", each(precise)
    extractor.prepare()
    with patch.dict(os.environ, FIRSTSIGHT_SIMD="portable"):
        portable = each(extractor)
    yield "portable kernels", portable


def from_files():
    command = sys.executable, "-c", FILES_TO_FEATURES, DATA / "trashnet/glass"
    say("images a second", max(float(process(*command)[2]) for _ in range(2)))


def many_classes():
    say("seconds, accuracy", process(sys.executable, "-c", MANY_CLASSES)[2].strip())


if __name__ == "__main__":
    run(libraries, drift, from_files, many_classes)
