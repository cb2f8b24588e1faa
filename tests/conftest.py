import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets; tests that ask for it are skipped without it."""
    if not os.environ.get("MANYVIEW_DATA"):
        pytest.skip("MANYVIEW_DATA is not set")
    return Path(os.environ["MANYVIEW_DATA"])
