"""The public surface as a set of lines: names, arguments, flags, routes, JSON and CSV fields.

    python -m tests.released.surface > tests/released/surface.txt

adds a release's new lines to those that are promised.
"""

import csv
import inspect
import io
import json
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import onnx
import typer
from fastapi.testclient import TestClient

import firstsight
from firstsight.cli import app
from firstsight.server.app import create_app
from tests.helpers import QUICK, QUICK_FLAGS, blobs, class_folders, picture, save

RUN_ATTRIBUTES = ("model", "record", "save", "test", "predictions", "out_of_fold")
MODEL_ATTRIBUTES = ("classes", "predict", "predict_proba", "predict_details", "heatmaps")


def surface(folder):
    photos = class_folders(folder / "photos", 40)
    save(photos / "red/mislabelled.png", picture("blue", 99))
    (photos / "red/empty.png").touch()
    run = firstsight.train(photos, output=folder / "run", **QUICK)
    return {
        *python_names(run),
        *flags(),
        *routes(run.model, photos),
        *outputs(folder, photos),
    }


def python_names(run):
    for module in (firstsight, firstsight.course):
        for name in module.__all__:
            yield from described(f"{module.__name__}.{name}", getattr(module, name))
    with redirect_stdout(io.StringIO()):
        verdict = firstsight.course.check(firstsight.course.svm_loss_naive)
    yield from described("course.check().slips", verdict.slips)
    for name in ("KNNClassifier", "SVMClassifier", "SoftmaxClassifier", "NCA"):
        fitted = getattr(firstsight, name)().fit(*blobs())
        yield from (f"firstsight.{name}.{key}" for key in vars(fitted) if key[0] != "_")
    for prefix, value, names in (
        ("run", run, RUN_ATTRIBUTES),
        ("model", run.model, MODEL_ATTRIBUTES),
        ("run.test", run.test, run.record["test"]),
    ):
        for name in names:
            yield from described(f"{prefix}.{name}", getattr(value, name))


def described(name, value):
    yield name
    if inspect.isclass(value):
        for member, method in inspect.getmembers(value, inspect.isfunction):
            is_ours = method.__module__.startswith("firstsight")
            if is_ours and (member[0] != "_" or member == "__init__"):
                yield from described(f"{name}.{member}", method)
    elif inspect.isroutine(value):
        for place, argument in enumerate(inspect.signature(value).parameters.values()):
            at = f" at {place}" if argument.kind == argument.POSITIONAL_OR_KEYWORD else ""
            default = "" if argument.default is argument.empty else f"={argument.default!r}"
            yield f"{name}({argument.name}{default}){at}"


def flags():
    program = typer.main.get_command(app)
    for name, command in {"": program, **program.commands}.items():
        for parameter in command.params:
            takes = " is a switch" * bool(getattr(parameter, "is_flag", False))
            takes += " repeats" * bool(parameter.multiple)
            yield from (f"$ firstsight {name} {flag}{takes}" for flag in parameter.opts)


def routes(model, photos):
    client = TestClient(create_app(model))
    for route in ("/", "/health", "/openapi.json", "/playground"):
        yield f"GET {route} {client.get(route).status_code}"
    yield from fields("GET /health", client.get("/health").json())
    description = client.get("/openapi.json").json()["paths"]["/predict"]["post"]
    yield from (f"POST /predict?{parameter['name']}" for parameter in description["parameters"])
    for name in ("red0.png", "empty.png"):
        upload = {"file": (name, (photos / "red" / name).read_bytes())}
        answer = client.post("/predict?min_confidence=1", files=upload)
        yield from fields(f"POST /predict {answer.status_code}", answer.json())


def outputs(folder, photos):
    run, again, vectors = folder / "run", folder / "again", folder / "x.npz"
    asking = "predict", run, photos, "--top", 2, "--explain", "--min-confidence", 1
    for name, arguments in {
        "train": ("train", "--from", run, "-o", again, "--classifier", "knn,softmax"),
        "evaluate": ("evaluate", run, photos, "--robustness"),
        "embed": ("embed", photos, "-o", vectors, *QUICK_FLAGS[:4]),
        "predict": (*asking, "--copy-to", folder / "sorted"),
        "compare": ("compare", run, again),
        "suggest": ("suggest", photos / "red", "-n", 1, *QUICK_FLAGS[:4]),
    }.items():
        for line in printed(*arguments, "--json").splitlines():
            yield from fields(f"{name} --json", json.loads(line))
    header = next(csv.reader(io.StringIO(printed(*asking, "--csv"))))
    yield from (f"predict --csv {heading} at {place}" for place, heading in enumerate(header))
    yield from fields("run.json", json.loads((run / "run.json").read_text()))
    yield from (f"run folder {path.name}" for path in run.iterdir())
    yield from (f"embed file {name}" for name in np.load(vectors))
    printed("export", run, "-o", folder / "model.onnx")
    exported = onnx.load(folder / "model.onnx")
    yield f"export {exported.graph.input[0].name} -> {exported.graph.output[0].name}"
    yield from (f"export metadata {entry.key}" for entry in exported.metadata_props)


def printed(*arguments):
    with redirect_stdout(io.StringIO()) as output:
        app(list(map(str, arguments)), standalone_mode=False)
    return output.getvalue()


def fields(prefix, value):
    yield prefix
    if isinstance(value, dict):
        for key, part in value.items():
            yield from fields(f"{prefix} .{key}", part)
    elif isinstance(value, list):
        for part in value:
            yield from fields(prefix, part)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        sys.stdout.writelines(f"{line}\n" for line in sorted(surface(Path(name))))
