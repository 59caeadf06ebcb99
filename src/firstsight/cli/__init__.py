"""Flags in; text and progress bars out. Commands import the library only once they run."""

import errno
import os
import stat
import sys

import typer

from firstsight import __version__
from firstsight.cli import deciding, flags, labelling, predicting, shipping, training
from firstsight.errors import FirstsightError

_BROKEN_PIPE = 141  # as a shell reports SIGPIPE, which Windows lacks

app = typer.Typer(
    add_completion=False, no_args_is_help=True, rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)  # fmt: skip
for command in (
    training.demo, labelling.label, training.train, predicting.predict, predicting.evaluate,
    deciding.decide, deciding.compare, shipping.export, shipping.serve,
    predicting.similar, labelling.suggest, training.embed,
):  # fmt: skip
    app.command(cls=flags.GroupedHelp if command is training.train else None)(command)


@app.callback(invoke_without_command=True)
def _firstsight(version: bool = typer.Option(False, "--version", help="Show the version.")) -> None:
    """From a folder of labelled images to a tuned, honestly tested classifier.

    \b
    Examples:
      firstsight demo
      firstsight label photos/
      firstsight train photos/ -o run/
      firstsight predict run/ new.jpg
    """
    if version:
        print(f"firstsight {__version__}")


def _is_closed_pipe(error: Exception) -> bool:
    """As under `| head`. Windows reports it as an invalid argument."""
    if os.name == "nt" and isinstance(error, OSError) and error.errno == errno.EINVAL:
        return not error.filename and stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode)
    return isinstance(error, BrokenPipeError)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        try:
            app(windows_expand_args=False)  # or --exclude '*.png' would become a list of files
        finally:
            sys.stdout.flush()
    except (FirstsightError, OSError, MemoryError) as error:
        if _is_closed_pipe(error):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(_BROKEN_PIPE)
        from firstsight.cli.terminal import say

        say(f"error: {str(error) or 'There is not enough memory.'}", "bold red")
        sys.exit(2)
