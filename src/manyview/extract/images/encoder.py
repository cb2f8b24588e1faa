"""Images as an encoder's column."""

from collections.abc import Sequence

from manyview.core.records import Records
from manyview.core.stored import stored
from manyview.core.views import Views
from manyview.extract.base import Encoder, Memory
from manyview.extract.images.base import ImageTransformer
from manyview.extract.images.gallery import Gallery


@stored("images.encoder", transformer=ImageTransformer, galleries={str: Gallery})
class Images(Encoder):
    """The views of `Descriptors` or `Backbones`. `galleries` has small training images per camera, for the report."""

    def __init__(self, columns: Sequence[str], transformer: ImageTransformer):
        super().__init__(columns, "")
        self.transformer = transformer
        self.galleries: dict[str, Gallery] = {}

    def fit(self, records: Records) -> "Images":
        self.transformer.fit(records.columns[self.columns[0]])
        return self

    def encode(self, records: Records, memory: Memory) -> Views:
        return self.transformer.transform(records.columns[self.columns[0]])

    def fit_encode(self, records: Records) -> Views:
        views: Views = self.transformer.fit_transform(records.columns[self.columns[0]])
        return views
