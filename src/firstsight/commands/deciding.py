"""Moving a saved run's decision, from its held-out scores. No image is read, and nothing fitted."""

import json
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from firstsight.errors import FirstsightError, damage_in
from firstsight.evaluation.audit import findings_record
from firstsight.findings import Finding, collect_findings
from firstsight.model.storage import load
from firstsight.runs.held_out import StoredScores
from firstsight.runs.run import check_output, write_run
from firstsight.runs.stored import RUN_FILE, StoredRun
from firstsight.selection.decisions import HeldOut, check_worth, decision_tables
from firstsight.selection.plan import check_named_classes
from firstsight.selection.recall_targets import meet_targets
from firstsight.settings import Settings
from firstsight.targets.defects import Defects
from firstsight.targets.target import Target

_OF_THE_DECISION = ("recall-unsure", "recall-unmet", "no-better-than-constant")


def decide(run: Path, output: Path | None, force: bool, **goal: Any) -> dict[str, Any]:
    """What `decide --json` prints. A new goal takes the place of the run's own."""
    folder = run.parent if run.is_file() else run
    settings = Settings.parse(goal)
    is_new = bool(settings.class_weight or settings.min_recall)
    if output and not is_new:
        raise FirstsightError("-o saves a new decision. Give --class-weight or --min-recall.")
    if output:
        check_output(output, force)
    model, stored = load(folder), StoredRun.read(folder)
    if isinstance(model.target, Defects):
        again = f"firstsight train --from {shlex.quote(str(folder))} --false-alarms 0.01 -o NEW_RUN"
        raise FirstsightError(f"A detector's threshold is set as it trains. To move it: {again}")
    scores = StoredScores.read(folder, model.identifier)
    target = model.target
    with damage_in(folder / RUN_FILE, "a firstsight run.json"):
        record = json.loads((folder / RUN_FILE).read_text("utf-8-sig"))
    with collect_findings() as findings:
        if is_new:
            check_named_classes(list(map(str, model.classes)), settings)
            target, reached = _for_goal(
                target, model.training_index.labels, scores.validation, settings
            )
            record["recall_targets"] = reached
            record["settings"] |= {
                name: settings.flat()[name] for name in ("class_weight", "min_recall")
            }
        named = Settings.parse(record["settings"]).named_classes
        record["decisions"] = decision_tables(target, scores.validation, named)
        check_worth(record["decisions"] if named else [])
    result = {key: record[key] for key in ("decisions", "recall_targets")}
    if output:
        model = replace(model, target=target)
        predictions = _scored_again(record, stored, scores, target)
        kept = [Finding(**one) for one in record["findings"] if one["code"] not in _OF_THE_DECISION]
        record |= findings_record(kept + findings, []) | {"skipped": record["skipped"]}
        record |= {"model": model.identifier, "changes": None}
        write_run(output, force, model, record, predictions, scores, None)
        result |= {key: record[key] for key in ("model", "target", "test")} | {"path": str(output)}
    return result | findings_record(findings, [])


def _for_goal(
    target: Target, labels: np.ndarray, held_out: HeldOut, settings: Settings
) -> tuple[Target, list[dict[str, Any]]]:
    sizes = np.array([(target.is_named(labels, n) == 1).sum() for n in range(len(target.classes))])
    target = replace(target, weights=target.weights_for(sizes, len(labels), settings.class_weight))
    target = target.decided(held_out.logits, held_out.truth)
    target, reached = meet_targets(target, held_out, settings.min_recall or {})
    for one in reached:
        one.check()
    return target, [dict(vars(one)) for one in reached]


def _scored_again(
    record: dict[str, Any], run: StoredRun, scores: StoredScores, target: Target
) -> list[dict[str, Any]]:
    """Brings the record's figures up to date, and gives the rows of predictions.csv."""
    values = np.array([target.label_from(image["label"]) for image in run.images], object)
    predictions: dict[int, dict[str, Any]] = {}

    def figures(part: HeldOut, keep: Any, method: str) -> dict[str, Any]:
        answers = target.for_logits().scored(part.rows, part.logits.astype(float), part.truth)
        guesses = target.named(answers.guesses)
        for row, guess, sure in zip(
            part.rows.tolist(), guesses, answers.confidence.tolist(), strict=True
        ):
            predictions[row] = run.images[row] | {"predicted": guess, "confidence": sure}
        if part is scores.test:
            record["mistakes"] = [run.images[row]["path"] for row in part.rows[answers.is_mistake]]
        groups = np.zeros(len(values), int)
        groups[part.rows] = part.groups
        return dict(vars(target.scores_of(answers.take(keep), values, groups, method)))

    record["validation"] = figures(scores.validation, slice(None), record["validation"]["method"])
    for key, keep in (("test", scores.is_fair), ("test_on_all", slice(None))):
        # A nested estimate would need every fold's own decision, and lapses.
        record[key] = (
            figures(scores.test, keep, "test set") if record[key] and scores.test else None
        )
    return [predictions[row] for row in sorted(predictions)]
