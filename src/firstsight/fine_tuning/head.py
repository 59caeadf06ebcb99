"""The tuned network's head: a peak pool that is learned, and a linear model on it.

A mean over the patches hides a small defect. Each unit of the peak pool scores every patch, and
gives the highest score. The head learns on centred and whitened values, which fold away at the end.
"""

from typing import Any

import numpy as np

from firstsight.fine_tuning.tensors import as_array, dropout_mask, tensor
from firstsight.model.on_features.heads import LinearHead
from firstsight.utils.arrays import fixed_sample

_AXES, _SHRINKAGE = 256, 0.3  # of the patches' whitening, by their mean variance
_IMAGES_FOR_STATISTICS = 200
_RATE, _BIAS_RATE, _WEIGHT_DECAY = 3e-3, 3e-2, 0.05
_GAIN = 0.3  # on the peaks, which slows their weights' learning
_DROPOUT = 0.4


class TunedHead:
    """It takes normed patches, of (N, patches, width)."""

    def __init__(self, patches: np.ndarray, outputs: int, seed: int, device: str) -> None:
        sample = patches[fixed_sample(len(patches), _IMAGES_FOR_STATISTICS)].astype(np.float32)
        width, centre = sample.shape[2], sample.mean(axis=(0, 1))
        variances, axes = np.linalg.eigh(np.cov(sample.reshape(-1, width).T, dtype=np.float32))
        whitening = (axes / np.sqrt(variances + _SHRINKAGE * variances.mean() + 1e-6))[:, -_AXES:]
        units = np.random.default_rng(seed).uniform(-1, 1, (whitening.shape[1], width))
        units = (units / np.sqrt(len(units))).astype(np.float32)
        arrays = {
            "centre": centre,
            "whitening": whitening,
            "mean": ((sample - centre) @ (whitening @ units)).max(axis=1).mean(axis=0),
            "excess": np.zeros(width),  # of a whole image's peaks over those seen in training
            "units": units,
            "coef": np.zeros((width, outputs)),
            "bias": np.zeros(outputs),
        }
        self.tensors = {name: tensor(array, device) for name, array in arrays.items()}

    def parameter_groups(self) -> list[dict[str, Any]]:
        """For AdamW."""
        *matrices, bias = (self.tensors[n].requires_grad_() for n in ("units", "coef", "bias"))
        return [
            {"params": matrices, "lr": _RATE, "weight_decay": _WEIGHT_DECAY},
            {"params": [bias], "lr": _BIAS_RATE, "weight_decay": 0},
        ]

    def peaks(self, patches: Any) -> Any:
        own = self.tensors
        return ((patches - own["centre"]) @ (own["whitening"] @ own["units"])).max(dim=1).values

    def logits(self, peaks: Any, random: np.random.Generator | None = None) -> Any:
        """With `random`, it is in training. Without, the peaks are those of whole images."""
        own = self.tensors
        if random:
            peaks = peaks * dropout_mask(peaks.shape, _DROPOUT, random, peaks.device)
        else:
            peaks = peaks - own["excess"]
        return _GAIN * (peaks - own["mean"]) @ own["coef"] + own["bias"]

    def folded(self, readout: np.ndarray) -> tuple[np.ndarray, LinearHead]:
        """The peak pool's matrix, and a head on that pool, which goes through the `readout`."""
        own = {name: as_array(values) for name, values in self.tensors.items()}
        units = own["whitening"] @ own["units"]
        matrix = np.vstack([units, -own["centre"] @ units - own["excess"] - own["mean"]])
        return matrix, LinearHead("softmax", _GAIN * own["coef"].T @ readout, own["bias"])
