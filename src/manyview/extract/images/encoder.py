"""Images as an encoder's column."""

from collections.abc import Sequence

from manyview.core.records import Records
from manyview.core.stored import Added, stored
from manyview.core.views import Views
from manyview.extract.base import Encoder, Memory
from manyview.extract.images.base import ImageTransformer
from manyview.extract.images.gallery import Gallery, UsualPixels


@stored(
    "images.encoder",
    transformer=ImageTransformer,
    galleries={str: Gallery},
    usual_pixels=Added({str: UsualPixels}, {}),
)
class Images(Encoder):
    """The views of `Descriptors` or `Backbones`. For a detector, their `details` are each camera's heat maps.

    Per camera, `usual_pixels` gives descriptors a heat map, and `galleries` has small training images for the report,
    if they were asked for.
    """

    takes_media = True

    def __init__(self, columns: Sequence[str], transformer: ImageTransformer):
        super().__init__(columns, "")
        self.transformer = transformer
        self.galleries: dict[str, Gallery] = {}
        self.usual_pixels: dict[str, UsualPixels] = {}

    def fit(self, records: Records) -> "Images":
        self.transformer.fit(records.columns[self.columns[0]])
        return self

    def encode(self, records: Records, memory: Memory) -> Views:
        images = records.columns[self.columns[0]]
        views: Views = self.transformer.transform(images)
        if self.usual_pixels:
            rolls = self.transformer.rolls(images)
            views.with_details({roll.camera: self.usual_pixels[roll.camera].heat_maps(roll) for roll in rolls})
        return views

    def fit_encode(self, records: Records) -> Views:
        views: Views = self.transformer.fit_transform(records.columns[self.columns[0]])
        return views
