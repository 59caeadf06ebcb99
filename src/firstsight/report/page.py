"""Gathering what the report shows. Every list is cut short, which bounds the page's size."""

import shlex
from base64 import b64encode
from datetime import date
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from firstsight import __version__
from firstsight.data.dataset import Skipped, causes
from firstsight.evaluation.results import Results
from firstsight.evaluation.robustness import Robustness
from firstsight.features.cache import Cache
from firstsight.report import advice, charts, formatting, galleries, summary
from firstsight.report.formatting import Record
from firstsight.report.kinds import KINDS
from firstsight.report.pictures import Thumbnails, as_uri, class_templates
from firstsight.utils.text import counted


def run_report(record: Record, run: Results | None, folder: Path) -> bytes:
    """Without the `run` itself, as after `decide`, there are figures and no photos."""
    points = (record["learning_curve"] or {"points": []})["points"]
    scores = record["test"] or record["validation"]
    tuning = record.get("fine_tuning")
    has_trials = record["trials"] and not formatting.is_tuned(record)
    return _render(
        run,
        record,
        scores,
        record["sources"]["data"],
        fixing_command=run
        and _fixing_command(run, record["sources"]["data"], record["settings"], folder),
        contenders=formatting.best_of_each(record) if has_trials else [],
        curves=charts.validation_curves(record) if has_trials else {},
        learning=len(points) > 1 and charts.learning_plot(points),
        losses=tuning and charts.loss_plot(tuning["epochs"]),
        targets=list(map(formatting.target_in_words, record["recall_targets"])),
    )


def evaluation_report(
    record: Record, result: Results, model: Path, data: Path, robustness: Robustness | None
) -> bytes:
    best = {"classifier": result.model.head.classifier}
    features = result.model.extractor.spec()
    return _render(
        result,
        record | {"best": best, "features": features},
        record if record["count"] else None,
        str(data.absolute()),
        model_name="/".join(model.absolute().parts[1:][-2:]),
        fixing_command=_fixing_command(result, str(data.absolute()), {}, None),
        robustness=robustness,
        targets=list(map(summary.outcome_in_words, record["recall_targets"])),
    )


def _render(
    result: Results | None, record: Record, scores: Record | None, data: str | None, **given: Any
) -> bytes:
    absent = "robustness contenders learning losses model_name suspects groups shown templates"
    sections = dict.fromkeys(absent.split()) | given
    kind = KINDS[record["target"]]
    if result:
        with Cache() as pictures:
            thumbnails, labels = Thumbnails(result, pictures), result.data.labels
            sections["suspects"] = galleries.suspect_gallery(result.suspects, thumbnails)
            sections["groups"] = galleries.group_galleries(result.audit, labels, thumbnails)
            sections["shown"] = scores and kind.sections(result, result.scored.answers, thumbnails)
        sections["templates"] = class_templates(result.model)
    environment = _environment()
    script = environment.get_template("report.js").render()
    page = environment.get_template(f"{record['target']}.html").render(
        version=__version__,
        data_name=data and "/".join(Path(data).parts[1:][-2:]),
        date=date.today(),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        formatting=formatting,
        kind=kind,
        record=record,
        scores=scores,
        advice=[advice.first_fix(record, scores), *advice.other_ways(record, scores)],
        detection=summary.detection_in_words(record),
        can_doubt_labels=not (result and scores) or result.scored.scores.can_doubt_labels,
        skipped=causes([Skipped(**skip) for skip in record["skipped"]]),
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
    environment.filters |= {"uri": as_uri, "counted": counted}
    return environment


def _fixing_command(
    result: Results, data: str | None, settings: dict, run: Path | None
) -> str | None:
    """None where the labelling page could not open the data."""
    is_folder = data and isinstance(result.data.images.items[0], Path)
    if not data or not is_folder or settings.get("label_pattern"):
        return None
    words = ["firstsight", "label", data]
    if not Path(data).is_dir():
        words[2] = settings.get("images") or str(Path(data).parent)
        words += ["--labels", data] * (Path(data).suffix.lower() in (".csv", ".tsv"))
    flags = [(name, settings.get(name)) for name in ("image_column", "label_column")]
    flags += [("classes", "leaf")] * (settings.get("classes") == "leaf")
    flags += [("exclude", pattern) for pattern in settings.get("exclude", [])]
    flags += [("model", run and run.absolute())]
    return shlex.join(words + [f"--{name.replace('_', '-')}={v}" for name, v in flags if v])


def _cut_short(value: Any) -> Any:
    """Users' text may be of any length. Markup, which is no plain `str`, passes whole."""
    return f"{value[:600]}…" if type(value) is str and len(value) > 600 else value
