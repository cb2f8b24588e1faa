"""Moving objects and their views, from a fixed camera's video."""

from manyview.errors import needs_extra

with needs_extra("vision", "Reading video"):
    from manyview.extract.video.objects import Moment, VideoObjects

__all__ = ["Moment", "VideoObjects"]
