"""Where the networks run."""

import torch

from manyview.errors import unknown


def training_device(name: str) -> torch.device:
    if name not in ("auto", "cpu") and name not in _gpus():
        raise unknown("device", name, ["auto", "cpu", *_gpus()])
    return scoring_device(name)


def scoring_device(name: str) -> torch.device:
    """The CPU stands in for a GPU that is not there, so that a model runs wherever it is loaded."""
    wanted = "cuda" if name == "auto" else name
    return torch.device(wanted if wanted != "cpu" and wanted in _gpus() else "cpu")


def _gpus() -> list[str]:
    return ["cuda", *(f"cuda:{i}" for i in range(torch.cuda.device_count()))] if torch.cuda.is_available() else []
