"""Gathering what the report shows. Every list is cut short, which bounds the page's size."""

import re
from base64 import b64encode
from datetime import date
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from firstsight import __version__
from firstsight.data.dataset import Layout, causes
from firstsight.evaluation.robustness import Robustness
from firstsight.features.cache import Cache
from firstsight.record import EvaluationRecord, Outcome, RunRecord
from firstsight.report import advice, charts, formatting, galleries, methods, summary
from firstsight.report.kinds import KINDS
from firstsight.report.pictures import Evidence, Thumbnails, as_uri, class_templates
from firstsight.report.robustness import worst_condition
from firstsight.runs.saved import images_folder
from firstsight.settings.settings import Settings
from firstsight.utils.text import command_line, counted

_RIGHT_TO_LEFT = re.compile(
    "[\\u0590-\\u08ff\\ufb1d-\\ufefc]+(?: [\\u0590-\\u08ff\\ufb1d-\\ufefc]+)*"
)


def run_report(run: RunRecord, evidence: Evidence, folder: Path) -> bytes:
    points = run.learning_curve.points if run.learning_curve else []
    layout = Settings.parse(run.settings).group(Layout)
    return _render(
        run,
        evidence,
        run.sources.data,
        run=run,
        fixing_command=_fixing_command(evidence, run.sources.data, layout, folder),
        contenders=formatting.best_of_each(run) if run.trials else [],
        curves=charts.validation_curves(run.trials, run.best) if run.trials else {},
        learning=len(points) > 1 and charts.learning_plot(points, not KINDS[run.target].merit_name),
        targets=list(map(formatting.target_in_words, run.recall_targets)),
    )


def evaluation_report(
    record: EvaluationRecord,
    evidence: Evidence,
    model: Path,
    data: Path,
    robustness: Robustness | None,
) -> bytes:
    return _render(
        record,
        evidence,
        str(data.absolute()),
        model_name="/".join(model.absolute().parts[1:][-2:]),
        fixing_command=_fixing_command(evidence, str(data.absolute()), Layout(), None),
        robustness=robustness,
        worst_condition=robustness and worst_condition(robustness),
        shares=record.shares,
        targets=list(map(formatting.outcome_in_words, record.recall_targets)),
    )


def _render(record: Outcome, evidence: Evidence, data: str | None, **given: Any) -> bytes:
    optional = "run", "robustness", "shares", "contenders", "learning", "losses", "model_name"
    sections = dict.fromkeys(optional) | given
    kind, answers, labels = KINDS[record.target], evidence.answers, evidence.data.labels
    with Cache() as pictures:
        thumbnails = Thumbnails(evidence, pictures)
        sections["suspects"] = galleries.suspect_gallery(record.suspects, thumbnails)
        sections["groups"] = {
            name: galleries.group_gallery(getattr(record, name), labels, thumbnails)
            for name in ("leaks", "conflicts", "copies", "related")
        }
        sections["shown"] = answers and kind.sections(evidence, answers, thumbnails)

    environment = _environment()
    script = environment.get_template("report.js").render()
    page = environment.get_template(f"{record.target}.html").render(
        version=__version__,
        data_name=data and "/".join(Path(data).parts[1:][-2:]),
        date=date.today(),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        formatting=formatting,
        kind=kind,
        record=record,
        scores=record.headline,
        distrust=summary.distrust(record),
        with_leaks=summary.figure_with_leaks(record),
        model=formatting.model_in_words(evidence.model.classifier, record.features),
        templates=class_templates(evidence.model),
        advice=[advice.first_fix(record), *advice.other_ways(record)],
        skipped=causes(record.skipped),
        methods=methods.methods(record),
        references=methods.references(record),
        **sections,
    )
    return page.encode(errors="replace")


@cache  # compiling the templates takes longer than filling them in
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("firstsight.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_cut_short,
    )
    environment.filters |= {"percent": "{:.1%}".format, "number": "{:,}".format}
    environment.filters |= {"uri": as_uri, "counted": counted, "prose": _prose, "label": _label}
    return environment


def _label(label: object) -> object:
    return f"{label:,.10g}" if isinstance(label, float) else "no tags" if label == "" else label


def _fixing_command(
    evidence: Evidence, data: str | None, layout: Layout, run: Path | None
) -> str | None:
    """None where the labelling page could not open the data."""
    if not data or not isinstance(evidence.data.images.items[0], Path) or layout.label_pattern:
        return None
    if not evidence.model.classes:
        return None
    words = ["firstsight", "label", str(images_folder(data, layout))]
    if Path(data).suffix.lower() in (".csv", ".tsv") and not Path(data).is_dir():
        words += ["--labels", data]
    flags = [("--image-column", layout.image_column), ("--label-column", layout.label_column)]
    flags += [("--exclude", pattern) for pattern in layout.exclude]
    if layout.classes == "leaf":
        flags.append(("--classes", "leaf"))
    if run:
        flags.append(("--model", str(run.absolute())))
    return command_line(*words, *[f"{flag}={value}" for flag, value in flags if value])


def _prose(text: str) -> Markup:
    """An Arabic or Hebrew name in a sentence would draw the figure after it to its other side."""
    return Markup(_RIGHT_TO_LEFT.sub(r"<bdi>\g<0></bdi>", str(escape(_cut_short(text)))))


def _cut_short(value: Any) -> Any:
    """Users' text may be of any length. Markup, which is no plain `str`, passes whole."""
    return f"{value[:600]}…" if type(value) is str and len(value) > 600 else value
