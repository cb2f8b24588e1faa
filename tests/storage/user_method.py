"""The class of docs/adding-a-method.md as 0.1.0 had it. Users' model files hold such classes."""

import torch

from manyview.core.stored import stored
from manyview.detect.deep import Fusion


@stored("deep")
class SoftMaxFusion(Fusion):
    def __init__(self, sharpness=4.0):
        self.sharpness = sharpness

    def fuse(self, own, codes, used):
        return (self.sharpness * codes).where(used, -torch.inf).logsumexp(1) / self.sharpness
