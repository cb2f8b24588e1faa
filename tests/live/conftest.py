import pytest
from live_samples import Plant


@pytest.fixture(scope="session")
def plant(tmp_path_factory):
    """A model with groups and windows, a later log, and that log's results as one file. Tests must not change them."""
    return Plant(tmp_path_factory.mktemp("plant"))


@pytest.fixture
def no_waiting(monkeypatch):
    """A file counts as finished as soon as it is written."""
    monkeypatch.setattr("manyview.io.live.growing_file.SETTLE_SECONDS", 0)
