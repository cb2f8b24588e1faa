"""One timm network: how it is named, stored, found again and run."""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from math import isqrt
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from torch.nn import functional

from manyview.core.devices import scoring_device, training_device
from manyview.core.stored import state_of, stored
from manyview.core.types import Array
from manyview.errors import InputError, loading_network, unknown
from manyview.extract.images.acceleration import (
    arithmetic,
    folded,
    has_bfloat16,
    same_features,
    to_bfloat16,
    without_last_patches,
)
from manyview.extract.images.base import MOST_SIDE

_NAME = re.compile(r"(?:(?:hf[-_]hub:)?timm/)?(?P<model>.+?)(?:@(?P<size>\d{1,6}))?(?:=(?P<file>.+))?")
_LEAST_SIDE = 32
# In pixels: on a processor the activations should stay in its cache.
_BATCH_PIXELS = {"cpu": 4 * 224**2, "cuda": 64 * 224**2}


@stored(
    "images.timm-network",
    device=str,
    bfloat16=bool,
    architecture=str,
    size=int,
    mean="float[c]",
    std="float[c]",
    interpolation=str,
    weights=({str: "any[...]"}, None),
    probe="float[1, _]",
    patch_count=int,
)
class Network:
    """Weights from timm's catalogue are stored by name, unless `bundle`, and others whole: no path or address is.

    `probe` is the features of a fixed image: a network that is built again must give the same.
    """

    def __init__(self, name: str, precision: str, device: str, bundle: bool = False):
        self.device = device
        on_processor = training_device(device).type == "cpu"
        self.bfloat16 = precision == "bfloat16" or (precision == "auto" and on_processor and has_bfloat16())
        module, in_catalogue = _named_module(name)
        config = module.pretrained_cfg
        self.architecture = ".".join(filter(None, [config["architecture"], config.get("tag")]))
        self.size = config["input_size"][1]
        self.mean, self.std = (np.array(config[key], np.float32) for key in ("mean", "std"))
        self.interpolation = config["interpolation"]
        by_name = in_catalogue and not bundle
        self.weights = None if by_name else {k: v.numpy().copy() for k, v in module.state_dict().items()}
        with _loading(name):
            self.probe, patches = self._probe(module)
        self.patch_count = patches.shape[1]
        if by_name:
            vars(self)["_module"] = self._accelerated(module)

    def __getstate__(self) -> dict[str, Any]:
        return state_of(self)

    @property
    def width(self) -> int:
        return int(self.probe.shape[1])

    @property
    def batch_size(self) -> int:
        return max(1, _BATCH_PIXELS[scoring_device(self.device).type] // self.size**2)

    def run(
        self, pixels: Array, depths: Sequence[float] | None = None, *, whole: bool = True
    ) -> tuple[Array, list[torch.Tensor]]:
        """Return the features of N x size x size x 3 bytes and, given `depths`, tensors of N x patches x features.

        Unless the `whole` image's features are wanted too, a transformer stops at the last of the depths.
        """
        count, device = len(pixels), scoring_device(self.device)
        if self.bfloat16:
            # Kernels are chosen by shape, and in bfloat16 their rounding would show in the scores.
            pixels = np.resize(pixels, (max(count, self.batch_size), *pixels.shape[1:]))
        module = self._module
        with arithmetic(device, self.bfloat16):
            features, patches = _forward(module, self._inputs(pixels, device), depths, whole)
        return features[:count].float().cpu().numpy().copy(), [own[:count] for own in patches]

    @cached_property
    def _module(self) -> Any:
        # The name may come from a stranger's file: it can only pick from timm's own catalogue.
        if not _in_catalogue(self.architecture) or not _LEAST_SIDE <= self.size <= MOST_SIDE:
            raise InputError(f"The model's backbone, {self.architecture!r}, is not one that this timm can build.")
        with _loading(self.architecture):
            if self.weights is None:
                module = _create(self.architecture, self.size, pretrained=True)
            else:
                module = _create(self.architecture.partition(".")[0], self.size)
                module.load_state_dict({name: torch.tensor(values) for name, values in self.weights.items()})
        return self._accelerated(module)

    def _accelerated(self, module: Any) -> Any:
        module = module.to(memory_format=torch.channels_last)
        quick = folded(module)
        if not same_features(self._probe(quick)[0], self.probe):
            quick = module
            if not same_features(self._probe(quick)[0], self.probe):
                raise InputError(f"{self.architecture} no longer gives the features it gave at the fit: fit again.")
        return (to_bfloat16(quick) if self.bfloat16 else quick).to(scoring_device(self.device))

    def _probe(self, module: Any) -> tuple[Array, Any]:
        pattern = (np.arange(3 * self.size**2) ** 2 // 997).astype(np.uint8).reshape(1, self.size, self.size, 3)
        with torch.inference_mode():
            features, patches = _last_patches(module, self._inputs(pattern, torch.device("cpu")))
        return features.numpy(), patches

    def _inputs(self, pixels: Array, device: torch.device) -> torch.Tensor:
        """N x 3 x size x size, which the bytes' own order makes channels-last."""
        mean, std = (255 * torch.tensor(values, device=device) for values in (self.mean, self.std))
        return torch.from_numpy(pixels).to(device).float().sub_(mean).div_(std).permute(0, 3, 1, 2)


def _forward(
    module: Any, images: torch.Tensor, depths: Sequence[float] | None, whole: bool = True
) -> tuple[torch.Tensor, list[torch.Tensor]]:
    """Return the pooled features and the patches': a transformer's tokens at each depth, or else `_last_patches`."""
    if depths is None:
        return without_last_patches(module)(images), []
    blocks = getattr(module, "feature_info", [])
    is_transformer = hasattr(module, "forward_intermediates") and len({block["reduction"] for block in blocks}) == 1
    if not depths or not is_transformer:
        features, patches = _last_patches(module, images)
        return features, [patches]
    indices = sorted({min(max(round(depth * len(blocks)), 1), len(blocks)) - 1 for depth in depths})
    if whole and indices[-1] < len(blocks) - 1:
        module = without_last_patches(module)
    last, maps = module.forward_intermediates(images, indices=indices, norm=True, stop_early=not whole)
    features = module.forward_head(last) if whole else images.new_empty(len(images), 0)
    return features, [functional.normalize(own.float()).flatten(2).mT for own in maps]


def _last_patches(module: Any, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the pooled features, and the last tokens or else the two stages before the last, as in PatchCore."""
    if not hasattr(module, "forward_intermediates"):
        last = module.forward_features(images)
        maps = [last]
    else:
        last, maps = module.forward_intermediates(images)
        maps = maps[-3:-1]
    if last.ndim == 3:
        tokens = last[:, -(isqrt(last.shape[1]) ** 2) :]
    else:
        grid = maps[-1].shape[2:]
        smooth = (functional.avg_pool2d(own.float(), 3, own.shape[2] // grid[0], 1) for own in maps)
        stages = [functional.normalize(functional.adaptive_avg_pool2d(own, grid)) for own in smooth]
        tokens = torch.cat(stages, 1).flatten(2).mT
    return module.forward_head(last), functional.normalize(tokens.float(), dim=2)


def _named_module(name: str) -> tuple[Any, bool]:
    """The network that a user named, and whether its weights are the catalogue's."""
    parts = _NAME.fullmatch(name)
    model, size, file = parts.group("model", "size", "file") if parts else (name, None, None)
    if size and not _LEAST_SIDE <= int(size) <= MOST_SIDE:
        raise InputError(f"A backbone takes {_LEAST_SIDE} to {MOST_SIDE} pixels, not {size}.")
    if file and not Path(file).expanduser().is_file():
        raise InputError(f"There is no file of weights {file}.")
    if not _in_catalogue(model):
        if Path(model).is_file():
            raise InputError(f"Say which network the weights are for, as in resnet18={model}.")
        if Path(model).is_dir():
            model = f"local-dir:{model}"
        elif not model.startswith(("hf-hub:", "local-dir:")):
            raise unknown("backbone", model, ["default", "paper", *timm.list_models()])
    weights = {"file": str(Path(file).expanduser()), "custom_load": file.endswith(".npz")} if file else {}
    with _loading(name):
        module = _create(model, int(size) if size else None, pretrained=True, pretrained_cfg_overlay=weights)
    module.pretrained_cfg |= {"input_size": (3, int(size), int(size))} if size else {}
    return module, _in_catalogue(model) and not file


def _create(model: str, size: int | None, **options: Any) -> Any:
    config = timm.get_pretrained_cfg(model) if _in_catalogue(model) else None
    if size and config and config.fixed_input_size:
        options["img_size"] = size
    with torch.random.fork_rng(devices=[]):
        return timm.create_model(model, num_classes=0, **options).eval().requires_grad_(False)


def _in_catalogue(name: str) -> bool:
    return bool(re.fullmatch(r"[\w.-]+", name)) and timm.is_model(name)


def _loading(name: str) -> AbstractContextManager[None]:
    return loading_network(f"the backbone {name}", "fit with `backbone=NAME=WEIGHTS_FILE` or `descriptors`")
