"""Kept model files give the scores and flags that they gave when they were written.

Version 0.1.0 wrote format1_more/, and its verdicts cover format1/ too. make_fixtures.py writes the current format's.
"""

import pytest
from storage.verdicts import FIXTURES, assert_same, cases, verdicts

KEPT = [(path.parent.name, name) for path in sorted(FIXTURES.glob("*/verdicts.json")) for name in cases(path.parent)]


def tolerance(inputs):
    # Optical flow and nearest dictionary words round differently on other processors.
    return 0.02 if inputs[0].endswith(("images", ".mp4")) else 1e-3


@pytest.mark.parametrize(("folder", "name"), KEPT)
def test_a_kept_model_gives_its_scores_and_flags(folder, name):
    case = cases(folder)[name]
    found = verdicts(FIXTURES / folder / name, [FIXTURES / folder / file for file in case["inputs"]])
    assert_same(found, case["columns"], tolerance(case["inputs"]))
