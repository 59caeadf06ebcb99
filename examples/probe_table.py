"""k-NN and linear-probe accuracy over data sets, features and seeds, as papers tabulate them.

    python examples/probe_table.py DATA... [--features dinov2-small:class hog] [--shots 10]

Each cell is the mean over the seeds, with its standard deviation. Features are computed once.
"""

import argparse

import numpy as np

import firstsight

parser = argparse.ArgumentParser()
parser.add_argument("data", nargs="+", metavar="DATA")
parser.add_argument("--features", nargs="+", default=["dinov2-small:class", "hog"])
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--shots", type=int, help="training images of each class (default: all)")
arguments = parser.parse_args()

PROBES = {
    "k-NN": {"classifier": "knn", "k": [1, 5, 20], "metric": "cosine", "vote": "dino"},
    "linear": {"classifier": "softmax"},
}

print("data", "features", *PROBES, sep="\t")
for data in arguments.data:
    for features in arguments.features:
        flags = {"features": features, "shots": arguments.shots, "scale": "center", "folds": 3}
        cells = []
        for probe in PROBES.values():
            seeds = range(arguments.seeds)
            runs = [firstsight.train(data, seed=seed, **flags, **probe) for seed in seeds]
            scores = [100 * run.test.accuracy for run in runs]
            cells.append(f"{np.mean(scores):.1f} ± {np.std(scores):.1f}")
        print(data, features, *cells, sep="\t", flush=True)
