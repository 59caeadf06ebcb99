"""The commands that get labels: label and suggest."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from firstsight.cli import flags
from firstsight.cli.flags import flag, switch
from firstsight.errors import FirstsightError
from firstsight.utils.text import command_line

_LOOPBACK = "127.0.0.1"
_READING = {name: flags.READING[name] for name in ("exclude", "classes")} | {
    name: flags.TABLES[name] for name in ("image_column", "label_column")
}
_TARGET = {"target": flags.KINDS["target"]}
_GROUPS = {
    "group_column": flags.TABLES["group_column"],
    "group_pattern": flags.READING["group_pattern"],
}
Folder = Annotated[
    Path, typer.Argument(metavar="FOLDER", help="Photos: loose, in class folders, or both.")
]
Table = Annotated[Path | None, flag("TABLE", "The table of labels (default: FOLDER/labels.csv).")]


@flags.taking(flags.FEATURES, flags.CHANNELS, _TARGET, _READING, _GROUPS)
def label(
    folder: Folder,
    labels: Table = None,
    model: Annotated[
        Path | None,
        flag("RUN", "Start from this run's guesses, or review this detector's alarms."),
    ] = None,
    port: flags.Port = 8001,
    no_browser: Annotated[bool, switch("--no-browser", "Only print the page's address.")] = False,
    threads: flags.Threads = None,
    **settings: Any,
) -> None:
    """Label photos, or fix their labels, on a local page that learns as you go.

    \b
    Examples:
      firstsight label photos/
      firstsight label photos/ --features siglip-base
      firstsight label inbox/ --model run/
      firstsight label shift/ --model detector/
    """
    flags.need_the_server("firstsight label")
    import webbrowser

    from firstsight.cli.terminal import own_the_process, say
    from firstsight.features.cache import Cache
    from firstsight.labelling.alarms import bench_type
    from firstsight.labelling.background import Background
    from firstsight.labelling.guessing.earlier_run import EarlierRun
    from firstsight.labelling.real_run import train_arguments
    from firstsight.server.labelling import create_app
    from firstsight.server.web import listen, run
    from firstsight.settings.settings import Settings
    from firstsight.utils.files import check_writable
    from firstsight.utils.parallel import use_threads

    own_the_process()
    with use_threads(threads), listen(_LOOPBACK, port) as listener, Cache() as cache:
        earlier = EarlierRun.read(model) if model else None
        bench = bench_type(earlier)(folder, labels, Settings.parse(settings), cache, earlier)
        check_writable((table := bench.ledger.table.path).resolve().parent)
        app = create_app(bench, background := Background(bench))
        address = f"http://{_LOOPBACK}:{listener.getsockname()[1]}/"
        say(f"Labelling at {address} and saving in {table}. Ctrl-C stops it.")
        say(f"The Train button runs: firstsight {command_line(*train_arguments(bench))}")
        if sys.stderr.isatty() and not no_browser and _has_a_screen():
            webbrowser.open(address)
        with background.running():
            run(app, listener)


@flags.taking(flags.FEATURES, flags.CHANNELS, _READING)
def suggest(
    folder: Folder,
    labels: Table = None,
    count: Annotated[int, typer.Option("-n", metavar="N", min=1, help="How many.")] = 25,
    as_json: Annotated[bool, switch("--json", "Print a line of JSON for each image.")] = False,
    threads: flags.Threads = None,
    quiet: flags.Quiet = False,
    **settings: Any,
) -> None:
    """Print the images that are most worth labelling next, each with a guess.

    \b
    Example:
      firstsight suggest photos/ --labels so-far.csv -n 50 --json
    """
    from firstsight.cli.terminal import printable, say, working
    from firstsight.features.cache import Cache
    from firstsight.labelling.workbench import Workbench
    from firstsight.settings.settings import Settings

    with working(threads, quiet), Cache() as cache:
        bench = Workbench(folder, labels, Settings.parse(settings), cache)
        if bench.ledger.table.target == "tags":
            raise FirstsightError("suggest is for classes. To add tags, use: firstsight label")
        bench.load()
        photos = bench.describe(bench.suggestions(count))
    for row, cause in [] if quiet else list(bench.pile.unreadable.items())[:5]:
        say(f"warning: skipped {bench.pile.names[row]}: {cause}", "yellow")
    if not photos and not quiet:
        say("Every image has a label.")
    for photo in photos:
        path = bench.pile.path(photo["id"])
        guess = photo["guess"]
        confidence = photo["confidence"]
        if as_json:
            print(json.dumps({"path": str(path), "label": guess, "confidence": confidence}))
        else:
            print(printable(f"{path}  {guess} {confidence:.1%}" if guess else path))


def _has_a_screen() -> bool:
    """Without one, Python would start a text browser in the terminal."""
    return sys.platform != "linux" or bool({"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys())
