"""Trains and predicts with each extra that is named. long_jobs.py tries the serve extra.

python tests/installed/extras.py ann cluster dicom parquet torch video
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from main_job import check_predictions, firstsight, write_photos

PIXELS = ["--features", "pixels", "--size", "8"]


def ann(folder):
    return *write_photos(folder), [*PIXELS, "--classifier", "knn", "--search", "approximate"]


def cluster(folder):
    return *write_photos(folder), [*PIXELS, "--cluster", "local"]


def dicom(folder):
    from pydicom import Dataset

    def save(pixels, path):
        file = Dataset()
        file.SOPClassUID = "1.2.840.10008.5.1.4.1.1.7"
        file.set_pixel_data(pixels, "MONOCHROME2", 8)
        file.save_as(path, enforce_file_format=True)

    return *write_photos(folder, save=save, suffix=".dcm"), PIXELS


def parquet(folder):
    import pyarrow.parquet

    known, new = write_photos(folder)
    rows = [{"image": str(path), "label": path.parent.name} for path in known.glob("*/*")]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), table := known / "table.parquet")
    return table, new, PIXELS


def torch(folder):
    flags = ["--features", "dinov2-small", "--size", "28", "--classifier", "softmax"]
    return *write_photos(folder, 60), [*flags, "--fine-tune"]


def video(folder):
    import av

    def save(pixels, path):
        with av.open(path, "w") as container:
            stream = container.add_stream("mpeg4", 10)
            stream.width = stream.height = 64
            for _ in range(3):
                frame = av.VideoFrame.from_ndarray(np.kron(pixels, np.ones((8, 8), "u1")), "gray")
                container.mux(stream.encode(frame))
            container.mux(stream.encode())

    return *write_photos(folder, save=save, suffix=".mp4"), PIXELS


EXTRAS = {extra.__name__: extra for extra in (ann, cluster, dicom, parquet, torch, video)}

if __name__ == "__main__":
    for extra in sys.argv[1:]:
        # On Windows, removing the folder fails if a file in it is still open.
        with tempfile.TemporaryDirectory() as name:
            data, new, flags = EXTRAS[extra](Path(name))
            record = json.loads(firstsight("train", data, "-o", f"{name}/run", "--json", *flags))
            assert bool(record.get("fine_tuning")) == (extra == "torch")
            check_predictions(f"{name}/run", new)
        print("It trained and predicted with the extra", extra)
