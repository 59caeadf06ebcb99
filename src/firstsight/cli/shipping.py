"""The commands that hand a model on: export and serve."""

from contextlib import ExitStack
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated

import typer

from firstsight.cli import flags
from firstsight.cli.flags import flag, switch
from firstsight.errors import FirstsightError


def export(
    model: flags.ModelPath,
    output: Annotated[Path, flag("PATH", "The file or folder to write.", "-o", "--output")],
    with_weights: Annotated[
        bool, switch("--with-weights", "Write a folder that firstsight can use with no network.")
    ] = False,
    web: Annotated[
        bool, switch("--web", "Write a folder with a page that answers in the browser. Needs npm.")
    ] = False,
    with_images: Annotated[
        bool, switch("--with-images", "Allow a k-NN on pixels, which holds its training images.")
    ] = False,
    force: flags.Force = False,
) -> None:
    """Write a model as one ONNX file, as a web page, or as a folder with its backbone's weights.

    \b
    Examples:
      firstsight export run/ -o model.onnx
      firstsight export run/ --web -o site/
      firstsight export run/ --with-weights -o shipped/
    """
    from firstsight.cli.terminal import print_summary, working
    from firstsight.commands import exporting

    with working(None, quiet=False):
        lines = list(exporting.export(model, output, with_weights, web, with_images, force))
    print_summary(lines)


def serve(
    model: Annotated[
        Path | None, typer.Argument(metavar="MODEL", help="Without one, only the playground.")
    ] = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="The address to listen on.")
    ] = "127.0.0.1",
    port: flags.Port = 8000,
    allow_origin: Annotated[
        list[str] | None, flag("URL", "A web site whose pages may call the API. Repeatable.")
    ] = None,
    log: flags.Log = None,
    threads: flags.Threads = None,
    device: flags.Device = "cpu",
) -> None:
    """Serve predictions, a page to drop photos on, and the playground.

    \b
    Examples:
      firstsight serve run/
      curl -F file=@photo.jpg http://127.0.0.1:8000/predict
    """
    flags.need_the_server("firstsight serve")
    from firstsight.cli.terminal import own_the_process, say
    from firstsight.model.answer_log import AnswerLog
    from firstsight.model.storage import load
    from firstsight.server.app import create_app
    from firstsight.server.web import listen, run
    from firstsight.utils.parallel import use_threads

    if log and not model:
        raise FirstsightError("--log records a model's answers. Give MODEL too.")
    own_the_process()
    with use_threads(threads), listen(host, port) as listener, ExitStack() as stack:
        is_loopback = ip_address(listener.getsockname()[0]).is_loopback
        loaded = load(model, device=device) if model else None
        answers = stack.enter_context(AnswerLog(log, loaded.identifier)) if log and loaded else None
        app = create_app(loaded, allow_origin or [], is_loopback, answers)
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        say(f"Serving at {address}/ with the playground at {address}/playground. Ctrl-C stops it.")
        run(app, listener)
