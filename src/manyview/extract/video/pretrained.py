"""The optional networks: an object detector and RAFT. Their weights are fetched on first use."""

import sys
from contextlib import redirect_stdout
from typing import Any

import numpy as np

from manyview.core.types import Array
from manyview.errors import InputError, needs_extra
from manyview.extract.video.weights import Weights, fetch_weights

with needs_extra("vision", "A pretrained network"):
    import torch
    from torch.nn import functional
    from torchvision.models import optical_flow

_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class ObjectDetector:
    """Boxes from a Transformers model.

    Args:
        name: Its name on the Hugging Face Hub, with @REVISION if wanted, or its folder.
        least_confidence: Less certain boxes are dropped.
        expected: The weights that it had at the fit, which it must have again.
    """

    def __init__(self, name: str, least_confidence: float, expected: Weights | None = None):
        self.least_confidence = least_confidence
        with needs_extra("objects", "An object detector"):
            from transformers import AutoImageProcessor, AutoModelForObjectDetection

        try:
            folder, self.weights = fetch_weights(name, expected)
            self.processor: Any = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
            network = AutoModelForObjectDetection.from_pretrained(folder, use_safetensors=True, trust_remote_code=False)
        except InputError:
            raise
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot load the object detector {name!r}: check its name and the connection, or give its folder."
            ) from error
        self.network = network.to(_DEVICE).eval()

    @torch.inference_mode()
    def __call__(self, pixels: Array) -> Array:
        height, width = pixels.shape[:2]
        output = self.network(**self.processor(images=pixels, return_tensors="pt").to(_DEVICE))
        (found,) = self.processor.post_process_object_detection(output, self.least_confidence, [(height, width)])
        return np.clip(found["boxes"].cpu().numpy().round().astype(int), 0, [width, height] * 2)


class Raft:
    """Flow by torchvision's small RAFT."""

    def __init__(self) -> None:
        try:
            with redirect_stdout(sys.stderr):  # PyTorch announces a download where the results go.
                network = optical_flow.raft_small(weights=optical_flow.Raft_Small_Weights.DEFAULT, progress=False)
        except OSError as error:
            raise InputError("Cannot download RAFT's weights: connect to the internet, or use `flow=dis`.") from error
        self.network = network.to(_DEVICE).eval()

    @torch.inference_mode()
    def __call__(self, first: Array, second: Array) -> Array:
        height, width = first.shape[:2]
        pair = torch.from_numpy(np.stack([first, second])).to(_DEVICE).permute(0, 3, 1, 2) / 127.5 - 1
        # RAFT takes sides that are multiples of 8, from 128 up.
        padding = (0, max(128 - width, -width % 8), 0, max(128 - height, -height % 8))
        flow = self.network(*functional.pad(pair, padding, mode="replicate").contiguous().split(1))[-1]
        return flow[0, :, :height, :width].permute(1, 2, 0).contiguous().cpu().numpy()
