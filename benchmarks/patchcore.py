"""The peer of defects.py: PatchCore (Roth et al., 2022), with anomalib's default settings.

Wide ResNet-50's second and third stages at 256 pixels, pooled over 3×3; a greedy coreset of a tenth
of the patches, chosen in a random projection; the worst patch's distance, weighed by 9 neighbours.
"""

import numpy as np
import timm
import torch
from PIL import Image
from torch.nn import functional

BACKBONE = "wide_resnet50_2.racm_in1k"


class PatchCore:
    def __init__(self, backbone=BACKBONE):
        self.network = timm.create_model(
            backbone, pretrained=True, features_only=True, out_indices=(2, 3)
        ).eval()

    @torch.inference_mode()
    def patches(self, path):
        pixels = (
            np.asarray(Image.open(path).convert("RGB").resize((256, 256), Image.BILINEAR)) / 255
        )
        batch = torch.tensor((pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).float()
        fine, coarse = (
            functional.avg_pool2d(x, 3, 1, 1) for x in self.network(batch.permute(2, 0, 1)[None])
        )
        return (
            torch.cat([fine, functional.interpolate(coarse, fine.shape[2:], mode="bilinear")], 1)[0]
            .flatten(1)
            .T
        )

    def all_patches(self, paths):
        return torch.cat([self.patches(path) for path in paths])

    def fit(self, paths):
        patches = self.all_patches(paths)
        self.memory = self.coreset(patches, len(patches) // 10)
        return self

    @torch.inference_mode()
    def coreset(self, patches, count):
        small = patches @ torch.randn(
            patches.shape[1], 256, generator=torch.Generator().manual_seed(0)
        )
        lengths = small.square().sum(1)
        nearest = torch.full([len(small)], torch.inf)
        chosen = [0]
        while len(chosen) < count:
            nearest = torch.minimum(
                nearest, lengths + lengths[chosen[-1]] - 2 * (small @ small[chosen[-1]])
            )
            chosen.append(int(nearest.argmax()))
        return patches[chosen]

    @torch.inference_mode()
    def score(self, path):
        distances, nearest = torch.cdist(patches := self.patches(path), self.memory).min(dim=1)
        worst = distances.argmax()
        around = (
            torch.cdist(self.memory[nearest[worst]][None], self.memory)[0]
            .topk(9, largest=False)
            .indices
        )
        return float(
            (1 - torch.cdist(patches[worst][None], self.memory[around])[0].softmax(0)[0])
            * distances[worst]
        )
