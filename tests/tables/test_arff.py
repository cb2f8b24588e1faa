"""ARFF as Weka's manual allows it."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import manyview as mv
from manyview.errors import InputError
from manyview.io.tables.arff import arff_rows

HEADER = """% Pumps
@RELATION 'two pumps' % made up
@attribute\t'flow rate'\tREAL % in l/s
@attribute count integer
@attribute mode{run,\t'rinse, 50%'}\t% a comment with 'a quote
@DATA % follows
"""
ROWS = [[1.5, 0.0, "run"], [None, 2.5, "rinse, 50%"]]


def parsed(text):
    names, nominal, rows = arff_rows(enumerate(text.split("\n"), 1), Path("a.arff"))
    return names, nominal, [row for _, row in rows]


@pytest.mark.parametrize(
    "body",
    [
        "1.5,0,run\n?,2.5,'rinse, 50%'",
        "1.5, 0, run, {2}\n?, 2.5, 'rinse, 50%' {0.5}",
        '1.5,0,run % fine, so far\n% a line\n,2.5,"rinse, 50\\%"%it\'s odd',
        "1.5\t0\trun\n?\t2.5\t'rinse, 50%'\t{3}",
        "1.5 0, run\n?,\t2.5,\t'rinse, 50%'",
        "{0 1.5}, {2} % weighted\n{0\t?,1 2.5,\t2 'rinse, 50%'}",
    ],
)
def test_weights_comments_and_tabs_change_nothing(tmp_path, body):
    assert parsed(HEADER + body) == (["flow rate", "count", "mode"], ["mode"], ROWS)
    (path := tmp_path / "a.arff").write_text(HEADER + body)
    data = mv.read(path, label="mode")
    assert list(data.labels) == ["run", "rinse, 50%"]
    np.testing.assert_array_equal(data.views["table"], [[1.5, 0], [np.nan, 2.5]])


@given(st.lists(st.text("ab ,%{}?'\"\\\t\né", max_size=6), min_size=1, max_size=4))
def test_any_quoted_text_comes_back(texts):
    escapes = str.maketrans({"\\": "\\\\", "'": "\\'", "\n": "\\n"})
    header = "".join(f"@attribute a{i} string\n" for i in range(len(texts))) + "@data\n"
    assert parsed(header + ",".join(f"'{text.translate(escapes)}'" for text in texts))[2] == [texts]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "1,2", "line 7.*2 values for 3"),
        (HEADER + "1,2,rinse now", "4 values for 3"),
        (HEADER + "{3 1}", "no attribute number 3"),
        (HEADER + "{0 1, 2}", "sparse row"),
        (HEADER + "{", "sparse row"),
        ("@attribute bag relational\n", "'bag' has the type 'relational'"),
        ("@data\n1,2", "line 1.*@attribute"),
    ],
)
def test_a_fault_is_named(text, message):
    with pytest.raises(InputError, match=message):
        parsed(text)
