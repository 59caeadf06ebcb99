"""The commands that start from labelled data: train, demo and embed."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from firstsight.cli import flags
from firstsight.cli.flags import flag
from firstsight.utils.text import command_line

_OUTPUT = "-o", "--output"


@flags.taking(
    flags.EFFORT,
    flags.KINDS,
    flags.FEATURES,
    flags.CHANNELS,
    flags.RARE_CLASSES,
    flags.READING,
    flags.TABLES,
    flags.SPLITTING,
    flags.SEARCH,
)
def train(
    data: Annotated[list[Path] | None, typer.Argument(metavar="DATA", help=flags.DATA_HELP)] = None,
    output: Annotated[Path, flag("DIR", "Where to save (default: run).", *_OUTPUT)] = Path("run"),
    from_run: Annotated[
        Path | None, flag("RUN", "Repeat a run, keeping its images in their splits.", "--from")
    ] = None,
    add: Annotated[list[Path] | None, flag("DATA", "With --from: more data. Repeatable.")] = None,
    fine_tune: Annotated[
        bool | None,
        flags.switch(
            "--fine-tune/--no-fine-tune", "Train the network too. Slow, and needs PyTorch."
        ),
    ] = None,
    strict: flags.Strict = False,
    force: flags.Force = False,
    threads: flags.Threads = None,
    device: flags.Device = "cpu",
    cluster: flags.Cluster = None,
    as_json: flags.Json = False,
    quiet: flags.Quiet = False,
    **settings: Any,
) -> None:
    """Train a model, test it once, and save it with a report.

    \b
    Examples:
      firstsight train photos/
      firstsight train labels.csv
      firstsight train good-photos/ --normal good
    """
    # An absent switch leaves --from's value.
    settings |= {"strict": strict or None, "fine_tune": fine_tune, "add": add}
    settings |= {"from_run": from_run, "force": force, "device": device, "cluster": cluster}
    _train(as_json, quiet, threads, output, data or [], None, **settings)


def demo(
    output: Annotated[Path, flag("DIR", "Where to save (default: demo).", *_OUTPUT)] = Path("demo"),
    force: flags.Force = False,
    threads: flags.Threads = None,
    as_json: flags.Json = False,
    quiet: flags.Quiet = False,
) -> None:
    """Train on scikit-learn's handwritten digits, with no download.

    The digits are written as class folders in DIR/digits, and the run is saved in DIR.
    """
    from firstsight.commands.run import check_output
    from firstsight.data.arrays.digits import write_digits

    check_output(output, force)
    example = write_digits(output / "digits")
    _train(
        as_json,
        quiet,
        threads,
        output,
        [output / "digits"],
        example,
        features="pixels",
        force=force,
    )


@flags.taking(flags.FEATURES, flags.CHANNELS, flags.READING, flags.TABLES)
def embed(
    data: flags.Data,
    output: Annotated[Path, flag("FEATURES_NPZ", "The file to write.", "-o", "--output")],
    strict: flags.Strict = False,
    force: flags.Force = False,
    threads: flags.Threads = None,
    device: flags.Device = "cpu",
    cluster: flags.Cluster = None,
    as_json: flags.Json = False,
    quiet: flags.Quiet = False,
    **settings: Any,
) -> None:
    """Save features, paths, groups and any labels as an .npz.

    \b
    Examples:
      firstsight embed photos/ -o features.npz
      firstsight train features.npz
    """
    from firstsight.cli.terminal import printable, show_warnings, working
    from firstsight.cluster import use_cluster
    from firstsight.commands.embedding import embed_to_file
    from firstsight.record import to_json

    with working(threads, quiet), use_cluster(cluster):
        result = embed_to_file(data, output, force, device, strict=strict, **settings)
    show_warnings(result.findings, result.skipped, quiet)
    saved = f"Saved {result.count:,} × {result.width:,} features in {result.path}"
    print(json.dumps(to_json(result)) if as_json else printable(saved))


def _train(
    as_json: bool,
    quiet: bool,
    threads: int | None,
    output: Path,
    data: list[Path],
    example: Path | None,
    **given: Any,
) -> None:
    from firstsight.cli.terminal import print_summary, show_warnings, working
    from firstsight.commands import training
    from firstsight.report.kinds import KINDS
    from firstsight.report.summary import run_summary

    with working(threads, quiet):
        run = training.train(*data, output=output, **given)
    record = run.contents
    show_warnings(record.findings, record.skipped, quiet)
    if as_json:
        return print(json.dumps(run.record))
    saved = f"after {sum(record.seconds.values()):.0f} s. Open {output / 'report.html'}"
    things = "YOUR_VECTORS.npz" if record.features["kind"] == "vectors" else "YOUR_PHOTOS/"
    words = ["firstsight", "predict", str(output), str(example or things)]
    command = command_line(*words, *KINDS[record.target].next_flags)
    print_summary([*run_summary(record), ("Saved", saved), ("Next", command)])
