"""The commands that use a model: predict, evaluate and similar."""

import json
import os
import sys
from contextlib import nullcontext
from functools import partial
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
        typer.Argument(metavar="PATH", help="Images, folders, tables of images, or .npz files."),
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
    label: Annotated[str | None, flag("NAME", "The class or tag that --heatmaps is for.")] = None,
    watch: Annotated[
        bool, switch("--watch", "Go on, and answer new files as they arrive.")
    ] = False,
    log: flags.Log = None,
    group_column: Annotated[
        str | None, flag("NAME", "Give one answer for each value in this column of the table.")
    ] = None,
    group_pattern: Annotated[
        str | None, flag("REGEX", "Give one answer for each set of paths with the same match.")
    ] = None,
    images: Annotated[Path | None, flag(*flags.TABLES["images"][1:])] = None,
    image_column: Annotated[str | None, flag(*flags.TABLES["image_column"][1:])] = None,
    exclude: flags.Exclude = None,
    as_csv: Annotated[bool, switch("--csv", "Print CSV.")] = False,
    as_json: Annotated[bool, switch("--json", "Print a line of JSON for each image.")] = False,
    strict: flags.Strict = False,
    threads: flags.Threads = None,
    device: flags.Device = "cpu",
    cluster: flags.Cluster = None,
    quiet: flags.Quiet = False,
) -> None:
    """Answer for new images.

    \b
    Examples:
      firstsight predict run/ photo.jpg --top 3 --explain
      firstsight predict run/ photo.jpg --heatmaps maps/
      firstsight predict run/ inbox/ --unknown --csv > labels.csv
      firstsight predict run/ inbox/ --min-confidence 0.9 --copy-to sorted/
      firstsight predict run/ inbox/ --watch --log answers.jsonl
      firstsight predict run/ leaves.csv --group-column plant
    """
    from firstsight.cli.rows import CsvRows, print_json, print_text
    from firstsight.cli.terminal import say, show_tally, working
    from firstsight.cluster import use_cluster
    from firstsight.commands import watching
    from firstsight.commands.predicting import Tally, predict_paths
    from firstsight.data.dataset import Layout
    from firstsight.export.heatmap_files import with_heatmaps
    from firstsight.export.sorting import Sorter, with_copies
    from firstsight.model.answer_log import AnswerLog
    from firstsight.model.predictions import PredictOptions
    from firstsight.model.storage import load
    from firstsight.report.kinds import KINDS

    _check_format(as_csv, as_json)
    if (copy_to or heatmaps) and any(path.suffix.lower() == ".npz" for path in paths):
        raise FirstsightError("--copy-to and --heatmaps need image files, not an .npz.")
    if label and not heatmaps:
        raise FirstsightError("--label says what --heatmaps should show, and goes with it.")
    by_group = bool(group_column or group_pattern)
    if by_group and (copy_to or heatmaps or explain or watch or (group_column and group_pattern)):
        raise FirstsightError(
            "Give one of --group-column and --group-pattern, and leave out --copy-to, --heatmaps, "
            "--explain and --watch, which are for single images."
        )
    loaded = load(model, device=device)
    if by_group and not loaded.subjects:
        say("note: The model was trained without such groups, so it is calibrated for one image.")
    tally = Tally(KINDS[loaded.target.kind], "group" if by_group else "image")
    if top is None:
        top = 3 if as_json else 1
    options = PredictOptions(top, unknown, min_confidence, explain)
    loaded.check(options)
    sorter = copy_to and Sorter(copy_to, loaded.target.as_classification("--copy-to").classes)
    show: Any = print_json if as_json else partial(print_text, loaded.target)
    if as_csv:
        show = CsvRows(options, loaded.target, watch, by_group)
    layout = Layout(
        exclude=tuple(exclude or ()),
        group_pattern=group_pattern,
        group_column=group_column,
        images=str(images) if images else None,
        image_column=image_column,
    )
    outputs = [folder for folder in (copy_to, heatmaps) if folder]
    with (
        working(threads, quiet, has_progress=not sys.stdout.isatty()),  # or the rows are that
        use_cluster(cluster),
        AnswerLog(log, loaded.identifier) if log else nullcontext() as answer_log,
    ):
        if watch:
            answers = watching.watch(loaded, paths, options, layout.exclude, outputs, answer_log)
        else:
            answers = predict_paths(loaded, paths, options, layout, outputs)
        if heatmaps:
            files = _training_files(model, loaded.identifier) if explain else {}
            answers = with_heatmaps(answers, loaded, heatmaps, loaded.output_for(label), files)
        for answered in with_copies(answers, sorter) if sorter else answers:
            row = answered.row
            if "error" in row and strict:
                raise FirstsightError(f"{row['path']}: {row['error']}.")
            if answer_log:
                answer_log.add(_with_whole_paths(row), answered.hash)
            show(row)
            tally.add(row)
    if not tally.images:
        raise FirstsightError("None of the images could be read.")
    show_tally(tally, quiet)


def _with_whole_paths(row: dict[str, Any]) -> dict[str, Any]:
    """A log outlives the working folder of the command that wrote it."""
    if "path" in row:
        return row | {"path": os.path.abspath(row["path"])}  # noqa: PTH100
    return row | {"images": list(map(os.path.abspath, row["images"]))}


def _training_files(model: Path, identifier: str) -> dict[str, Path]:
    from firstsight.runs.saved import SavedRun

    run = SavedRun.of_model(model, identifier)
    return run.files if run else {}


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
    random_sample: Annotated[
        bool, switch("--random-sample", "The labelled images were drawn at random from the rest.")
    ] = False,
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
    from firstsight.evaluation.robustness import measure_robustness
    from firstsight.report.page import evaluation_report
    from firstsight.report.pictures import Evidence
    from firstsight.report.robustness import robustness_summary
    from firstsight.report.summary import evaluation_summary
    from firstsight.utils.files import check_new_file, write_together
    from firstsight.utils.spreadsheet import write_csv

    _check_format(as_csv, as_json)
    if output:
        check_new_file(output, force)
    with working(threads, quiet), use_cluster(cluster):
        result = evaluating.evaluate(
            model, data, device=device, strict=strict, random_sample=random_sample, **settings
        )
        answers, trials = result.assessment.fair_answers, None
        if robustness:
            scored = answers or result.assessment.answers
            trials = measure_robustness(result.model, result.data, scored, seed)
        if output:
            evidence = Evidence(result.model, result.data, answers, result.training_files)
            page = evaluation_report(result.contents, evidence, model, data, trials)
            write_together(output.parent, {output.name: page})
    show_warnings(result.contents.findings, result.contents.skipped, quiet)
    if as_csv:
        write_csv(csv_output(), result.predictions)
    elif as_json:
        print(json.dumps(result.record | ({"robustness": trials.figures()} if trials else {})))
    else:
        print_summary(evaluation_summary(result.contents))
        if trials:
            print_summary(robustness_summary(trials))


@flags.taking(flags.FEATURES)
def similar(
    photo: Annotated[Path, typer.Argument(metavar="PHOTO", help="The image to start from.")],
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where to look.")],
    count: Annotated[int, typer.Option("-n", metavar="N", min=1, help="How many.")] = 12,
    output: Annotated[
        Path | None, flag("SHEET_PNG", "Also draw a contact sheet.", "-o", "--output")
    ] = None,
    force: flags.Force = False,
    as_json: Annotated[bool, switch("--json", "Print a line of JSON for each image.")] = False,
    threads: flags.Threads = None,
    quiet: flags.Quiet = False,
    **settings: Any,
) -> None:
    """List a photo's look-alikes in a folder. It needs no model.

    \b
    Example:
      firstsight similar photo.jpg photos/ -o sheet.png
    """
    from firstsight.cli.terminal import printable, working
    from firstsight.commands import similar as look_alikes
    from firstsight.utils.files import check_new_file, write_together

    if output:
        if output.suffix.lower() not in (".png", ".jpg", ".jpeg"):
            raise FirstsightError(f"-o must end in .png or .jpg, not {output}.")
        check_new_file(output, force)
    with working(threads, quiet):
        found = look_alikes.similar(photo, folder, count, **settings)
        if output:
            sheet = look_alikes.contact_sheet(photo, found, output.suffix)
            write_together(output.parent, {output.name: sheet})
    for one in found:
        print(json.dumps(one) if as_json else printable("{similarity:.3f}  {path}".format_map(one)))


def _check_format(as_csv: bool, as_json: bool) -> None:
    if as_csv and as_json:
        raise FirstsightError("Choose one of --csv and --json.")
