# %% [markdown]
# # One hidden layer
# Each hidden unit is a hyperplane with a ReLU behind it. A linear classifier on those units can
# bend its boundary at each of them, and so solves the three cases that defeat it on the points.

# %%
import matplotlib.pyplot as plt
import numpy as np
from shared import hard_cases, save, show_regions

from firstsight import SoftmaxClassifier
from firstsight.course import TwoLayerNet

HIDDEN_UNITS = 32
np.random.seed(0)
fresh, accuracy = hard_cases(seed=1), {}

figure, panels = plt.subplots(2, 3, figsize=(10, 6.8))
for column, (case, (points, labels)) in zip(panels.T, hard_cases().items(), strict=True):
    linear = SoftmaxClassifier(class_weight="balanced").fit(points, labels)
    network = TwoLayerNet(2, HIDDEN_UNITS, 2)
    network.train(points, labels.astype(int), learning_rate=0.3, num_iters=1500)
    new_points, new_labels = fresh[case]
    for axes, (name, model) in zip(
        column, {"linear": linear, "one hidden layer": network}.items(), strict=True
    ):
        accuracy[case, name] = np.mean(model.predict(new_points) == new_labels)
        print(title := f"{case}, {name}: {accuracy[case, name]:.1%}")
        show_regions(axes, model, new_points, new_labels, title)
figure.suptitle(f"Accuracy on fresh points, without and with {HIDDEN_UNITS} hidden units")
save(figure, "9_hidden_layer")
