import os
import signal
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
