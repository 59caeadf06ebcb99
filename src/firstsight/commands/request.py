"""What a run was asked to do, and the learner that follows from it."""

from dataclasses import dataclass, replace

from firstsight.data.dataset import Dataset, Layout
from firstsight.data.labels import CLASSES
from firstsight.data.reading import Sources, read_sources
from firstsight.errors import FirstsightError
from firstsight.findings import NOTE, warn
from firstsight.learners.detection.detector import DetectorLearner, only_trained_class
from firstsight.learners.frozen import FrozenLearner
from firstsight.learners.learner import Learner
from firstsight.learners.tuned import TunedLearner
from firstsight.runs.retraining import Retraining
from firstsight.settings.groups import Detection, Tuning
from firstsight.settings.settings import Settings, names_in
from firstsight.targets.defects import DEFECT


@dataclass(frozen=True)
class Request:
    sources: Sources
    given: Settings  # this time
    earlier: Retraining | None  # the run that --from names
    device: str

    @property
    def settings(self) -> Settings:
        return self.earlier.settings(self.sources, self.given) if self.earlier else self.given

    @property
    def layout(self) -> Layout:
        return self.settings.group(Layout)

    def read(self) -> Dataset:
        if self.sources.data is None:
            raise FirstsightError(
                "DATA is missing: give a folder of class folders, a table or an .npz."
            )
        layout, normal = self.layout, self.settings.group(Detection).normal
        if normal is None:
            return read_sources(self.sources, layout)
        return read_sources(self.sources, replace(layout, target=CLASSES), 0, [normal, DEFECT])

    def learner(self, dataset: Dataset) -> tuple[Learner, Settings]:
        """The learner, and the settings that it and the reading of the data use."""
        settings = self.settings
        if (
            not settings.group(Detection).normal
            and (good := only_trained_class(dataset)) is not None
        ):
            message = f"Training has only {good!r}, so the model learns what is unlike that."
            warn("detector", message, "", NOTE)
            settings |= Settings({"normal": str(good)})
        kind: type[Learner] = FrozenLearner
        if settings.group(Detection).normal:
            kind = DetectorLearner
        elif settings.group(Tuning).fine_tune:
            kind = TunedLearner
        elif "false_alarms" in self.given.changed():
            raise FirstsightError("--false-alarms goes with --normal, which names the good class.")
        learner, of_reading = kind.of(settings, self.device), names_in([Layout])
        given = self.given.changed() - of_reading
        learner.check_flags(given if self.device == "cpu" else given | {"device"})
        return learner, settings.without(settings.given.keys() - kind.flags() - of_reading)
