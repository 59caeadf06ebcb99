"""Gathering what the report shows. Every list is cut short, which bounds the page's size."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from firstsight import __version__
from firstsight.data.dataset import are_vectors
from firstsight.data.decode import decode
from firstsight.data.labels import Labels
from firstsight.data.reading import causes
from firstsight.errors import FirstsightError
from firstsight.evaluation.answers import Answers
from firstsight.evaluation.assessment import Assessment
from firstsight.evaluation.audit import Suspect, find_suspects
from firstsight.evaluation.metrics import encode
from firstsight.evaluation.robustness import Robustness
from firstsight.features.cache import Cache
from firstsight.model.heatmaps import heatmap, overlaid
from firstsight.report import charts, formatting
from firstsight.report.confusion import Confusion
from firstsight.report.pictures import THUMBNAIL_SIDE, Thumbnails, as_uri, class_templates
from firstsight.utils.arrays import fixed_sample
from firstsight.utils.parallel import parallel_map

if TYPE_CHECKING:
    from firstsight.evaluating import Evaluation
    from firstsight.run import Run

_MISTAKES, _NEIGHBOURS, _SUSPECTS, _GROUPS, _GROUP_SIZE, _MAP_POINTS = 12, 3, 18, 6, 4, 800


def run_report(run: "Run") -> bytes:
    record = run.record
    return _render(
        run, run.tested or run.validated, None, run.suspects, record,
        is_test=bool(run.tested), robustness=None,
        contenders=formatting.best_of_each(record) if record["trials"] else [],
        curves=charts.validation_curves(record) if record["trials"] else {},
    )  # fmt: skip


def evaluation_report(result: "Evaluation", robustness: Robustness | None) -> bytes:
    model = result.model
    suspects = find_suspects(
        [result.tested.answers], result.images.names, result.labels, model.classes
    )
    record = result.record | {
        "best": {"classifier": model.head.classifier},
        "features": model.extractor.spec(),
        "suspects": [suspect.record() for suspect in suspects],
    }
    return _render(
        result, result.tested, result.training_folder, suspects, record,
        is_test=True, robustness=robustness, contenders=[], curves={},
    )  # fmt: skip


def _render(
    result: "Run | Evaluation",
    assessment: Assessment | None,
    training_folder: Path | None,
    suspects: list[Suspect],
    record: dict[str, Any],
    **sections: Any,
) -> bytes:
    with Cache() as cache:
        thumbnails = Thumbnails(result.images, result.labels, result.model, cache, training_folder)
        sections["suspects"] = [
            (thumbnails.of_example(one.row), one) for one in suspects[:_SUSPECTS]
        ]
        sections["groups"] = {
            kind: [
                list(map(thumbnails.of_example, _varied(g, result.labels))) for g in found[:_GROUPS]
            ]
            for kind, found in vars(result.audit).items()
        }
        sections |= _answers(result, assessment.answers, thumbnails) if assessment else {}
    environment = Environment(
        loader=PackageLoader("firstsight.report"), autoescape=True, undefined=StrictUndefined,
        trim_blocks=True, lstrip_blocks=True, finalize=_cut_short,
    )  # fmt: skip
    environment.filters |= {"percent": "{:.1%}".format, "number": "{:,}".format, "uri": as_uri}
    page = environment.get_template("report.html").render(
        version=__version__,
        formatting=formatting,
        record=record,
        scores=assessment and vars(assessment.scores),
        features=Path(result.model.extractor.name).name,
        skipped=causes(result.images.skipped),
        templates=class_templates(result.model),
        **sections,
    )
    return page.encode(errors="replace")


def _answers(
    result: "Run | Evaluation", answers: Answers, thumbnails: Thumbnails
) -> dict[str, Any]:
    model, X = result.model, result.images.features(result.model.extractor)
    rows, guesses, confidence, right = (
        answers.rows,
        answers.guesses,
        answers.confidence,
        answers.right,
    )
    truth, classes = encode(result.labels.values[rows], model.classes)
    colours = charts.class_colours(len(classes))

    worst = np.flatnonzero(~right)[np.argsort(-confidence[~right], kind="stable")[:_MISTAKES]]
    found = model.nearest(X[rows[worst]], _NEIGHBOURS + 1)
    mistakes = []
    if len(worst) and not are_vectors(result.images.items):
        with suppress(FirstsightError):
            model.extractor.prepare()  # before threads race to
    heats = parallel_map(partial(_heat_picture, result), rows[worst])
    for place, nearest, heat in zip(worst, found.rows, heats, strict=True):
        picture, near = (
            thumbnails.of_example(rows[place]),
            map(thumbnails.of_training_image, nearest),
        )
        # After cross-validation the final model has trained on the mistake itself.
        others = [other for other in near if other.name != picture.name][:_NEIGHBOURS]
        mistakes.append((picture, classes[guesses[place]], confidence[place], others, heat))

    shown = fixed_sample(len(rows), _MAP_POINTS)
    vectors = model.transform(X[rows[shown]])
    return {
        "confusion": Confusion.of(truth, guesses, classes),
        "mistakes": mistakes,
        "mistake_count": int((~right).sum()),
        "calibration": charts.calibration_plot(confidence, right),
        "map": charts.data_map(vectors, [colours[label] for label in truth[shown]], right[shown]),
        "legend": list(zip(classes, colours, strict=True)) if len(classes) <= 20 else [],
    }


def _heat_picture(result: "Run | Evaluation", row: int) -> Image.Image | None:
    """None for vectors, for features that have no places, and for a file that is gone."""
    model, items = result.model, result.images.items
    with suppress(FirstsightError):
        if not are_vectors(items):
            grid = heatmap(model, items[row], result.images.features(model.extractor)[row])
            return overlaid(decode(items[row], THUMBNAIL_SIDE), grid, THUMBNAIL_SIDE)
    return None


def _varied(rows: list[int], labels: Labels) -> list[int]:
    """A few of a group, with each of its labels and splits among them if possible."""
    firsts = {(labels.values[row], labels.splits[row]): row for row in rows}
    return list(dict.fromkeys([*firsts.values(), *rows]))[:_GROUP_SIZE]


def _cut_short(value: Any) -> Any:
    """Users' text may be of any length. Markup, which is no plain `str`, passes whole."""
    return f"{value[:600]}…" if type(value) is str and len(value) > 600 else value
