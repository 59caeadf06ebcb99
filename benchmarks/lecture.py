"""The lecture's published figures beside ours, on the whole of CIFAR-10."""

from itertools import product

import numpy as np
from common import CLASS_TOKEN, DATA, dataset, features, pixel_rows, run, say
from sklearn.preprocessing import StandardScaler

import firstsight
from firstsight import KNNClassifier, SoftmaxClassifier
from firstsight.course import KNearestNeighbor, LinearSVM, Softmax, load_CIFAR10

TRAIN = slice(49_000)
VAL = slice(49_000, 50_000)
TEST = slice(50_000, None)


def neighbors():
    X, y, queries, truth = pixel_rows("cifar10")
    for metric, published in (("l1", 0.3859), ("l2", 0.3539)):
        ours = KNNClassifier(1, metric=metric).fit(X, y).score(queries, truth)
        say("1-NN", metric, "published", published, "measured", ours)
    model = KNearestNeighbor()
    model.train(X[:5000], y[:5000])
    for k, published in ((1, 137), (5, 139), (10, 141)):
        ours = (model.predict(queries[:500], k) == truth[:500]).sum()
        say("subset, right of 500", k, "published", published, "measured", ours)


def descend(name, published, kind, X, y, rates, regs, steps):
    """The assignment's protocol: a grid of learning rate × reg, judged on 1,000 images."""
    X, tried = np.column_stack([X, np.ones(len(X), X.dtype)]), []
    np.random.seed(0)
    for rate, reg in product(rates, regs):
        (model := kind()).train(X[TRAIN], y[TRAIN], rate, reg, steps)
        tried.append((np.mean(model.predict(X[VAL]) == y[VAL]), rate, reg, model))
    validation, rate, reg, model = max(tried, key=lambda trial: trial[0])
    test = np.mean(model.predict(X[TEST]) == y[TEST])
    say(name, "published", published, "validation, test", validation, test, "rate, reg", rate, reg)


def linear():
    Xtr, ytr, Xte, yte = load_CIFAR10(DATA / "cifar10")
    X = np.concatenate([Xtr, Xte]).reshape(60_000, -1)
    y = np.concatenate([ytr, yte])
    X -= X[TRAIN].mean(axis=0)
    descend("SVM", 0.39, LinearSVM, X, y, (5e-8, 1e-7), (5e3, 1e4, 2.5e4), 3000)
    descend("softmax", 0.35, Softmax, X, y, (1e-7, 5e-7), (5e3, 2.5e4), 1500)
    X = features("cifar10", "hog")
    X = StandardScaler().fit(X[TRAIN]).transform(X)
    descend("SVM on HOG", 0.44, LinearSVM, X, y, (1e-3, 3e-3), (0.01, 0.1), 1500)


def probe():
    """Takes half an hour on two cores, until the features are cached."""
    test = firstsight.train(DATA / "cifar10", classifier="softmax", keep="all").test
    say("firstsight train", "published", 0.977, "measured", test.accuracy, *test.interval)
    data = dataset("cifar10")
    X = features("cifar10")[:, CLASS_TOKEN].copy()
    y, regs = data.labels.values.astype(str), (1e-5, 1e-4, 1e-3, 1e-2)
    fits = {reg: SoftmaxClassifier(reg).fit(X[:40_000], y[:40_000]) for reg in regs}
    reg = max(regs, key=lambda reg: fits[reg].score(X[40_000:50_000], y[40_000:50_000]))
    ours = SoftmaxClassifier(reg).fit(X[:50_000], y[:50_000]).score(X[TEST], y[TEST])
    say("the last class token alone", "reg", reg, "measured", ours)


if __name__ == "__main__":
    run(neighbors, linear, probe)
