"""The figures in docs/reference/records.md. Usage: python benchmarks/records.py [PART ...]

MANYVIEW_DATA is the folder that holds tables/products.csv, images/cats_vs_dogs and sound/. The part `languages` reads
Debian's fortunes-de, -es and -ru, from FORTUNES or else where they are installed.
"""

import logging
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from scipy.signal import welch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import manyview as mv

DATA = Path(os.environ["MANYVIEW_DATA"])
FORTUNES = Path(os.environ.get("FORTUNES", "/usr/share/games/fortunes"))
TOPICS = {
    "German": "de/{} fussball hauptgericht ms mathematiker computer witze",
    "Russian": "ru/{} book war work polit computer friendship wealth time art education truth",
    "Spanish": "es/{}.fortunes vida ciencia arte poder sentimientos leydemurphy sabiduria",
}
SENTENCE_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
SEEDS = range(5)


def text_peer():
    grams = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True)
    return make_pipeline(grams, LogisticRegression(C=30, max_iter=300))


def peer_on(features):
    """Logistic regression on each cell's features, which are looked up in a dict."""
    looked_up = FunctionTransformer(lambda cells: np.array([features[cell] for cell in cells]))
    return make_pipeline(looked_up, StandardScaler(), LogisticRegression(max_iter=1000))


def swapped(table, column, share, rng):
    """Give some rows the value of another row that has a different one. Returns the table and a mask of them."""
    values, wrong = table[column].to_numpy(), rng.permutation(len(table)) < share * len(table)
    new = [rng.choice(values[values != value]) if bad else value for value, bad in zip(values, wrong, strict=True)]
    return table.assign(**{column: new}), wrong


def doubt(probabilities, classes, values):
    """The peer's score: how improbable each row's own value is."""
    return -(probabilities * (values.to_numpy()[:, None] == classes)).sum(1)


def show(case, runs):
    print(f"| {case} | " + " | ".join(f"{100 * figure:.1f}" for figure in np.mean(runs, axis=0)) + " |", flush=True)


def figures(results, wrong, peer_scores):
    flagged, auroc = results["is_anomaly"] == 1, roc_auc_score(wrong, results["anomaly_score"])
    return auroc, flagged[wrong].mean(), flagged[~wrong].mean(), roc_auc_score(wrong, peer_scores)


def wrong_categories(case, table, cells, column, peer, seeds=SEEDS, **options):
    """Train on 60% of the rows, and swap the category in 15% of the rest."""
    runs = []
    for seed in seeds:
        rows, cut = table.sample(frac=1, random_state=seed), int(0.6 * len(table))
        train, (test, wrong) = rows[:cut], swapped(rows[cut:], column, 0.15, np.random.default_rng(seed))
        peer.fit(train[cells], train[column])
        peer_scores = doubt(peer.predict_proba(test[cells]), peer.classes_, test[column])
        runs.append(figures(mv.fit(train, **options).score(test).columns, wrong, peer_scores))
    show(case, runs)


def products():
    return pd.read_csv(DATA / "tables/products.csv")


def spoken_digits():
    table = pd.read_csv(DATA / "sound/digits.csv", dtype=str)
    table["recording"] = [DATA / "sound" / name for name in table.recording]
    return table, peer_on({path: np.log(welch(soundfile.read(path)[0], nperseg=256)[1]) for path in table.recording})


def titles():
    wrong_categories("Titles", products(), "title", "category", text_peer())


def sentences():
    wrong_categories("With MiniLM", products(), "title", "category", text_peer(), text_model=SENTENCE_ENCODER)


def languages():
    for language, spec in TOPICS.items():
        pattern, *topics = spec.split()
        files = {topic: (FORTUNES / pattern.format(topic)).read_text("utf-8") for topic in topics}
        rows = [(" ".join(text.split()), topic) for topic, whole in files.items() for text in whole.split("\n%\n")]
        table = pd.DataFrame(rows, columns=["text", "topic"]).drop_duplicates("text").sample(1000, random_state=0)
        wrong_categories(f"{language} sayings", table, "text", "topic", text_peer())


def photographs():
    from manyview.extract.images import Backbones

    paths = sorted((DATA / "images/cats_vs_dogs").glob("*/*.jpg"))
    table = pd.DataFrame({"photo": paths, "animal": [path.parent.name for path in paths]})
    features = dict(zip(paths, np.asarray(Backbones("resnet18.a1_in1k").fit_transform(paths)), strict=True))
    wrong_categories("Photographs", table, "photo", "animal", peer_on(features), seeds=[0])


def voices():
    table, peer = spoken_digits()
    wrong_categories("Voices, wrong speaker", table.drop(columns="digit"), "recording", "speaker", peer)
    wrong_categories(
        "Voices, wrong digit", table.drop(columns="speaker"), "recording", "digit", peer, categorical="digit"
    )


def scan():
    """One table, in which 5% of the categories are swapped. The peer predicts each fifth from the rest."""
    runs = []
    for seed in SEEDS:
        table, wrong = swapped(products(), "category", 0.05, np.random.default_rng(seed))
        folds = KFold(5, shuffle=True, random_state=seed)
        guessed = cross_val_predict(text_peer(), table.title, table.category, cv=folds, method="predict_proba")
        results = pd.DataFrame(mv.scan(table).columns).sort_values("id")
        runs.append(figures(results, wrong, doubt(guessed, np.unique(table.category), table.category)))
    show("Titles, by `scan`", runs)


def classification():
    """Prints our accuracy, and the peer's."""
    digits, sound_peer = spoken_digits()
    cases = [(products(), "title", "category", text_peer())]
    for table, cells, label, peer in cases + [
        (digits, "recording", label, sound_peer) for label in ("speaker", "digit")
    ]:
        runs = []
        for seed in SEEDS:
            rows, cut = table[[cells, label]].sample(frac=1, random_state=seed), int(0.6 * len(table))
            train, test = rows[:cut], rows[cut:]
            ours = mv.fit(train, task="classify", label=label).score(test).columns["prediction"]
            runs.append(
                [(ours == test[label]).mean(), peer.fit(train[cells], train[label]).score(test[cells], test[label])]
            )
        show(f"The {label}, from the {cells}", runs)


PARTS = [titles, sentences, languages, photographs, voices, scan, classification]

if __name__ == "__main__":
    logging.disable(logging.WARNING)
    print("| Case | AUROC | Detected | False alarms | Logistic regression's AUROC |\n|---|---|---|---|---|")
    for part in PARTS:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
