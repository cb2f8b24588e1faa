"""How video is read."""

from dataclasses import dataclass
from typing import Literal


@dataclass(kw_only=True)
class VideoOptions:
    preset: Literal["auto", "paper"] = "auto"
    """The views of a moving object: motion, looks and position in a few numbers, or the paper's 32 x 32 patches."""
    masks: str | None = None
    """A folder with a mask for each video, which marks what is abnormal; for one video, the mask itself."""
    frame_rate: float | None = None
    """Frames per second, in place of what a file states. It makes a video of each folder of images."""
    frame_size: int = 480
    """Shrink frames until their longer side has at most this many pixels."""
    flow: Literal["dis", "dis-smooth", "raft"] = "dis"
    """The optical flow: OpenCV's DIS, the same smoothed, or torchvision's pretrained RAFT, which wants a GPU."""
    object_detector: str | None = None
    """Also find still objects, with a Hugging Face model: facebook/detr-resnet-50[@REVISION], or a folder."""
