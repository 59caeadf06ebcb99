"""Reviewing a detector's alarms, the worst first."""

from dataclasses import replace
from typing import Any

import numpy as np

from firstsight.data.journal.entries import Entries
from firstsight.data.label_names import folded
from firstsight.data.labels import FOLDER, MODEL, PERSON
from firstsight.labelling.guessing.earlier_run import EarlierRun
from firstsight.labelling.measuring.standing import Standing
from firstsight.labelling.workbench import Workbench
from firstsight.targets.defects import Defects

_MOST_ON_SCREEN = 12  # each is drawn twice, with and without its map


class AlarmBench(Workbench):
    """The detector's answers are the only guesses. Every class but the good one is a defect."""

    earlier: EarlierRun

    def standing(self) -> Standing:
        """Nothing is held back to be labelled blind: every alarm needs its answer."""
        now = super().standing()
        return replace(now, is_reserved=np.zeros_like(now.is_reserved))

    def guesses(self) -> None:
        return None

    def next_batch(self, most: int) -> tuple[np.ndarray, bool]:
        """When no alarm is left, the photos that came nearest to one, which may be misses."""
        scores, is_open = self._scores(), self.standing().is_open
        is_wanted = is_open & (scores > self._threshold)
        if not is_wanted.any() and self.pile.has_all_features:
            is_wanted = is_open & ~np.isnan(scores)
        rows = np.flatnonzero(is_wanted)
        return rows[np.argsort(-scores[rows], kind="stable")[: min(most, _MOST_ON_SCREEN)]], False

    def describe(self, rows: Any, may_guess: Any = True) -> list[dict[str, Any]]:
        photos, scores, (good, defect) = super().describe(rows), self._scores(), self._classes
        for photo in photos:
            if not np.isnan(score := scores[photo["id"]]):
                photo |= {"score": float(score), "is_alarm": bool(score > self._threshold)}
                if not photo["label"] and not photo["disputed"]:
                    photo["guess"] = defect if photo["is_alarm"] else good
        return photos

    def figures(self) -> dict[str, Any]:
        is_alarm, good = self._scores() > self._threshold, self._classes[0]
        is_labelled, is_good = self.standing().is_labelled, self._has_label(good)
        alarms = {
            "good": good,
            "threshold": self._threshold,
            "scored": int(self.pile.has_output.sum()),
            "count": int(is_alarm.sum()),
            "reviewed": int((is_alarm & is_labelled).sum()),
            "false": int((is_alarm & is_good).sum()),
            "missed": int((self.pile.has_output & ~is_alarm & is_labelled & ~is_good).sum()),
        }
        return super().figures() | {"alarms": alarms}

    def model_chances(self, tag: str) -> np.ndarray:
        """1 for the detector's answer. A label from the page was given with that answer in view."""
        ledger, (good, defect) = self.ledger, self._classes
        chances = np.full((len(self.pile.names), len(ledger.classes)), np.nan, np.float32)
        is_alarm = self._scores() > self._threshold
        for row in np.flatnonzero(self.pile.has_output):
            entry = ledger.entry(row)
            if entry.label and not entry.source.startswith(PERSON):
                answer = defect if is_alarm[row] else good
                if answer == defect and entry.label != good:
                    answer = entry.label
                chances[row] = [name == answer for name in ledger.classes]
        return chances

    def why_fixed(self, name: str) -> str:
        if name in self._classes:
            return f"The detector knows “{name}” by that name, so it cannot be renamed or removed."
        return ""

    def _inheritable(self, found: Entries) -> Entries:
        """Not folders such as `camera-1`, which would be defects, nor the detector's answers."""
        found = {name: entry for name, entry in found.items() if entry.source != MODEL}
        folders = {folded(entry.label) for entry in found.values() if entry.source == FOLDER}
        if folders & set(map(folded, self.earlier.classes)):
            return found
        return {name: entry for name, entry in found.items() if entry.source != FOLDER}

    @property
    def _classes(self) -> list[str]:
        """The good one and the defect, as the table spells them."""
        return [self.ledger.current_name(name) or name for name in self.earlier.classes]

    @property
    def _threshold(self) -> float:
        target = self.earlier.model.target
        assert isinstance(target, Defects)
        return target.threshold

    def _scores(self) -> np.ndarray:
        """NaN for a photo that has none yet."""
        scores, rows = np.full(len(self.pile.names), np.nan), np.flatnonzero(self.pile.has_output)
        if self.pile.model_outputs is not None:
            scores[rows] = Defects.scores_of(self.pile.model_outputs[rows])
        return scores

    def _has_label(self, label: str) -> np.ndarray:
        return np.array([self.answer(row) == label for row in range(len(self.pile.names))])


def bench_type(earlier: EarlierRun | None) -> type[Workbench]:
    return AlarmBench if earlier and earlier.is_detector else Workbench
