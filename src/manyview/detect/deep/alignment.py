"""Alignment methods (section 4.2): an autoencoder a view, plus `alpha` times a loss that aligns their codes."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor
from torch.nn import functional as F

from manyview.core.checks import check_number
from manyview.core.stored import stored
from manyview.detect.deep.method import Method
from manyview.errors import unknown

SIMILARITIES = ("cosine", "dot")


class Alignment(Method, ABC):
    """Eq. 15. A subclass supplies `misalignment`."""

    alpha: float

    @abstractmethod
    def misalignment(self, first: Tensor, second: Tensor, both: Tensor) -> Tensor:
        """A loss for each pair of views, (pairs,).

        Their codes are (pairs, rows, latent). `both` is (pairs, rows): 1 where a row has both views, else 0.
        """

    def check(self, names: list[str]) -> None:
        check_number("alpha", self.alpha)

    def penalty(self, codes: Tensor, present: Tensor) -> Tensor | float:
        views = codes.shape[1]
        if views == 1:
            return 0.0
        i, j = torch.triu_indices(views, views, 1, device=codes.device)
        first, second = codes.index_select(1, i).flatten(0, 1), codes.index_select(1, j).flatten(0, 1)
        return self.alpha * self.misalignment(first, second, (present[:, i] * present[:, j]).flatten(0, 1)).sum()


@stored("deep.dis")
class DistanceAlignment(Alignment):
    """`dis`, Eq. 16: the mean over rows of |h_i - h_j|_p^p."""

    def __init__(self, alpha: float = 0.1, p: float = 2):
        self.alpha = alpha
        self.p = p

    def check(self, names: list[str]) -> None:
        super().check(names)
        check_number("p", self.p, least=1)

    def misalignment(self, first: Tensor, second: Tensor, both: Tensor) -> Tensor:
        return ((first - second).abs().pow(self.p).sum(2) * both).sum(1) / both.sum(1).clamp(min=1)


@stored("deep.sim")
class SimilarityAlignment(Alignment):
    """`sim`, Eq. 17: the mean over rows a != b of max(0, margin - s(h_ai, h_aj) + s(h_ai, h_bj))."""

    def __init__(self, alpha: float = 0.1, margin: float = 1.0, similarity: str = "cosine"):
        self.alpha = alpha
        self.margin = margin
        self.similarity = similarity

    def check(self, names: list[str]) -> None:
        super().check(names)
        check_number("margin", self.margin)
        if self.similarity not in SIMILARITIES:
            raise unknown("similarity", self.similarity, SIMILARITIES)

    def misalignment(self, first: Tensor, second: Tensor, both: Tensor) -> Tensor:
        if self.similarity == "cosine":
            first, second = F.normalize(first, dim=2), F.normalize(second, dim=2)
        hinge = torch.baddbmm(self.margin - (first * second).sum(2, keepdim=True), first, second.mT).relu()
        counted = both[:, :, None] * both[:, None] - torch.diag_embed(both)
        return (hinge * counted).sum((1, 2)) / counted.sum((1, 2)).clamp(min=1)


@stored("deep.dcca")
class CorrelationAlignment(Alignment):
    """`dcca`, Eq. 19: minus the sum of the canonical correlations. `ridge` is added to each covariance's diagonal."""

    def __init__(self, alpha: float = 0.1, ridge: float = 1e-5):
        self.alpha = alpha
        self.ridge = ridge

    def check(self, names: list[str]) -> None:
        super().check(names)
        check_number("ridge", self.ridge, exclusive=True)

    def misalignment(self, first: Tensor, second: Tensor, both: Tensor) -> Tensor:
        codes, both = torch.stack([first, second]).double(), both[:, :, None].double()
        rows = both.sum(1, keepdim=True)
        mean = (codes * both).sum(2, keepdim=True) / rows.clamp(min=1)
        centred = (codes - mean) * both / (rows - 1).clamp(min=1).sqrt()
        covariance = centred.mT @ centred + self.ridge * torch.eye(codes.shape[3], device=codes.device).double()
        # Cholesky whitens as well as the inverse square root, and its gradient is finite at repeated eigenvalues.
        white = torch.linalg.solve_triangular(torch.linalg.cholesky(covariance), centred.mT, upper=False)
        return -torch.linalg.svdvals(white[0] @ white[1].mT).sum(1)
