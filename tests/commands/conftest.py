import pytest
from command_line import fit_pump, pump, write_csv


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """A detector fitted on `train.csv`, which lies beside it. Tests must not change either."""
    return fit_pump(tmp_path_factory.mktemp("pump"))


@pytest.fixture
def new(tmp_path):
    return write_csv(tmp_path / "new.csv", pump(200, seed=1, faulty=range(100, 110)))
