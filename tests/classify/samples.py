"""Small labelled data for the metric learners' tests."""

import numpy as np

from manyview import Views


def clusters(n=150, widths=(6, 4, 9), classes=3, seed=0, noise=0.5):
    """Noisy linear images of one clustered latent vector, and each row's cluster."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % classes
    latent = 1.5 * np.eye(classes)[y] + 0.3 * rng.normal(size=(n, classes))
    views = [latent @ rng.normal(size=(classes, d)) + noise * rng.normal(size=(n, d)) for d in widths]
    return Views(views), y


def needle(n=400, seed=0):
    """Two classes that differ in one direction of little variance, which plain distance misses."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 2
    shared = rng.normal(size=(2, n, 6))
    views = [np.c_[part, part[:, 0] + 0.4 * y + 0.05 * rng.normal(size=n)] for part in shared]
    return Views(views), y


def rings(n=400, seed=0):
    """Two classes that no linear map of one component separates."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 2
    angles = rng.uniform(0, 2 * np.pi, (2, n))
    return Views([(1 + y[:, None]) * np.c_[np.cos(a), np.sin(a)] + 0.1 * rng.normal(size=(n, 2)) for a in angles]), y


def accuracy(classifier, X, y):
    """Fit on the first half of the rows and score on the second."""
    half = len(y) // 2
    return classifier.fit(X[:half], y[:half]).score(X[half:], y[half:])


def without(X, hidden):
    """The views, missing where the samples x views mask is True."""
    return Views([np.where(gone[:, None], np.nan, v) for v, gone in zip(X.blocks.values(), hidden.T, strict=True)])
