# %% [markdown]
# # Four regularisers, measured
# Each adds noise in training, and averages it out in a test. One small network is trained with
# none, with each and with all. Only the regulariser changes, and no setting is tuned for it.

# %%
import matplotlib.pyplot as plt
import numpy as np
from shared import arguments, centred, load, save

from firstsight.course import ResidualNet

EPOCHS, BATCH_SIZE, HIDDEN_UNITS = 20, 50, 32
LEARNING_RATE = 0.005  # at 0.02 the first steps overshoot, which would pass for regularisation
regularisers = {
    "none": {},
    "dropout": {"dropout_keep": 0.5},
    "batch normalisation": {"batchnorm": True},
    "stochastic depth": {"branch_keep": 0.5},
    "fractional pooling": {"fractional_pooling": True},
}
regularisers["all four"] = {k: v for one in regularisers.values() for k, v in one.items()}

train, val, test, classes = load(most=2000)  # few rows, so that the network overfits
X, *others = centred(train, val, test)
# Nothing is chosen here, so all held-out images can serve for validation.
X_val, y_val = np.vstack(others), np.concatenate([val.y, test.y])
X, X_val = (rows.reshape(-1, *train.images.shape[1:]) / X.std() for rows in (X, X_val))
patch_size = max(1, min(X.shape[1:3]) // 8)
height, width = (size - size % patch_size for size in X.shape[1:3])
X, X_val = X[:, :height, :width], X_val[:, :height, :width]


def accuracies(options, seed):
    """Both are measured as a test is, so that the gap is not the noise itself."""
    np.random.seed(seed)
    network = ResidualNet(X.shape[1:], HIDDEN_UNITS, len(classes), patch_size=patch_size, **options)
    steps = EPOCHS * len(X) // BATCH_SIZE
    network.train(X, train.y, LEARNING_RATE, num_iters=steps, batch_size=BATCH_SIZE)
    return np.mean(network.predict(X) == train.y), np.mean(network.predict(X_val) == y_val)


results = {}  # in percent: (seed, training or validation)
for name, options in regularisers.items():
    results[name] = 100 * np.array([accuracies(options, seed) for seed in range(arguments.seeds)])
    (fitted, held_out), spread = results[name].mean(axis=0), results[name][:, 1].std()
    print(
        f"{name}: training {fitted:.1f}%, validation {held_out:.1f}% ± {spread:.1f}, "
        f"gap {fitted - held_out:.1f}"
    )

# %% [markdown]
# ## A smaller gap is not the goal
# A network that learns nothing has no gap at all. A regulariser helps only if the validation
# accuracy rises, and by more than it differs between seeds.

# %%
figure, (both, closer) = plt.subplots(1, 2, figsize=(11, 4), sharey=True, width_ratios=[2, 1])
for row, runs in enumerate(results.values()):
    fitted, held_out = runs.mean(axis=0)
    both.plot([held_out, fitted], [row, row], color="silver", linewidth=3)
    both.text((held_out + fitted) / 2, row - 0.17, f"gap {fitted - held_out:.1f}", ha="center")
    closer.text(held_out, row - 0.27, f"{held_out:.1f}", ha="center", backgroundcolor="white")
    for axes, column, colour in ((both, 0, "C1"), (both, 1, "C0"), (closer, 1, "C0")):
        axes.plot(runs[:, column], [row] * len(runs), "o", color=colour, alpha=0.5, markersize=5)
    closer.plot(held_out, row, "|", color="black", markersize=12)
closer.axvline(results["none"][:, 1].mean(), color="grey", linestyle=":")
both.legend(both.lines[1:3], ["training", "validation"], loc="lower right")
both.set(title="The gap, in points", xlabel="accuracy, %", ylim=(len(results) - 0.5, -0.6))
both.set_yticks(range(len(results)), list(results))
closer.set(title="Validation alone, and its mean", xlabel="accuracy, %")
figure.suptitle(
    f"{len(X):,} training and {len(X_val):,} validation images. Each dot is one seed's network."
)
save(figure, "10_regularisers")
