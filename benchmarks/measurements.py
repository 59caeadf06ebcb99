"""Numbers and grades, against RidgeCV on DINOv2's class token."""

import numpy as np
from common import DATA, added_megabytes, class_tokens, dataset, features, run, say, timed
from sklearn.linear_model import RidgeCV
from sklearn.metrics import cohen_kappa_score

import firstsight

ALPHAS = np.logspace(-1, 5, 13)


def peer_answers(name, y):
    X, is_test = class_tokens(name), dataset(name).labels.splits == "test"
    return RidgeCV(ALPHAS).fit(X[~is_test], y[~is_test]).predict(X[is_test]), y[is_test]


def told(name, scores, peer_error):
    say(name, "error: ours, the peer", scores.mean_absolute_error, float(peer_error))
    say("", "intervals that hold; by third", scores.coverage, *scores.coverage_by_third)


def cells():
    answers, y = peer_answers("cells", dataset("cells").labels.values.astype(float))
    told("cells", firstsight.train(DATA / "cells/labels.csv").test, np.abs(answers - y).mean())


def houses():
    labels = dataset("houses").labels
    answers, y = peer_answers("houses", labels.values.astype(float))
    result = firstsight.train(DATA / "houses/labels.csv", label_column="price")
    told("houses, by photo", result.test, np.abs(answers - y).mean())
    house = np.unique(labels.groups[labels.splits == "test"], return_inverse=True)[1]
    errors = np.bincount(house, answers - y) / np.bincount(house)
    told("houses, by house", result.contents.test_by_group, np.abs(errors).mean())


def grades():
    """Five uneven grades, cut from the counts and from the prices. The highest is rare."""
    for name in ("cells", "houses"):
        data = dataset(name)
        values, is_test = data.labels.values.astype(float), data.labels.splits == "test"
        y = np.digitize(values, np.quantile(values[~is_test], [0.3, 0.6, 0.8, 0.93]))
        train, test = (
            ([data.items[row] for row in np.flatnonzero(rows)], y[rows])
            for rows in (~is_test, is_test)
        )
        groups = data.labels.groups[~is_test] if name == "houses" else None
        answers = {"the peer, rounded": np.rint(peer_answers(name, y)[0]).clip(0, 4).astype(int)}
        for target in ("classes", "grades"):
            result = firstsight.train(train, test=test, groups=groups, target=target, keep="all")
            answers[target] = [r["predicted"] for r in result.predictions if r["split"] == "test"]
        for title, given in answers.items():
            kappa = cohen_kappa_score(y[is_test], given, weights="quadratic")
            found = np.equal(given, 4)[y[is_test] == 4]
            say(name, title, "kappa", kappa, "the rare grade", f"{found.sum()} of {len(found)}")


def selection():
    """With cached features, so that only the selection and the refit differ."""
    data = dataset("houses")
    features("houses", name := "dinov2-small@154+siglip2-base@144")
    values = data.labels.values.astype(float)[:2000]
    classes = np.digitize(values, np.quantile(values, np.arange(1, 6) / 6))
    for target, y in (("classes", classes), ("numbers", values)):
        pair = data.items[:2000], y
        fits = [firstsight.train(pair, features=name, target=target) for _ in range(2)]
        say("2,000 images", target, "seconds", min(f.record["seconds"]["fit"] for f in fits))


def vectors(count=100_000):
    random = np.random.default_rng(0)
    X = random.normal(size=(count, 384)).astype(np.float32)
    y = X @ random.normal(size=384) + 5 * random.normal(size=count)
    megabytes, (seconds, result) = added_megabytes(lambda: timed(lambda: firstsight.train((X, y))))
    say("ours: seconds, of which the fit; MB", seconds, result.record["seconds"]["fit"], megabytes)
    megabytes, (seconds, _) = added_megabytes(lambda: timed(lambda: RidgeCV(ALPHAS).fit(X, y)))
    say("RidgeCV: seconds, MB", seconds, megabytes)


if __name__ == "__main__":
    run(cells, houses, grades, selection, vectors)
