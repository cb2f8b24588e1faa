"""DeepDetector beside a plain PyTorch loop with the same network, batches and epochs."""

from functools import partial
from itertools import pairwise

import numpy as np
import torch
from harness import Result, related_views, seconds
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from manyview.detect.deep import DeepDetector, fit_many

PEER = "plain PyTorch loop"
DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


def mlp(sizes):
    layers = [layer for a, b in pairwise(sizes) for layer in (nn.Linear(a, b), nn.LeakyReLU(0.1))]
    return nn.Sequential(*layers[:-1])


def plain_fit(views, epochs, device):
    """`dae` as PyTorch's tutorials would write it."""
    tensors = [torch.from_numpy((view - view.mean(0)) / view.std(0)) for view in views]
    sizes = [[view.shape[1], 256, 64, 32] for view in views]
    networks = nn.ModuleList(nn.Sequential(mlp(own), mlp(own[::-1])) for own in sizes).to(device)
    optimiser = torch.optim.Adam(networks.parameters(), lr=1e-3)
    loader = DataLoader(TensorDataset(*tensors), batch_size=64, shuffle=True)
    for _ in range(epochs):
        for batch in loader:
            batch = [x.to(device) for x in batch]
            loss = sum(((network(x) - x) ** 2).sum(1).mean() for network, x in zip(networks, batch, strict=True))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
    return loss.item()


def plain_fits(datasets, epochs, device):
    return [plain_fit(views, epochs, device) for views in datasets]


def compare(work, datasets, epochs, target):
    for device in DEVICES:
        detector = DeepDetector("dae", epochs=epochs, calibration=None, device=device, random_state=0)
        runs = [partial(fit_many, detector), partial(plain_fits, epochs=epochs, device=device)]
        for run in runs:  # Neither pays for imports or for starting the device.
            run([[view[:64] for view in datasets[0]]])
        ours, peer = (seconds(partial(run, datasets)) for run in runs)
        place = torch.cuda.get_device_name() if device == "cuda" else "CPU"
        yield Result(f"{work}, {epochs} epochs, {place}", PEER, ours, peer, target)


def case_one_deep_fit(folder):
    views, _ = related_views(10_000, (512, 256, 1024))
    yield from compare("One deep fit, 10,000 x (512, 256, 1024)", [views], epochs=30, target=2)


def case_many_deep_fits(folder):
    views, labels = related_views(2000, (240, 76, 216, 47, 64, 6), classes=10)
    rng = np.random.default_rng(0)
    classes = [np.flatnonzero(labels == label) for label in range(10)]
    splits = [rng.permutation(rows)[: int(0.7 * len(rows))] for rows in classes for _ in range(3)]
    datasets = [[view[rows] for view in views] for rows in splits]
    yield from compare("30 deep fits (10 classes x 3 repeats), 140 rows x 6 views", datasets, epochs=30, target=3)
