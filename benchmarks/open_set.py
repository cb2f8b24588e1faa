"""The "none of these" figures of docs/reference/classification.md. MANYVIEW_DATA is a folder that has features/*.mat.

Each of a data set's first ten classes is left out of training in turn. The other classes' rows are split 80/20;
a Classifier and a Detector are fitted on the same 80%, and rank the left-out class against the 20%.
"""

import numpy as np
from classification import SETS, load, print_row, split
from sklearn.metrics import roc_auc_score

import manyview as mv


def figures(views, labels, left_out, seed):
    """Both AUROCs, and the share of the known classes' rows whose p-value is at most 0.05."""
    known = np.flatnonzero(labels != left_out)
    train, test = (known[rows] for rows in split(len(known), seed))
    test = np.r_[test, np.flatnonzero(labels == left_out)]
    unknown = labels[test] == left_out
    p_values = mv.Classifier(random_state=0).fit(views[train], labels[train]).p_values(views[test])
    scores = mv.Detector(random_state=0).fit(views[train]).anomaly_score(views[test])
    return roc_auc_score(unknown, -p_values), roc_auc_score(unknown, scores), np.mean(p_values[~unknown] <= 0.05)


def mean_figures(views, labels):
    return 100 * np.mean([figures(views, labels, c, seed) for seed, c in enumerate(np.unique(labels)[:10])], axis=0)


if __name__ == "__main__":
    print("| | " + " | ".join(SETS) + " | mean |")
    names = ["Classifier, AUROC", "Detector, AUROC", "Known rows with p <= 0.05, %"]
    for name, row in zip(names, np.transpose([mean_figures(*load(name)) for name in SETS]), strict=True):
        print_row(name, row)
