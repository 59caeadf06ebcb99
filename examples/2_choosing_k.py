# %% [markdown]
# # Choosing k
# Cross-validation cuts the training set into five folds, and scores each by the other four.

# %%
import matplotlib.pyplot as plt
import numpy as np
from shared import arguments, load, save

from firstsight.course import KNearestNeighbor

train, val, test, classes = load()
ks = [k for k in (1, 3, 5, 8, 10, 12, 15, 20, 50, 100) if k < 0.75 * len(train.y)]


def right_at_each_k(X_train, y_train, X, y):
    """(k, row): whether that row is labelled rightly. The distances serve every k."""
    model = KNearestNeighbor()
    model.train(X_train, y_train)
    distances = model.compute_distances_no_loops(X)
    return np.array([model.predict_labels(distances, k) == y for k in ks])


X, y, fold_of = train.X, train.y.copy(), np.arange(len(train.y)) % 5
# The digits are so clean that one neighbour is enough. Real labels have mistakes, so we add some.
wrong_share = 0.0 if arguments.data else 0.15
noise = np.random.default_rng(0)
is_wrong = noise.random(len(y)) < wrong_share
y[is_wrong] = (y[is_wrong] + noise.integers(1, len(classes), is_wrong.sum())) % len(classes)

folds = np.array([
    right_at_each_k(X[fold_of != f], y[fold_of != f], X[fold_of == f], y[fold_of == f]).mean(axis=1)
    for f in range(5)
])  # fmt: skip
best = folds.mean(axis=0).argmax()

figure, (curve, fitted, peeking) = plt.subplots(1, 3, figsize=(12, 3.8))
curve.plot(ks, folds.T, ".", color="silver")
curve.errorbar(ks, folds.mean(axis=0), folds.std(axis=0), marker="o")
curve.set(title=f"Five folds, and their mean, choose k = {ks[best]}", ylabel="accuracy")
if wrong_share:
    figure.suptitle(f"Handwritten digits, with {wrong_share:.0%} of the training labels made wrong")

# %% [markdown]
# ## Never on the training set
# Each training image is its own nearest neighbour, so k = 1 always looks perfect.

# %%
fitted.plot(
    ks, right_at_each_k(X, y, X[:1000], y[:1000]).mean(axis=1), "o-", c="C3", label="training set"
)
fitted.plot(ks, folds.mean(axis=0), "o-", label="cross-validation")
fitted.set(title="The training set always chooses k = 1")
fitted.legend()
for axes in (curve, fitted):
    axes.set(xscale="log", xlabel="k")
    axes.set_xticks(ticks := [k for k in ks if k not in (8, 12, 15)], ticks)

# %% [markdown]
# ## Never on the test set
# The best of ten scores on one test set is partly luck. We draw many small test sets, choose k on
# each, and compare the score that this claims with the one that fresh images give.

# %%
right = right_at_each_k(X, y, np.vstack([val.X, test.X]), np.concatenate([val.y, test.y]))
random, size, claimed, fresh = np.random.default_rng(0), min(100, len(test.y)), [], []
for _ in range(2000):
    peeked, others = np.split(random.permutation(right.shape[1]), [size])
    chosen = right[:, peeked].mean(axis=1).argmax()
    claimed.append(right[chosen, peeked].mean())
    fresh.append(right[chosen, others].mean())
excess = 100 * (np.array(claimed) - fresh)
peeking.hist(excess, 15, color="silver")
peeking.axvline(0, color="black", linewidth=1)
peeking.axvline(excess.mean(), color="C3")
peeking.set(yticks=[], xlabel="claimed less true accuracy, in points")
peeking.set_title(f"Tuned on {size} test images: {excess.mean():.1f} points too high")

print(f"k = {ks[best]}, tested once: {right[best, len(val.y) :].mean():.1%} right")
save(figure, "2_choosing_k")
