"""Features for their own sake."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from firstsight.data.dataset import Dataset
from firstsight.data.npz import write_npz
from firstsight.data.reading import Sources, read_sources
from firstsight.errors import FirstsightError
from firstsight.evaluation.audit import findings_record
from firstsight.features.choose import choose_extractor, on_device
from firstsight.findings import collect_findings
from firstsight.images.image_set import open_dataset
from firstsight.images.related import grouped
from firstsight.settings import Settings
from firstsight.utils.files import check_new_file


def embed_to_file(
    data: Path, output: Path, force: bool, device: str, **flags: Any
) -> dict[str, Any]:
    """Writes an .npz that `train` reads, and gives what `embed --json` prints."""
    if output.suffix.lower() != ".npz":
        raise FirstsightError(
            f"-o must end in .npz, by which `train` knows the file, not {output}."
        )
    check_new_file(output, force)
    settings = Settings.parse(flags)
    with collect_findings() as findings:
        dataset = read_sources(Sources(data), settings.layout)
        extractor = choose_extractor(settings.features, settings.size, dataset.items)
        images, labels = open_dataset(dataset, settings.strict)
        X = images.features(on_device(extractor, device))
    labels = replace(labels, groups=grouped(labels.groups, images.relations))
    write_npz(output, Dataset(X, images.names, labels), extractor.identity())
    result = {"path": str(output), "count": len(X), "width": X.shape[1]}
    return result | findings_record(findings, images.skipped)
