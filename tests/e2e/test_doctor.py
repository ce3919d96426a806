"""`gputape doctor` on PoCL, on the simulated device, and with nothing."""

import re

import pytest
from harness import gputape
from hip_device import RUNTIMES, Hip

STEPS = ["runs untraced", "trace", "record", "replay"]
LEAKY = {"ASAN_OPTIONS": "detect_leaks=0"}  # PoCL leaks when it compiles a kernel.


def verdicts(result):
    return dict(re.findall(r"^  (\S.*?)  +(ok|missing|FAILED)", result.stdout, re.M))


def test_an_opencl_device_passes_and_nothing_is_left(tmp_path):
    result = gputape("doctor", "--api", "opencl", "--device", "0", env={"TMPDIR": tmp_path, **LEAKY})
    assert [verdicts(result)[step] for step in ["runtime", *STEPS]] == ["ok"] * 5
    assert result.stdout.endswith("1 of 1 devices traced, recorded and replayed the test program.\n")
    assert not list(tmp_path.glob("gputape-*"))


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_the_simulated_device_passes_with_a_kernel_from_hiprtc(runtime):
    result = gputape("doctor", "--api", "hip", **Hip(runtime).options())
    assert "HIP device 0: Simulated device (gfx90a" in result.stdout
    assert [verdicts(result)[step] for step in STEPS] == ["ok"] * 4


def test_a_missing_driver_is_named(tmp_path):
    result = gputape("doctor", "--api", "opencl", env={"OCL_ICD_VENDORS": tmp_path}, status=1)
    assert "missing: the OpenCL loader finds no device" in result.stdout
    assert "No device was found" in result.stdout


def test_a_tracer_that_sees_no_kernel_fails():
    result = gputape("doctor", "--api", "opencl", "--device", "0", env={"GPUTAPE_CALLS_ONLY": 1, **LEAKY}, status=1)
    assert (verdicts(result)["runs untraced"], verdicts(result)["trace"]) == ("ok", "FAILED")
    assert "0 of 1 devices" in result.stdout
