"""Writing a model as an ONNX file, as a web page, or as a folder with its weights."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from firstsight.errors import FirstsightError
from firstsight.export import web
from firstsight.export.checking import Check, check_export
from firstsight.export.onnx_model import exported
from firstsight.export.with_weights import save_with_weights
from firstsight.model.exported import load_export
from firstsight.model.model import HOLDS_PICTURES, Model
from firstsight.model.storage import load
from firstsight.report.formatting import Lines, under
from firstsight.report.kinds import KINDS
from firstsight.runs.saved import SavedRun
from firstsight.targets.classification import Classification
from firstsight.utils.files import check_new_file, write_together
from firstsight.utils.text import command_line


def export(
    path: Path, output: Path, with_weights: bool, for_web: bool, with_images: bool, force: bool
) -> Lines:
    """The work is done as the lines that tell of it are taken."""
    if with_weights and for_web:
        raise FirstsightError("Choose one of --with-weights and --web.")
    model = load(path)
    if model.holds_pictures and not with_images:
        raise FirstsightError(
            f"{HOLDS_PICTURES} Train with --classifier softmax, or if whoever gets the export may "
            "see those images, add --with-images."
        )
    if with_images and not model.holds_pictures:
        raise FirstsightError("This model holds no images, so --with-images does nothing.")
    if with_weights:
        save_with_weights(model, output, force)
        yield "Saved", f"{output}. Copy the whole folder, and give it as MODEL."
        return
    if for_web:
        file = web.write_site(model, output, force)
    else:
        check_new_file(file := output, force)
        write_together(output.parent, {output.name: exported(model)})
    yield "Saved", f"model {model.identifier} in {file} ({file.stat().st_size / 1e6:.3g} MB)"
    run = SavedRun.of_model(path, model.identifier)
    if run and (check := check_export(model, load_export(file), run)):
        yield from under("Checked", _check_in_words(check, model, run))
    else:
        yield "Not checked", "The run's images are not at hand. `evaluate` takes the file."
    if for_web:
        yield "Next", "Put the folder on any web host. To try it here, run:"
        yield "", command_line("python", "-m", "http.server", "-b", "127.0.0.1", "-d", str(output))


def _check_in_words(check: Check, model: Model, run: SavedRun) -> Iterator[str]:
    which = "test images" if check.scores else "images"
    share = f"{check.same:.1%} of {check.count:,}"
    yield f"It gives the model's answer for {share} of the run's {which}."
    if check.scores and check.answers:
        theirs, ours = (KINDS[run.record.target].verdict(s, run.record) for s in check.scores)
        yield f"The file: {theirs.headline}. The model: {ours.headline}."
        if isinstance(target := model.target, Classification):
            for name, wanted in target.min_recall.items():
                recalls: Any = [
                    target.recall(one, target.names.index(name))[0] for one in check.answers
                ]
                if None not in recalls:
                    found = "the file {:.1%}, the model {:.1%}".format(*recalls)
                    yield f"Recall of {name}, where the target is {wanted:.0%}: {found}."
