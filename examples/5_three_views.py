# %% [markdown]
# # Three views of a linear classifier
# ## The arithmetic
# Scores are s = Wx + b. Here an image of four pixels gets a score for each of three classes.

# %%
import matplotlib.pyplot as plt
import numpy as np
from shared import centred, hard_cases, load, save, show_regions, show_weights
from sklearn.decomposition import PCA

from firstsight import SoftmaxClassifier

W = np.array([[0.2, -0.5, 0.1, 2.0], [1.5, 1.3, 2.1, 0.0], [0.0, 0.25, 0.2, -0.3]])
x, b = np.array([56, 231, 24, 2]), np.array([1.1, 3.2, -1.2])
print("Wx + b:", scores := W @ x + b)
print("the bias trick:", np.column_stack([W, b]) @ np.append(x, 1))

figure = plt.figure(figsize=(11, 7.2))
arithmetic, templates, planes = figure.subfigures(3, height_ratios=[1.7, 1.6, 3.2])
arithmetic.suptitle("The arithmetic")
terms = {"W": W, "× x": x[:, None], "+ b": b[:, None], "= scores": scores[:, None]}
for axes, (name, values) in zip(
    arithmetic.subplots(1, 4, width_ratios=[4, 1, 1, 1]), terms.items(), strict=True
):
    reach = 2 * np.abs(values).max()
    axes.imshow(values, cmap="RdBu", vmin=-reach, vmax=reach, aspect="auto")
    for (row, column), value in np.ndenumerate(values):
        axes.text(column, row, f"{value:g}", ha="center", va="center")
    axes.set_title(name)
    axes.axis("off")

# %% [markdown]
# ## Templates
# Each row of W is an image, and a score is its inner product with x. So this is nearest neighbour
# with one learned image for each class, and the negative inner product for a distance.

# %%
train, _, test, classes = load()
X, X_test = centred(train, test)
model = SoftmaxClassifier(reg=0.03).fit(X, train.y)
templates.suptitle(f"One template for each class: {model.score(X_test, test.y):.1%} right")
for place, axes in enumerate(templates.subplots(1, min(10, len(model.classes_)))):
    show_weights(axes, model.coef_[place], train.images.shape[1:], classes[model.classes_[place]])

# %% [markdown]
# ## Hyperplanes
# Each class gets one convex region. That cannot separate opposite quadrants, a ring, or a class
# with several modes.

# %%
few = train.y < 3
cases = {
    "Three classes, after PCA": (
        PCA(2, random_state=0).fit_transform(X[few])[:600],
        train.y[few][:600],
    ),
    **hard_cases(),
}
planes.suptitle("Hyperplanes, and the three cases that defeat them")
for axes, (name, (rows, labels)) in zip(planes.subplots(1, 4), cases.items(), strict=True):
    model = SoftmaxClassifier(class_weight="balanced").fit(rows, labels)
    show_regions(axes, model, rows, labels, f"{name}: {model.score(rows, labels):.0%}")
save(figure, "5_three_views")
