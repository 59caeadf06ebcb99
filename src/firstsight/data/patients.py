"""DICOM files of one patient stay in one split. Only a hash of the patient's ID is kept."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import numpy as np

from firstsight.data.dataset import Dataset
from firstsight.data.decoding.dicom import Dicom
from firstsight.data.decoding.opening import opened_image, reader_for
from firstsight.data.files.walk import PHOTO_SUFFIXES
from firstsight.errors import UnreadableImage
from firstsight.findings import NOTE, warn
from firstsight.utils.groups import united

BY_PATIENT, BY_STUDY = "DICOM patient", "DICOM study"
_NOBODY = re.compile(r"anon[a-z]*|unknown|none|removed|[\W0]*", re.IGNORECASE)


class _Owner(NamedTuple):
    patient: str | None = None
    study: str | None = None


def grouped_by_patient(dataset: Dataset, headings: Collection[str] | None) -> Dataset:
    """`headings` say what grouped a model's images, if these are to test it.

    Anonymising may give every file one ID, or none. Then the study stands for the patient.
    """
    if isinstance(dataset.items, np.ndarray):
        return dataset
    owners = list(map(_owner, dataset.items))
    patients = {owner.patient for owner in owners} - {None}
    is_by_study = len(patients) <= 1 if headings is None else BY_STUDY in headings
    found = [owner.study if is_by_study else owner.patient or owner.study for owner in owners]
    if not (distinct := set(found) - {None}):
        return dataset
    heading = BY_STUDY if is_by_study else BY_PATIENT
    if headings is None and len(distinct) == 1 and all(found):
        message = "All the DICOM files are of one study, so the figure holds only for that patient."
        warn("few-groups", message, "Add other patients' files.")
        return dataset
    if headings is None:
        message = f"Files of the same {heading} stay in one split. There are {len(distinct):,}."
        warn("grouped", message, "To ignore the headers, use --group-column none.", NOTE)
    groups = _joined(dataset.labels.groups, np.array(found, object))
    labels = replace(dataset.labels, groups=groups)
    return replace(dataset, labels=labels, grouped_by=(*dataset.grouped_by, heading))


def _joined(given: np.ndarray, found: np.ndarray) -> np.ndarray:
    """A group keeps a name that was given, if it has one."""
    numbers, name_of = united(given, found).tolist(), dict[int, object]()
    for names in (given, found):
        for number, name in zip(numbers, names, strict=True):
            if name is not None:
                name_of.setdefault(number, name)
    return np.array([name_of.get(number) for number in numbers], object)


def _owner(item: object) -> _Owner:
    if isinstance(item, bytes) or (
        isinstance(item, Path) and item.suffix.lower() not in PHOTO_SUFFIXES
    ):
        with suppress(UnreadableImage), opened_image(item) as (file, start):
            if reader_for(start) is Dicom:
                header = Dicom(file).header
                patient = _hashed(header.get("PatientID")) or _hashed(header.get("PatientName"))
                return _Owner(patient, _hashed(header.get("StudyInstanceUID")))
    return _Owner()


def _hashed(field: object) -> str | None:
    if field is None or _NOBODY.fullmatch(text := str(field).strip()):
        return None
    return f"dicom-{sha256(f'firstsight {text}'.encode(errors='replace')).hexdigest()[:12]}"
