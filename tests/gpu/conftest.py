"""The tests in this folder need an NVIDIA GPU, and skip visibly without one."""

import fcntl
import hashlib
import importlib.util
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from harness import gputape, run
from skips import Skip

HERE = Path(__file__).resolve().parent
PACKAGES = {
    "cupy_mishaps": "cupy",
    "cupy_stencil": "cupy",
    "jax_mlp": "jax",
    "jax_loops": "jax",
    "generate": "transformers",
    "resnet": "torchvision",
}


@pytest.fixture(autouse=True, scope="session")
def gpu():
    found = shutil.which("nvidia-smi") and "GPU" in run("nvidia-smi", "-L", status=None).stdout
    Skip.GPU.when(not found, "it has none of NVIDIA's")


@pytest.fixture(scope="session")
def nvcc():
    """nvcc(FILE, *FLAGS) compiles a file, of tests/gpu/programs unless its path is absolute, once."""
    Skip.NO_CUDA.when(not shutil.which("nvcc"), "nvcc is not on the PATH")
    cache = Path(tempfile.gettempdir()) / f"gputape-nvcc-{os.getuid()}"
    cache.mkdir(mode=0o700, exist_ok=True)

    def compile_once(file, *flags):
        source = HERE / "programs" / file
        inputs = [source, *sorted(source.parent.glob("*.h"))]
        key = hashlib.sha256(repr([flags, *(path.read_bytes() for path in inputs)]).encode()).hexdigest()[:12]
        built = cache / f"{source.stem}-{key}"
        with open(f"{built}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not built.exists():
                run("nvcc", "-O2", "-arch=native", source, "-o", f"{built}.new", *flags, timeout=300)
                os.rename(f"{built}.new", built)
        return built

    return compile_once


@pytest.fixture
def counters():
    """Only one process can read a GPU's counters."""
    with open(Path(tempfile.gettempdir()) / f"gputape-counters-{os.getuid()}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@pytest.fixture
def nvidia_opencl(monkeypatch, tmp_path):
    """Makes it the only platform. Containers often have the driver's library and no file that registers it."""
    (tmp_path / "nvidia.icd").write_text("libnvidia-opencl.so.1\n")
    monkeypatch.setenv("OCL_ICD_VENDORS", f"{tmp_path}/")
    monkeypatch.delenv("OCL_ICD_FILENAMES", raising=False)
    monkeypatch.setenv("SCENES_PLATFORM", "NVIDIA")
    if "NVIDIA" not in gputape("doctor", "--api", "opencl", status=None).stdout:
        pytest.skip("NVIDIA's OpenCL is not installed")


@pytest.fixture
def workload():
    """workload(NAME, *ARGUMENTS) is the command that runs a program of tests/gpu/workloads."""

    def command(name, *arguments):
        package = PACKAGES.get(name, "torch")
        if not importlib.util.find_spec(package):
            pytest.skip(f"{package} is not installed")
        return [sys.executable, HERE / "workloads" / f"{name}.py", *arguments]

    return command
