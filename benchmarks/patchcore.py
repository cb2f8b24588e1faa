"""A plain PatchCore (Roth et al., 2022), as the peer for photographs.

Patches are layers 2 and 3 of a wide ResNet-50 at 224 pixels, averaged over 3 x 3. The bank is chosen greedily to lie
far apart, in a random projection. An image's score is the distance of its strangest patch.
"""

import numpy as np
import timm
import torch
from PIL import Image
from torch.nn import functional

BANK = 20_000
# The published method chooses among all patches. Drawing candidates first bounds its memory, and only makes it quicker.
CANDIDATES = 100_000
PROJECTED = 128
BATCH = 8


class PatchCore:
    def __init__(self):
        options = {"pretrained": True, "features_only": True, "out_indices": (2, 3)}
        self.network = timm.create_model("wide_resnet50_2.tv_in1k", **options).eval()
        self.mean, self.std = (torch.tensor(self.network.pretrained_cfg[key]) for key in ("mean", "std"))

    @torch.inference_mode()
    def fit(self, files):
        generator, each = torch.Generator().manual_seed(0), max(1, CANDIDATES // len(files))
        drawn = (own[torch.randperm(len(own), generator=generator)[:each]] for own in self.patches(files))
        candidates = torch.cat(list(drawn))
        points = candidates @ torch.randn(candidates.shape[1], PROJECTED, generator=generator)
        lengths, nearest, chosen = points.square().sum(1), torch.full((len(points),), torch.inf), [0]
        # A tenth of the patches, as published, up to the bank's limit.
        while len(chosen) < min(BANK, len(files) * 28**2 // 10):
            last = chosen[-1]
            nearest = torch.minimum(nearest, torch.addmv(lengths + lengths[last], points, points[last], alpha=-2))
            chosen.append(int(nearest.argmax()))
        self.bank = candidates[chosen]
        return self

    @torch.inference_mode()
    def anomaly_score(self, files):
        lengths = self.bank.square().sum(1)
        squares = (
            (torch.addmm(lengths, own, self.bank.T, alpha=-2).amin(1) + own.square().sum(1)).max()
            for own in self.patches(files)
        )
        return np.sqrt([float(square) for square in squares])

    def patches(self, files):
        """Yield each image's patches x features."""
        for start in range(0, len(files), BATCH):
            images = [Image.open(file).convert("RGB") for file in files[start : start + BATCH]]
            pixels = torch.from_numpy(np.stack([image.resize((224, 224), Image.BILINEAR) for image in images]))
            maps = self.network(((pixels / 255 - self.mean) / self.std).permute(0, 3, 1, 2))
            fine, coarse = (functional.avg_pool2d(own, 3, 1, 1) for own in maps)
            coarse = functional.interpolate(coarse, fine.shape[2:], mode="bilinear")
            yield from torch.cat([fine, coarse], 1).flatten(2).mT
