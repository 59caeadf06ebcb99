"""The commands that work on finished runs: decide and compare."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from firstsight.cli import flags
from firstsight.cli.flags import flag


@flags.taking(flags.RARE_CLASSES, {"false_alarms": flags.KINDS["false_alarms"]})
def decide(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder.")],
    output: Annotated[
        Path | None, flag("DIR", "Save the run with the new decision.", "-o", "--output")
    ] = None,
    force: flags.Force = False,
    as_json: flags.Json = False,
    **goal: Any,
) -> None:
    """Show what each threshold costs, and move it with no new training.

    \b
    Examples:
      firstsight decide run/
      firstsight decide run/ --min-recall cracked=0.95 -o run-2/
      firstsight decide run/ --class-weight cracked=10 -o run-2/
      firstsight decide detector/ --false-alarms 0.01 -o detector-2/
    """
    from firstsight.cli.terminal import print_summary, show_warnings
    from firstsight.commands import deciding
    from firstsight.record import to_json
    from firstsight.report.summary import decision_summary

    result, saved = deciding.decide(run, output, force, **goal)
    show_warnings(result.findings, [], quiet=False)
    if as_json:
        print(json.dumps(to_json(result)))
    else:
        print_summary(decision_summary(result, saved))


def compare(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN", help="Two runs' folders, or more.")],
    on: Annotated[
        Path | None, flag("DATA", "Labelled images, in place of their test sets.")
    ] = None,
    as_json: flags.Json = False,
) -> None:
    """Say which run is better, by their own goal.

    \b
    Examples:
      firstsight compare run/ run-2/
      firstsight compare run/ run-2/ --on new-photos/
    """
    from firstsight.cli.terminal import print_summary, working
    from firstsight.commands import comparing
    from firstsight.record import to_json
    from firstsight.report.comparison import comparison_summary

    with working(None, quiet=False):
        result = comparing.comparisons(runs, on)
    if as_json:
        print(json.dumps(to_json(result)))
    else:
        print_summary(comparison_summary(result))
