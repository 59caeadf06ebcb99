"""Accuracy under the lecture's seven challenges, on a bounded sample."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from PIL import Image

from firstsight.data.dataset import are_vectors
from firstsight.data.labels import CLASSES, GRADES
from firstsight.errors import FirstsightError
from firstsight.evaluation.perturbations import PERTURBATIONS, Scene
from firstsight.labelled import LabelledImages
from firstsight.model.model import Model
from firstsight.targets.answers import Answers
from firstsight.utils.progress import tracked

STRENGTHS = (1 / 3, 2 / 3, 1.0)
VARIATION = "variation within a class"
SAMPLE_SIZE = 100
_LARGE_SIDE = 320  # pictures up to this are left at the size that the model reads them at


@dataclass(frozen=True)
class Robustness:
    count: int
    baseline: float
    challenges: dict[str, list[float | None]]  # accuracy at each strength, the worst first
    pictures: dict[str, list[Image.Image]]  # one example at each

    def figures(self) -> dict[str, Any]:
        return {"count": self.count, "baseline": self.baseline, "challenges": self.challenges}


def measure_robustness(
    model: Model, data: LabelledImages, answers: Answers, seed: int
) -> Robustness:
    images, truth = data.images, model.target.encode(data.labels.values).codes
    items, extractor = images.items, model.extractor
    if are_vectors(items):
        raise FirstsightError("--robustness needs images, and DATA holds vectors.")
    if model.target.read_as not in (CLASSES, GRADES) or any(
        part.reading and part.reading.channels for part in extractor.parts
    ):
        raise FirstsightError("--robustness works on grey or RGB images, with one class each.")
    rows = answers.rows
    sample = np.random.default_rng(seed).permutation(rows)[:SAMPLE_SIZE]

    def picture(row: int) -> Image.Image:
        image = extractor.parts[0].picture(items[row])
        shrink = min(1, max(1.25 * extractor.decode_side, _LARGE_SIDE) / min(image.size))
        return image.resize((round(image.width * shrink), round(image.height * shrink)))

    originals = [picture(row) for row in sample]

    def accuracy(images: list[Image.Image]) -> float:
        return float(np.mean(model.target.encode(model.predict(images)).codes == truth[sample]))

    challenges: dict[str, list[float | None]] = {name: [] for name in PERTURBATIONS}
    pictures: dict[str, list[Image.Image]] = {name: [] for name in PERTURBATIONS}
    cases = list(product(PERTURBATIONS, STRENGTHS))
    for name, strength in tracked(cases, "Robustness", len(cases)):
        random = np.random.default_rng([seed, *name.encode()])  # the same draws at each strength
        scenes = (Scene(np.asarray(image, np.float32), originals, random) for image in originals)
        changed = (PERTURBATIONS[name](scene, strength) for scene in scenes)
        shown = [Image.fromarray(np.rint(each.clip(0, 255)).astype(np.uint8)) for each in changed]
        challenges[name].append(accuracy(shown))
        pictures[name].append(shown[0])

    challenges = dict(sorted(challenges.items(), key=lambda item: sorted(item[1])))  # type: ignore[type-var]
    right, thirds = np.zeros(len(truth), bool), np.full(len(truth), -1)
    right[rows] = model.target.merits(answers)
    thirds[rows] = _thirds_by_typicality(model.embedding_of(images, rows), truth[rows])
    challenges[VARIATION] = [
        float(right[thirds == t].mean()) if t in thirds else None for t in range(3)
    ]
    kin = [np.flatnonzero((thirds == t) & (truth == truth[sample[0]])) for t in range(3)]
    pictures[VARIATION] = [picture(some[0]) for some in kin if len(some)]
    return Robustness(len(sample), float(right[sample].mean()), challenges, pictures)


def _thirds_by_typicality(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """0 for the third of each class that is nearest to its mean, and 2 for the farthest."""
    thirds = np.empty(len(labels), int)
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        distances = np.linalg.norm(rows[members] - rows[members].mean(axis=0), axis=1)
        thirds[members[np.argsort(distances)]] = 3 * np.arange(len(members)) // len(members)
    return thirds
