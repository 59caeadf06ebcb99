"""A model and its backbone in one folder, which works where there is no network."""

from functools import partial
from pathlib import Path

from firstsight.model.model import Model
from firstsight.model.storage import MODEL_FILE, write_model
from firstsight.utils.files import check_new_file, write_together


def save_with_weights(model: Model, folder: Path, force: bool) -> None:
    check_new_file(folder / MODEL_FILE, force)
    extractor = model.extractor.with_weights_in(folder.resolve() / "weights")
    write_together(folder, {MODEL_FILE: partial(write_model, model.with_extractor(extractor))})
