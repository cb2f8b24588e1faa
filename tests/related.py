"""Made-up samples whose views are related, as real ones are."""

import numpy as np


def related(n, widths=(6, 5, 4), seed=0, shift=0.0):
    """Noisy images of one latent vector from three clusters, and each row's cluster. Only the rows follow `seed`."""
    world, rng = np.random.default_rng(99), np.random.default_rng(seed)
    labels = rng.permutation(np.arange(n) % 3)
    latent = 2 * world.normal(size=(3, 3))[labels] + rng.normal(size=(n, 3)) + shift
    return [latent @ world.normal(size=(3, d)) + 0.3 * rng.normal(size=(n, d)) for d in widths], labels


def words(n, width=400, topic=0, seed=0):
    """Word counts of short texts, drawn from one of the vocabulary's four topics and from common words."""
    rng = np.random.default_rng(seed)
    rates = np.full(width, 4 / width)
    rates[topic * width // 4 :][: width // 4] += 1 / np.arange(1, width // 4 + 1) * 2
    return rng.poisson(rates, (n, width)).astype(float)
