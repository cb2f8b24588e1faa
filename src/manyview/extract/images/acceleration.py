"""Make a network quicker to run, with the same features."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import copy, deepcopy
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from timm.layers import BatchNormAct2d
from timm.models.vision_transformer import Block, VisionTransformer
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from manyview.core.types import Array


def has_bfloat16() -> bool:
    """Whether the processor multiplies in bfloat16 itself. Emulated, it is slower than float32."""
    capabilities = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
    return bool(capabilities.get("amx_bf16") or capabilities.get("avx512_bf16"))


def folded(module: nn.Module) -> nn.Module:
    """A copy in which each batch norm that is declared just after a convolution is part of it, as is a block's scale.

    Layers need not run in the order in which they are declared, so check the result.
    """
    shared = {id(tensor): tensor for tensor in module.parameters()}
    module = deepcopy(module, shared)
    for parent in list(module.modules()):
        for (first, convolution), (second, norm) in pairwise(list(parent.named_children())):
            foldable = isinstance(convolution, nn.Conv2d) and type(norm) in (nn.BatchNorm2d, BatchNormAct2d)
            if foldable and convolution.out_channels == norm.num_features:
                setattr(parent, first, fuse_conv_bn_eval(convolution, norm))  # type: ignore[type-var, arg-type]
                setattr(parent, second, getattr(norm, "act", nn.Identity()))
        if type(parent) is Block:
            parent.ls1 = _folded_scale(parent.ls1, getattr(parent.attn, "proj", None))
            parent.ls2 = _folded_scale(parent.ls2, getattr(parent.mlp, "fc2", None))
    return module


def _folded_scale(scale: Any, linear: Any) -> Any:
    """Move a scale's factors into the linear layer before it, and return what is left of it."""
    if not (hasattr(scale, "gamma") and isinstance(linear, nn.Linear)):
        return scale
    linear.weight = nn.Parameter(linear.weight * scale.gamma[:, None], requires_grad=False)
    if linear.bias is not None:
        linear.bias = nn.Parameter(linear.bias * scale.gamma, requires_grad=False)
    return nn.Identity()


def without_last_patches(module: Any) -> Any:
    """Return a network with the same weights and pooled features, which may leave its last patches unfinished."""
    if type(module) is not VisionTransformer or module.global_pool != "token" or type(module.blocks[-1]) is not Block:
        return module
    lean = copy(module)
    lean._modules = {**module._modules, "blocks": nn.Sequential(*module.blocks[:-1], _ClassToken(module.blocks[-1]))}
    return lean


class _ClassToken(nn.Module):
    """A transformer's last block, which finishes only the token that is pooled."""

    def __init__(self, block: Block):
        super().__init__()
        self.block = block

    def forward(self, tokens: torch.Tensor) -> Any:
        block = self.block
        first = tokens[:, :1] + block.ls1(block.attn(block.norm1(tokens))[:, :1])
        return first + block.ls2(block.mlp(block.norm2(first)))


def same_features(first: Array, second: Array) -> bool:
    return first.shape == second.shape and bool(np.linalg.norm(first - second) <= 1e-3 * np.linalg.norm(second))


def to_bfloat16(module: nn.Module) -> nn.Module:
    """Convert the products' weights once, rather than at every batch. Normalisation stays in float32."""
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            layer.to(torch.bfloat16)
    return module


@contextmanager
def arithmetic(device: torch.device, bfloat16: bool) -> Iterator[None]:
    """Inference in bfloat16, or in true float32: by default a GPU's convolutions would round to 10 bits."""
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode())
        if bfloat16:
            stack.enter_context(torch.autocast(device.type, torch.bfloat16))
        elif device.type == "cuda":
            stack.enter_context(torch.backends.cudnn.flags(enabled=True, allow_tf32=False))
        yield
