"""What run.json holds. docs/files.md describes each field."""

import os
import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

from firstsight import __version__
from firstsight.data.dataset import are_vectors
from firstsight.data.labels import TEST, TRAIN, VAL
from firstsight.evaluation.results import Results
from firstsight.runs.request import Request
from firstsight.runs.stored import FORMAT_VERSION
from firstsight.selection.fit import Fit
from firstsight.selection.trials import Trial
from firstsight.utils.parallel import instruction_set

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "scikit-image", "pillow", "onnxruntime")


def run_record(run: Results, request: Request, fit: Fit, studies: dict[str, Any]) -> dict[str, Any]:
    images, labels, extractor = run.data.images, run.data.labels, run.model.extractor
    settings = request.settings.flat() | (
        {} if are_vectors(images.items) or len(fit.compared) > 1 else extractor.settings()
    )
    seen = run.on_all or run.tested
    columns = images.names, images.hashes, labels.values, labels.splits
    return {
        "format_version": FORMAT_VERSION,
        "classes": run.model.classes,
        "counts": {split: len(labels.rows_in(split)) for split in (TRAIN, VAL, TEST)},
        "best": (_trial(fit.winner) if fit.winner else fit.spec.record()) | fit.figures,
        "test": run.tested and dict(vars(run.tested.scores)),
        "test_on_all": run.on_all and dict(vars(run.on_all.scores)),
        "mistakes": []
        if not seen
        else images.names[seen.answers.rows[seen.answers.right < 1]].tolist(),
        "validation": run.validated and dict(vars(run.validated.scores)),
        **studies,
        "recall_targets": [dict(vars(target)) for target in fit.recall_targets],
        "trials": list(map(_trial, fit.trials)),
        "compared": [{"features": e.sized_name} | _trial(trial) for e, trial in fit.compared],
        "dropped": [_trial(trial) | {"rows": rows} for trial, rows in fit.dropped],
        **run.faults,
        "changes": request.earlier and request.earlier.changes(images, labels, settings),
        "features": extractor.spec()
        | {"name": extractor.name, "width": run.model.width, "computed": images.computed},
        "sources": {name: _place(data) for name, data in request.sources.named.items()},
        "settings": settings,
        "versions": {
            "firstsight": __version__,
            "python": platform.python_version(),
            **{library: version(library) for library in _LIBRARIES},
            "instruction_set": instruction_set(),
        },
        "images": [
            dict(zip(("path", "hash", "label", "split"), row, strict=True))
            for row in zip(*columns, strict=True)
        ],
    }


def _place(data: object) -> str | None:
    return str(Path(data).expanduser().absolute()) if isinstance(data, str | os.PathLike) else None


def _trial(trial: Trial) -> dict[str, Any]:
    figures = "accuracy", "standard_error", "fold_accuracies", "log_loss"
    return trial.spec.record() | {name: getattr(trial, name) for name in figures}
