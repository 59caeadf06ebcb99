"""Tags, against one LogisticRegression a tag on DINOv2's class token."""

import numpy as np
from common import CLASS_TOKEN, DATA, dataset, features, run, say, timed
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score
from sklearn.multiclass import OneVsRestClassifier

import firstsight


def accuracy():
    """On the same backbone. The peer gets the C that is best on the test set."""
    for name in ("scenes", "posters"):
        result = firstsight.train(DATA / name / "labels.csv", features="dinov2-small")
        labels = dataset(name).labels
        target, X = result.model.target, features(name)[:, CLASS_TOKEN]
        train = labels.rows_in("train")
        test = labels.rows_in("test")
        Y = target.encode(labels.values).values
        tested, peers = Y[test].any(axis=0), []
        for C in (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1):
            peer = OneVsRestClassifier(LogisticRegression(C=C, max_iter=1000)).fit(
                X[train], Y[train]
            )
            truth = Y[test][:, tested]
            chances = peer.predict_proba(X[test])[:, tested]
            peers.append(
                [
                    average_precision_score(truth, chances),
                    f1_score(truth, chances > 0.5, average="macro"),
                ]
            )
        (theirs, their_f1), ours = np.max(peers, axis=0), result.test
        say(name, result.model.extractor.name, "mAP: ours, peer", ours.figure, theirs)
        say(
            "",
            "less 1 - mAP",
            1 - (1 - ours.figure) / (1 - theirs),
            "macro F1",
            ours.macro_f1,
            their_f1,
        )
        coverage(result)


def coverage(result, draws=20):
    """Test sets of a fifth of the data, drawn from every image that was held out."""
    target = result.model.target
    values = result.data.labels.values
    random = np.random.default_rng(0)
    chances = result.out_of_fold().probabilities.clip(1e-12, 1 - 1e-12)
    logits = np.log(chances / (1 - chances))
    truth = target.encode(values)
    groups = np.arange(len(values))

    def scores(rows):
        answers = target.answer(rows, logits[rows], truth[rows], groups[rows])
        return target.score(answers, values[rows], "")

    pooled = scores(groups).figure
    ends = [scores(random.permutation(groups)[: len(groups) // 5]).interval for _ in range(draws)]
    say(
        "",
        "intervals that hold the pooled mAP",
        sum(low <= pooled <= high for low, high in ends),
        "of",
        draws,
    )


def made_up(count, width, tags):
    random = np.random.default_rng(0)
    X = (random.normal(size=(count, width)) * np.geomspace(2, 0.2, width)).astype(np.float32)
    scores = X @ random.normal(size=(width, tags)) / np.sqrt(width) * 3 + random.logistic(
        size=(count, tags)
    )
    return X, scores


def fitting(count=50_000):
    X, scores = made_up(count, 384, 100)
    Y, reg = (scores > 4).astype(int), 1 / (2 * count)  # which is C = 1

    def objective(W, b):
        s = X @ W.T.astype(float) + b
        return (np.logaddexp(0, s) - Y * s).sum() / count + reg * np.square(W).sum()

    seconds, peer = timed(lambda: OneVsRestClassifier(LogisticRegression()).fit(X, Y))
    theirs = objective(
        *(
            np.concatenate([getattr(e, part) for e in peer.estimators_])
            for part in ("coef_", "intercept_")
        )
    )
    own_seconds, ours = timed(lambda: firstsight.SigmoidClassifier(reg, tol=1e-5).fit(X, Y))
    say("seconds: ours, peer", own_seconds, seconds, f"{seconds / own_seconds:.1f}x")
    say("objective: ours, peer", f"{objective(ours.coef_, ours.intercept_):.6f}", f"{theirs:.6f}")


def whole_run():
    X, scores = made_up(2000, 384, 25)
    classes, tags = (
        timed(lambda y=y: firstsight.train((X, y)), 2)[0]
        for y in (scores.argmax(axis=1), scores > 3)
    )
    say("seconds: 25 classes, 25 tags", classes, tags, f"{tags / classes:.2f}x")


if __name__ == "__main__":
    run(accuracy, fitting, whole_run)
