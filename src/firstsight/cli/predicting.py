"""The commands that use a model: predict, evaluate and compare."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from firstsight.cli import flags
from firstsight.cli.flags import flag, switch
from firstsight.errors import FirstsightError


def predict(
    model: flags.ModelPath,
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="PATH", help="Images, folders to search, or .npz files."),
    ],
    top: Annotated[
        int | None, flag("K", "How many classes to show (default: 1, or 3 in JSON).")
    ] = None,
    unknown: Annotated[
        bool, switch("--unknown", "Decline images unlike the training set.")
    ] = False,
    min_confidence: Annotated[
        float, flag("P", "Decline images below this confidence, from 0 to 1.")
    ] = 0.0,
    explain: Annotated[bool, switch("--explain", "Name the nearest training images.")] = False,
    copy_to: Annotated[
        Path | None, flag("DIR", "Copy each image into a folder for its class.")
    ] = None,
    heatmaps: Annotated[
        Path | None, flag("DIR", "Draw where the evidence for each answer lies.")
    ] = None,
    exclude: flags.Exclude = None,
    as_csv: Annotated[bool, switch("--csv", "Print CSV.")] = False,
    as_json: Annotated[bool, switch("--json", "Print a line of JSON for each image.")] = False,
    strict: flags.Strict = False,
    threads: flags.Threads = None,
    device: flags.Device = "cpu",
    cluster: flags.Cluster = None,
    quiet: flags.Quiet = False,
) -> None:
    """Label images.

    \b
    Examples:
      firstsight predict run/ photo.jpg --top 3 --explain
      firstsight predict run/ photo.jpg --heatmaps maps/
      firstsight predict run/ inbox/ --unknown --csv > labels.csv
      firstsight predict run/ inbox/ --min-confidence 0.9 --copy-to sorted/
    """
    from firstsight.cli.rows import CsvRows, print_json, print_text
    from firstsight.cli.terminal import working
    from firstsight.cluster import use_cluster
    from firstsight.commands.predicting import predict_paths
    from firstsight.export.heatmap_files import with_heatmaps
    from firstsight.export.sorting import Sorter
    from firstsight.model.predictions import PredictOptions
    from firstsight.model.storage import load

    _check_format(as_csv, as_json)
    if (copy_to or heatmaps) and any(path.suffix.lower() == ".npz" for path in paths):
        raise FirstsightError("--copy-to and --heatmaps need image files, not an .npz.")
    loaded = load(model, device=device)
    top = top if top is not None else 3 if as_json else 1
    options = PredictOptions(top, unknown, min_confidence, explain)
    loaded.check(options)
    sorter = copy_to and Sorter(copy_to, loaded.classes)
    show = CsvRows(options, loaded.classes) if as_csv else print_json if as_json else print_text
    labelled = 0
    # On a terminal the rows are the progress.
    with working(threads, quiet or sys.stdout.isatty()), use_cluster(cluster):
        outputs = [folder for folder in (copy_to, heatmaps) if folder]
        answers = predict_paths(loaded, paths, options, tuple(exclude or ()), outputs)
        for answer in with_heatmaps(answers, loaded, heatmaps) if heatmaps else answers:
            if "error" in answer and strict:
                raise FirstsightError(f"{answer['path']}: {answer['error']}.")
            if sorter and "error" not in answer:
                answer["copied_to"] = str(sorter.copy(Path(answer["path"]), answer["label"]))
            labelled += "error" not in answer
            show(answer)
    if not labelled:
        raise FirstsightError("None of the images could be read.")


@flags.taking(flags.READING, flags.TABLES)
def evaluate(
    model: flags.ModelPath,
    data: flags.Data,
    output: Annotated[
        Path | None, flag("REPORT_HTML", "Also write a report.", "-o", "--output")
    ] = None,
    robustness: Annotated[
        bool, switch("--robustness", "Simulate viewpoint, light, clutter and more.")
    ] = False,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Seed for --robustness.")] = 0,
    strict: flags.Strict = False,
    force: flags.Force = False,
    threads: flags.Threads = None,
    device: flags.Device = "cpu",
    cluster: flags.Cluster = None,
    as_csv: Annotated[bool, switch("--csv", "Print each image's prediction as CSV.")] = False,
    as_json: flags.Json = False,
    quiet: flags.Quiet = False,
    **settings: Any,
) -> None:
    """Score a model on labelled data. If DATA has a test split, only that is used.

    \b
    Examples:
      firstsight evaluate run/ new-photos/
      firstsight evaluate run/ new-photos/ --robustness -o report.html
    """
    from firstsight.cli.rows import csv_output
    from firstsight.cli.terminal import print_summary, show_warnings, working
    from firstsight.cluster import use_cluster
    from firstsight.commands import evaluating
    from firstsight.evaluation.assessment import prediction_columns
    from firstsight.evaluation.robustness import measure_robustness
    from firstsight.report.page import evaluation_report
    from firstsight.report.summary import robustness_summary, score_summary
    from firstsight.utils.files import check_new_file, write_together
    from firstsight.utils.spreadsheet import write_csv

    _check_format(as_csv, as_json)
    if output:
        check_new_file(output, force)
    with working(threads, quiet), use_cluster(cluster):
        result = evaluating.evaluate(model, data, device=device, strict=strict, **settings)
        parts = result.model, result.data, result.scored
        trials = measure_robustness(*parts, seed) if robustness else None
        if output:
            page = evaluation_report(result, data, trials)
            write_together(output.parent, {output.name: page})
    show_warnings(record := result.record, quiet)
    if as_csv:
        write_csv(csv_output(), prediction_columns(result.model.target), result.predictions)
    elif as_json:
        print(json.dumps(record | ({"robustness": trials.figures()} if trials else {})))
    else:
        print_summary(
            [*score_summary(record), *(robustness_summary(trials.figures()) if trials else [])]
        )


def compare(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN", help="Two runs' folders, or more.")],
    as_json: flags.Json = False,
) -> None:
    """Compare runs with the first, on the test images that they share.

    \b
    Example:
      firstsight train --from run/ --features siglip-base -o run-2/
      firstsight compare run/ run-2/
    """
    from firstsight.cli.terminal import print_summary, working
    from firstsight.commands import comparing
    from firstsight.report.comparison import comparison_summary

    with working(None, quiet=False):
        result = comparing.compare(runs)
    if as_json:
        print(json.dumps(result))
    else:
        print_summary(comparison_summary(result))


def _check_format(as_csv: bool, as_json: bool) -> None:
    if as_csv and as_json:
        raise FirstsightError("Choose one of --csv and --json.")
