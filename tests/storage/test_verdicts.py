"""Kept model files give the scores and flags that they gave when they were written.

Version 0.1.0 wrote format1_more/, and its verdicts cover format1/ too. make_fixtures.py writes the current format's.
"""

import numpy as np
import pytest
from storage.verdicts import FIXTURES, assert_same, cases, verdicts

# These are fitted again on loading, since the code that scored with them is gone.
MIGRATED = [("format2", "sensor_log.mv"), ("format2", "timeless_windows.mv")]
KEPT = [(path.parent.name, name) for path in sorted(FIXTURES.glob("*/verdicts.json")) for name in cases(path.parent)]


def tolerance(inputs):
    # Optical flow and nearest dictionary words round differently on other processors.
    return 0.02 if inputs[0].endswith(("images", ".mp4")) else 1e-3


@pytest.mark.parametrize(("folder", "name"), [case for case in KEPT if case not in MIGRATED])
def test_a_kept_model_gives_its_scores_and_flags(folder, name):
    case = cases(folder)[name]
    found = verdicts(FIXTURES / folder / name, [FIXTURES / folder / file for file in case["inputs"]])
    assert_same(found, case["columns"], tolerance(case["inputs"]))


@pytest.mark.parametrize(("folder", "name"), MIGRATED)
def test_a_migrated_model_keeps_its_strongest_alarms_and_raises_no_new_ones(folder, name):
    case = cases(folder)[name]
    found = verdicts(FIXTURES / folder / name, [FIXTURES / folder / file for file in case["inputs"]])
    before, after = (np.array(columns["is_anomaly"], bool) for columns in (case["columns"], found))
    scores = np.array(case["columns"]["anomaly_score"])
    assert after[scores >= np.median(scores[before])].all()
    assert not after[~before].any()
