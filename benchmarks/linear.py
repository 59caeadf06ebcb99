"""Softmax and the SVM against scikit-learn, Cyanure and dual-fw-svm.

Everyone gets the same centred float32 pixels, from 0 to 1, and the reg that validation picks.
"Excess" is how far an objective lies above the optimum, relatively.
"""

import warnings
from functools import cache, partial

import numpy as np
from common import (
    CLASS_TOKEN,
    DATA,
    added_megabytes,
    dataset,
    features,
    pixel_rows,
    run,
    say,
    task_of,
    timed,
)
from scipy.special import logsumexp
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import LinearSVC

import firstsight
from firstsight import SoftmaxClassifier, SVMClassifier
from firstsight.linear.losses import CrossEntropy
from firstsight.linear.path import solve_folds
from firstsight.linear.problem import Problem, scores
from firstsight.linear.solver import Solver
from firstsight.linear.spectrum import Spectrum
from firstsight.selection.fit import select
from firstsight.settings.groups import Search
from firstsight.settings.settings import Settings

warnings.simplefilter("ignore")


@cache
def centred(name, count=None):
    X, y = (part[:count] for part in pixel_rows(name)[:2])
    X = X / np.float32(255)
    X -= X.mean(axis=0, dtype=float).astype("f")
    return X, y


def validated_reg(X, y, classifier, l1_ratio=0):
    rows, cut = np.arange(len(y)), len(y) * 4 // 5
    task = task_of(X, y)
    settings = Settings.parse({"classifier": classifier, "l1_ratio": l1_ratio})
    return select([task], rows[:cut], rows[cut:], settings.group(Search)).fit.spec.reg


def softmax_objective(X, y, W, b, reg, l1_ratio=0):
    W = W.astype(float)
    s = scores(X, W, b)
    penalty = l1_ratio * np.abs(W).sum() + (1 - l1_ratio) * np.vdot(W, W)
    return float(np.mean(logsumexp(s, axis=1) - s[np.arange(len(y)), y]) + reg * penalty)


def against_optimum(name, X, y, l1_ratio=0):
    """Times our fit. Returns that time, reg, and a function that gives any answer's excess."""
    reg = validated_reg(X, y, "softmax", l1_ratio)
    optimum = SoftmaxClassifier(reg, l1_ratio=l1_ratio, tol=2e-6).fit(X, y).objective_

    def excess(W, b):
        return softmax_objective(X, y, W, b, reg, l1_ratio) / optimum - 1

    seconds, model = timed(lambda: SoftmaxClassifier(reg, l1_ratio=l1_ratio).fit(X, y), repeats=2)
    figures = "excess", excess(model.coef_, model.intercept_), "passes", model.n_iter_
    say(name, "reg", reg, "firstsight", seconds, *figures, "zeros", (model.coef_ == 0).mean())
    return seconds, reg, excess


def softmax():
    from cyanure.estimators import Classifier

    for name in ("fashion", "cifar10"):
        X, y = centred(name)
        mine, reg, excess = against_optimum(name, X, y)
        for solver in ("newton-cg", "lbfgs"):
            for tol in (1e-3, 3e-4, 1e-4, 3e-5, 1e-5):  # the loosest that gets there
                peer = LogisticRegression(
                    C=0.5 / reg / len(y), solver=solver, tol=tol, max_iter=999
                )
                seconds = timed(partial(peer.fit, X, y))[0]
                if (short := excess(peer.coef_, peer.intercept_)) < 1e-4 or seconds > 6 * mine:
                    break
            say(name, solver, seconds, f"{seconds / mine:.1f}x", "excess", short)
        if name == "fashion":  # and run on until its objective is as low as ours
            ours = SoftmaxClassifier(reg).fit(X, y)
            for tol in (1e-4, 5e-5, 3e-5, 1e-5):
                peer = LogisticRegression(C=0.5 / reg / len(y), solver="newton-cg", tol=tol)
                seconds = timed(partial(peer.fit, X, y))[0]
                if excess(peer.coef_, peer.intercept_) <= excess(ours.coef_, ours.intercept_):
                    break
            say(name, "newton-cg, to our objective", seconds, f"{seconds / mine:.1f}x")
        peer = Classifier(loss="multiclass-logistic", penalty="l2", lambda_1=2 * reg, tol=1e-4)
        peer.set_params(max_iter=20, verbose=False, n_threads=2)
        seconds = timed(partial(peer.fit, X, y))[0]
        short = excess(peer.coef_.T, peer.intercept_)
        say(name, "cyanure, 20 epochs at most", seconds, f"{seconds / mine:.1f}x", "excess", short)


def path():
    train = dataset("grocery").labels.splits == "train"
    X = np.ascontiguousarray(features("grocery")[train, CLASS_TOKEN])
    y = np.unique(dataset("grocery").labels.values[train], return_inverse=True)[1]
    folds = [rows for rows, _ in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y)]
    splits = [(rows, np.setdiff1d(np.arange(len(y)), rows)) for rows in folds]
    Cs = np.logspace(-4, 1, 10)
    regs = 0.5 / Cs / len(folds[0])

    def ours(tol):
        spectrum = Spectrum.of(X)
        problems = [Problem.of(X, spectrum.centre, y[r], np.ones(len(r)), 81, r) for r in folds]
        solvers = [Solver(problem, spectrum, CrossEntropy()) for problem in problems]
        answers = [[fit.coefficients for fit in solve_folds(solvers, reg, tol)] for reg in regs]
        for fits in answers:  # the peer scores its folds too
            for W, (_, held_out) in zip(fits, splits, strict=True):
                scores(X[held_out], W[:, :-1], W[:, -1]).argmax(axis=1)
        return [fits[0] for fits in answers]

    def objectives(answers):
        rows, pairs = folds[0], zip(answers, regs, strict=True)
        return np.array(
            [softmax_objective(X[rows], y[rows], W[:, :-1], W[:, -1], r) for W, r in pairs]
        )

    optima = objectives(ours(1e-5))
    # Two races: at the peer's default tolerance, and at the one that our selection uses.
    for our_tol, their_tol in ((0.1, 1e-4), (1e-3, 1e-6)):
        mine, answers = timed(partial(ours, our_tol), repeats=3)
        say("firstsight", our_tol, mine, "worst excess", (objectives(answers) / optima - 1).max())
        for solver in ("lbfgs", "newton-cg"):  # a process for each core is its fastest way
            peer = LogisticRegressionCV(Cs=Cs, cv=splits, solver=solver, n_jobs=2, refit=False)
            peer.set_params(tol=their_tol, max_iter=999, use_legacy_attributes=False, l1_ratios=[0])
            seconds = timed(partial(peer.fit, X, y))[0]
            short = (objectives(peer.coefs_paths_[0, 0]) / optima - 1).max()
            say(solver, their_tol, seconds, f"{seconds / mine:.1f}x", "worst excess", short)


def sparse():
    X, y = centred("fashion", 10_000)
    for l1_ratio in (1, 0.5):
        mine, reg, excess = against_optimum(f"l1_ratio={l1_ratio}", X, y, l1_ratio)
        strength = reg * (2 - l1_ratio)  # scikit-learn halves the L2 part
        peer = LogisticRegression(C=1 / strength / len(y), l1_ratio=reg * l1_ratio / strength)
        peer.set_params(solver="saga", tol=0, max_iter=4)
        epoch = timed(partial(peer.fit, X, y))[0] / 4
        seconds = timed(partial(peer.set_params(max_iter=round(12 * mine / epoch)).fit, X, y))[0]
        short = excess(peer.coef_, peer.intercept_)
        say("saga, stopped", seconds, f"{seconds / mine:.1f}x", "excess", short)


def svm():
    from dual_fw_svm import MulticlassFrankWolfeSVM

    X, y = centred("fashion")
    reg = validated_reg(X, y, "svm")
    mine, model = timed(lambda: SVMClassifier(reg).fit(X, y))
    gap = model.gap_ / model.objective_
    say("reg", reg, "firstsight", mine, "objective", model.objective_, "gap", gap, model.n_iter_)
    C = 0.5 / reg / len(y)
    for tol in (0.1, 1e-4):  # LIBLINEAR's own default, and scikit-learn's
        peer = LinearSVC(C=C, multi_class="crammer_singer", tol=tol)
        seconds = timed(partial(peer.fit, X, y))[0]
        say("crammer_singer", f"tol={tol}", seconds, f"{seconds / mine:.1f}x")
        if seconds > 3 * mine:
            break
    with_ones = np.column_stack([X, np.ones(len(X))])
    seconds, peer = timed(lambda: MulticlassFrankWolfeSVM(C, "ww", max_iter=80).fit(with_ones, y))
    s = with_ones @ peer.W_
    hinge = np.maximum(0, s - s[np.arange(len(y)), y, None] + 1).sum(axis=1).mean() - 1
    say("dual-fw-svm, 80 steps", seconds, "objective", hinge + reg * np.vdot(peer.W_, peer.W_))


def memory():
    X, y = centred("cifar10")
    for model in (SoftmaxClassifier(0.01), SVMClassifier(0.1)):
        added = added_megabytes(partial(model.fit, X, y))[0]
        say(type(model).__name__, "X MB", X.nbytes / 1e6, "added MB", added)


def cifar_accuracy():
    for kind, classifier in (("pixels", "softmax"), ("pixels", "svm"), ("hog", "softmax")):
        flags = {"features": kind, "classifier": classifier}
        seconds, result = timed(partial(firstsight.train, DATA / "cifar10", **flags))
        say(kind, classifier, result.test.accuracy, "reg", result.record["best"]["reg"], seconds)


if __name__ == "__main__":
    run(softmax, path, sparse, svm, memory, cifar_accuracy)
