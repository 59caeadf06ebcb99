"""Gathering what the report shows. Every list is cut short, which bounds the page's size."""

import shlex
from base64 import b64encode
from contextlib import suppress
from datetime import date
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from firstsight import __version__
from firstsight.data.dataset import are_vectors, causes
from firstsight.data.decoding.decode import decode
from firstsight.data.labels import encode
from firstsight.errors import FirstsightError
from firstsight.evaluation.results import Results
from firstsight.evaluation.robustness import Robustness
from firstsight.features.cache import Cache
from firstsight.model.heatmaps import overlaid
from firstsight.report import charts, formatting, galleries
from firstsight.report.confusion import Confusion
from firstsight.report.formatting import Record
from firstsight.report.pictures import THUMBNAIL_SIDE, Thumbnails, as_uri, class_templates
from firstsight.targets.scored_rows import ScoredRows
from firstsight.utils.arrays import fixed_sample
from firstsight.utils.parallel import parallel_map

_MISTAKES, _NEIGHBOURS, _MAP_POINTS = 12, 3, 800


def run_report(run: Results, record: Record) -> bytes:
    points = (record["learning_curve"] or {"points": []})["points"]
    return _render(
        run,
        record,
        record["sources"]["data"],
        contenders=formatting.best_of_each(record) if record["trials"] else [],
        curves=charts.validation_curves(record) if record["trials"] else {},
        learning=len(points) > 1 and charts.learning_plot(points),
    )


def evaluation_report(result: Results, data: Path, robustness: Robustness | None) -> bytes:
    best, features = {"classifier": result.model.head.classifier}, result.model.extractor.spec()
    record = result.faults | {"best": best, "features": features, "recall_targets": []}
    return _render(result, record, str(data.absolute()), robustness=robustness)


def _render(result: Results, record: Record, data: str | None, **given: Any) -> bytes:
    assessment = result.tested or result.validated
    sections = dict.fromkeys(["robustness", "contenders", "learning"]) | given
    with Cache() as cache:
        thumbnails = Thumbnails(result, cache)
        sections["suspects"] = galleries.suspect_gallery(result.suspects, thumbnails)
        sections["groups"] = galleries.group_galleries(result.audit, result.data.labels, thumbnails)
        sections |= _answers(result, assessment.answers, thumbnails) if assessment else {}
    environment = Environment(
        loader=PackageLoader("firstsight.report"), autoescape=True, undefined=StrictUndefined,
        trim_blocks=True, lstrip_blocks=True, finalize=_cut_short,
    )  # fmt: skip
    environment.filters |= {"percent": "{:.1%}".format, "number": "{:,}".format, "uri": as_uri}
    script = environment.get_template("report.js").render()
    page = environment.get_template("report.html").render(
        version=__version__,
        data_name=data and "/".join(Path(data).parts[1:][-2:]),
        date=date.today(),
        fixing_command=_fixing_command(result, data, record.get("settings", {})),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        formatting=formatting,
        record=record,
        is_test=bool(result.tested),
        scores=assessment and vars(assessment.scores),
        can_doubt_labels=assessment and assessment.scores.can_doubt_labels,
        features=Path(result.model.extractor.name).name,
        skipped=causes(result.data.images.skipped),
        templates=class_templates(result.model),
        **sections,
    )
    return page.encode(errors="replace")


def _fixing_command(result: Results, data: str | None, settings: dict) -> str | None:
    """None where the labelling page could not open the data."""
    if (
        not data
        or not isinstance(result.data.images.items[0], Path)
        or settings.get("label_pattern")
    ):
        return None
    words = ["firstsight", "label", data]
    if not Path(data).is_dir():
        words[2] = settings.get("images") or str(Path(data).parent)
        words += ["--labels", data] * (Path(data).suffix.lower() in (".csv", ".tsv"))
    flags = [(name, settings.get(name)) for name in ("image_column", "label_column")]
    flags += [("classes", "leaf")] * (settings.get("classes") == "leaf")
    flags += [("exclude", pattern) for pattern in settings.get("exclude", [])]
    return shlex.join(words + [f"--{name.replace('_', '-')}={v}" for name, v in flags if v])


def _answers(result: Results, answers: ScoredRows, thumbnails: Thumbnails) -> dict[str, Any]:
    model, X = result.model, result.data.images.features(result.model.extractor)
    rows, guesses = answers.rows, answers.guesses
    confidence, right = answers.confidence, answers.right
    truth, classes = encode(result.data.labels.values[rows], model.classes)
    colours = charts.class_colours(len(classes))

    worst = np.flatnonzero(~right)[np.argsort(-confidence[~right], kind="stable")[:_MISTAKES]]
    found = model.nearest(X[rows[worst]], _NEIGHBOURS + 1)
    mistakes = []
    if len(worst) and not are_vectors(result.data.images.items):
        with suppress(FirstsightError):
            model.extractor.prepare()  # before threads race to
    heats = parallel_map(partial(_heat_picture, result), rows[worst])
    pictures = thumbnails.of_examples(rows[worst].tolist())
    for place, picture, nearest, heat in zip(worst, pictures, found.rows, list(heats), strict=True):
        near = map(thumbnails.of_training_image, nearest)
        # After cross-validation the final model has trained on the mistake itself.
        others = [other for other in near if other.name != picture.name][:_NEIGHBOURS]
        mistakes.append((picture, classes[guesses[place]], confidence[place], others, heat))

    shown = fixed_sample(len(rows), _MAP_POINTS)
    vectors = model.transform(X[rows[shown]])
    return {
        "confusion": (confusion := Confusion.of(truth, guesses, confidence, classes)),
        "pairs": galleries.pair_galleries(confusion, answers, classes, thumbnails),
        "mistakes": mistakes,
        "mistake_count": int((~right).sum()),
        "calibration": charts.calibration_plot(confidence, right),
        "map": charts.data_map(vectors, [colours[label] for label in truth[shown]], right[shown]),
        "legend": list(zip(classes, colours, strict=True)) if len(classes) <= 20 else [],
    }


def _heat_picture(result: Results, row: int) -> Image.Image | None:
    """None for vectors, for features that have no places, and for a file that is gone."""
    model, items = result.model, result.data.images.items
    with suppress(FirstsightError):
        if not are_vectors(items):
            grid = model.heatmap(items[row], result.data.images.features(model.extractor)[row])
            return overlaid(decode(items[row], THUMBNAIL_SIDE), grid, THUMBNAIL_SIDE)
    return None


def _cut_short(value: Any) -> Any:
    """Users' text may be of any length. Markup, which is no plain `str`, passes whole."""
    return f"{value[:600]}…" if type(value) is str and len(value) > 600 else value
