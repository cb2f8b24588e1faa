import pytest
from live_samples import Plant


@pytest.fixture(scope="session")
def plant(tmp_path_factory):
    """A model with groups and windows, a later log, and that log's results as one file. Tests must not change them."""
    return Plant(tmp_path_factory.mktemp("plant"))
