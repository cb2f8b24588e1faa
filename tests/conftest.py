import os
import re
import signal
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

# Under nohup or in the background, the commands that tests start and stop would inherit these signals as ignored.
for name in ("SIGHUP", "SIGINT", "SIGQUIT"):
    if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets; tests that ask for it are skipped without it."""
    if not os.environ.get("MANYVIEW_DATA"):
        pytest.skip("MANYVIEW_DATA is not set")
    return Path(os.environ["MANYVIEW_DATA"])


_OF_EXTRAS = ["av", "cloudpickle", "cv2", "dask", "distributed", "imagecodecs", "tifffile", "timm", "tokenizers"]
_OF_EXTRAS += ["torch", "torchvision", "transformers"]
# Without the extras, as at the lowest versions, a test that needs one is skipped. With them, none is skipped so.
_ABSENT = [name for name in _OF_EXTRAS if not find_spec(name)]
_NEEDS_ABSENT = re.compile(rf"(?:No module named '|needs )({'|'.join(_ABSENT)})(?:'|: run pip install)")


def _skip_for_an_extra(report, text):
    if report.failed and _ABSENT and (found := _NEEDS_ABSENT.search(text)):
        report.outcome, report.longrepr = "skipped", (report.nodeid, 0, f"needs {found[1]}")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    return _skip_for_an_extra(report, report.longreprtext)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call):
    return _skip_for_an_extra((yield), str(call.excinfo and call.excinfo.value))
