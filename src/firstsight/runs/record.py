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
_NOT_STUDIED: dict[str, Any] = dict.fromkeys(
    ["unfamiliar", "learning_curve", "fine_tuning", "detection"]
)
_NOT_STUDIED |= {name: [] for name in ("sampled", "recall_targets", "decisions", "trials")}
_NOT_STUDIED |= {name: [] for name in ("compared", "dropped", "not_blind")}


def run_record(run: Results, request: Request, studies: dict[str, Any]) -> dict[str, Any]:
    images, labels, model = run.data.images, run.data.labels, run.model
    settings, studies = request.settings.flat(), _NOT_STUDIED | studies
    if not are_vectors(images.items) and len(studies["compared"]) < 2:
        settings |= studies.pop("features", None) or model.extractor.settings()
    seen = run.on_all or run.tested
    columns = images.names, images.hashes, labels.values, labels.splits
    return {
        "format_version": FORMAT_VERSION,
        "model": model.identifier,
        "target": model.target.kind,
        "classes": model.classes,
        "counts": {split: len(labels.rows_in(split)) for split in (TRAIN, VAL, TEST)},
        "best": {"classifier": model.head.classifier},
        "test": run.tested and dict(vars(run.tested.scores)),
        "test_on_all": run.on_all and dict(vars(run.on_all.scores)),
        "mistakes": images.names[seen.answers.rows[seen.answers.is_mistake]].tolist()
        if seen
        else [],
        "validation": run.validated and dict(vars(run.validated.scores)),
        **studies,
        **run.faults,
        "changes": request.earlier and request.earlier.changes(images, labels, settings),
        "features": model.extractor.spec()
        | {"name": model.extractor.name, "width": model.width, "computed": images.computed},
        "sources": {name: _place(data) for name, data in request.sources.named.items()}
        | {"more": list(map(_place, request.sources.more))},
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


def selection_record(searched: Fit, saved: Fit) -> dict[str, Any]:
    """The two differ after fine-tuning."""
    return {
        "best": (_trial(saved.winner) if saved.winner else saved.spec.record()) | saved.figures,
        "recall_targets": [dict(vars(target)) for target in saved.recall_targets],
        "trials": list(map(_trial, searched.trials)),
        "compared": [{"features": e.sized_name} | _trial(trial) for e, trial in searched.compared],
        "dropped": [_trial(trial) | {"rows": rows} for trial, rows in searched.dropped],
        "features": searched.task.extractor.settings(),
    }


def _place(data: object) -> str | None:
    return str(Path(data).expanduser().absolute()) if isinstance(data, str | os.PathLike) else None


def _trial(trial: Trial) -> dict[str, Any]:
    figures = "accuracy", "standard_error", "fold_accuracies", "log_loss"
    return trial.spec.record() | {name: getattr(trial, name) for name in figures}
