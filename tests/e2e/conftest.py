import pytest


@pytest.fixture
def tape(tmp_path):
    """Where a test's tape goes. It does not exist yet."""
    return tmp_path / "run.tape"
