import pytest
from hip_device import RUNTIMES, Hip


@pytest.fixture
def tape(tmp_path):
    """Where a test's tape goes. It does not exist yet."""
    return tmp_path / "run.tape"


@pytest.fixture(scope="module", params=RUNTIMES)
def hip(request):
    """Each HIP runtime in turn, over the simulated device."""
    return Hip(request.param)
