"""--fine-tune, against the frozen run on the same backbone and the same split."""

import numpy as np
from common import DATA, added_megabytes, run, say, timed

import firstsight


def compared(name):
    flags = {"data": DATA / name, "features": "dinov2-small"}
    frozen = firstsight.train(**flags)
    megabytes, (seconds, tuned) = added_megabytes(
        lambda: timed(lambda: firstsight.train(**flags, fine_tune=True))
    )
    (pair,), record = firstsight.compare(frozen, tuned)["comparisons"], tuned.record["fine_tuning"]
    say(
        name,
        "frozen, tuned",
        *pair["accuracies"],
        "interval",
        np.round(pair["interval"], 3),
        record["chosen"],
    )
    say(
        "",
        "fewer errors",
        1 - (1 - tuned.test.accuracy) / (1 - frozen.test.accuracy),
        "balanced",
        frozen.test.balanced_accuracy,
        tuned.test.balanced_accuracy,
    )
    say(
        "",
        "calibration error",
        tuned.test.calibration_error,
        "seconds",
        seconds,
        "added MB",
        megabytes,
        record,
    )


def tiles():
    compared("tiles")


def clothing():
    compared("clothing")


def others():
    for name in ("trashnet", "grocery", "fashion-2000"):
        compared(name)


if __name__ == "__main__":
    run(tiles, clothing, others)
