"""The tuned network's head: linear in its pools, of which the peak pool is learned too.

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
_POOLS_LENGTH, _PEAKS_GAIN = 4, 0.3  # which set how fast each part learns
_POOLS_DROPOUT, _PEAKS_DROPOUT = 0.1, 0.3


class TunedHead:
    """It takes pools of (N, features), and normed patches of (N, patches, width)."""

    def __init__(
        self, pools: np.ndarray, patches: np.ndarray, outputs: int, seed: int, device: str
    ) -> None:
        sample = patches[fixed_sample(len(patches), _IMAGES_FOR_STATISTICS)].astype(np.float32)
        width, centre = sample.shape[2], sample.mean(axis=(0, 1))
        variances, axes = np.linalg.eigh(np.cov(sample.reshape(-1, width).T, dtype=np.float32))
        whitening = (axes / np.sqrt(variances + _SHRINKAGE * variances.mean() + 1e-6))[:, -_AXES:]
        units = np.random.default_rng(seed).uniform(-1, 1, (whitening.shape[1], width))
        units = (units / np.sqrt(len(units))).astype(np.float32)
        arrays = {
            "pools_mean": pools.mean(axis=0),
            "pools_gain": [_POOLS_LENGTH / np.sqrt(pools.var(axis=0).sum() + 1e-6)],
            "centre": centre,
            "whitening": whitening,
            "peaks_mean": ((sample - centre) @ (whitening @ units)).max(axis=1).mean(axis=0),
            "units": units,
            "of_pools": np.zeros((pools.shape[1], outputs)),
            "of_peaks": np.zeros((width, outputs)),
            "bias": np.zeros(outputs),
        }
        self.tensors = {name: tensor(array, device) for name, array in arrays.items()}

    def parameter_groups(self) -> list[dict[str, Any]]:
        """For AdamW."""
        *matrices, bias = (
            self.tensors[name].requires_grad_()
            for name in ("units", "of_pools", "of_peaks", "bias")
        )
        return [
            {"params": matrices, "lr": _RATE, "weight_decay": _WEIGHT_DECAY},
            {"params": [bias], "lr": _BIAS_RATE, "weight_decay": 0},
        ]

    def logits(self, pools: Any, patches: Any, random: np.random.Generator | None) -> Any:
        own, device = self.tensors, pools.device
        responses = (patches - own["centre"]) @ (own["whitening"] @ own["units"])
        peaks = _PEAKS_GAIN * (responses.max(dim=1).values - own["peaks_mean"])
        peaks = peaks * dropout_mask(peaks.shape, _PEAKS_DROPOUT, random, device)
        pools = own["pools_gain"] * (pools - own["pools_mean"])
        pools = pools * dropout_mask(pools.shape, _POOLS_DROPOUT, random, device)
        return pools @ own["of_pools"] + peaks @ own["of_peaks"] + own["bias"]

    def folded(self, readout: np.ndarray) -> tuple[np.ndarray, LinearHead, np.ndarray]:
        """The peak pool's matrix, a head on the backbone's features less their mean, and that mean.

        `readout` is the rotation that every pool goes through.
        """
        own = {name: as_array(values) for name, values in self.tensors.items()}
        units = own["whitening"] @ own["units"]
        peaks = np.vstack([units, -own["centre"] @ units - own["peaks_mean"]])
        coef = np.vstack([own["pools_gain"] * own["of_pools"], _PEAKS_GAIN * own["of_peaks"]]).T
        mean = np.append(own["pools_mean"], np.zeros(len(readout)))

        def rotated(rows: np.ndarray) -> np.ndarray:
            return (rows.reshape(-1, len(readout)) @ readout).reshape(rows.shape)

        head = LinearHead("softmax", rotated(coef), own["bias"])
        return peaks, head, rotated(mean).astype(np.float32)
