"""Titles with their categories, against scikit-learn told which column to predict."""

import numpy as np
import pandas as pd
from harness import Result, peak_gigabytes, seconds
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import manyview as mv

TITLES, WORDS_IN_TITLE, VOCABULARY, CATEGORIES = 100_000, 18, 30_000, 20


def listings(seed, count=TITLES, length=WORDS_IN_TITLE):
    """Titles of about 130 characters. Words follow Zipf's law, and a third of them depend on the category."""
    rng = np.random.default_rng(0)
    syllables = [consonant + vowel for consonant in "bcdfghklmnprstvw" for vowel in "aeiou"]
    words = np.array(["".join(rng.choice(syllables, rng.integers(2, 5))) for _ in range(VOCABULARY)], object)
    rng, shape, weights = np.random.default_rng(seed), (count, length), 1 / np.arange(1, VOCABULARY + 1)
    category = rng.integers(CATEGORIES, size=count)
    shifts = (rng.random(shape) < 1 / 3) * (1 + category[:, None]) * (VOCABULARY // (CATEGORIES + 1))
    chosen = (rng.choice(VOCABULARY, shape, p=weights / weights.sum()) + shifts) % VOCABULARY
    return pd.DataFrame({"title": list(map(" ".join, words[chosen])), "category": [f"kind {c}" for c in category]})


def case_titles(folder):
    train, new, model = folder / "train.csv", folder / "new.csv", folder / "m.mv"
    listings(1).to_csv(train, index=False)
    listings(2).to_csv(new, index=False)

    def with_scikit_learn():
        peer = make_pipeline(TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4)), LogisticRegression())
        known = pd.read_csv(train)
        peer.fit(known.title, known.category).predict_proba(pd.read_csv(new).title)

    ours, peer = seconds(lambda: mv.fit(train).score(new).columns), seconds(with_scikit_learn)
    yield Result("Fit on 100,000 titles, score 100,000", "character TF-IDF, logistic regression", ours, peer, 2)
    peak = max(peak_gigabytes("fit", train, "-o", model), peak_gigabytes("score", model, new, "-o", folder / "s.csv"))
    yield Result("Peak memory of those commands", "the limit", peak, 1, 1, "GB")
