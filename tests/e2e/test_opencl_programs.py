"""Programs that others wrote: traced against PoCL's own log of its commands, and replayed."""

import re
import sys
from collections import Counter

import pytest
from harness import counts, report
from scenes import record, replay, trace

# The kernels and all of the OpenCL calls are PyOpenCL's.
PYOPENCL = """
import numpy, pyopencl, pyopencl.array, pyopencl.tools
queue = pyopencl.CommandQueue(pyopencl.create_some_context(False))
values = numpy.arange(5000, dtype="f")
print(pyopencl.array.sum(pyopencl.array.to_device(queue, values)).get())
svm = pyopencl.tools.SVMAllocator(queue.context, alignment=0, queue=queue)
print((pyopencl.array.to_device(queue, values, allocator=svm) * 2).get()[-1])
"""
PROGRAMS = {
    "CLBlast": (["clblast_test_xswap", "-q"], "100.0%"),
    "clFFT": (["clFFT-client", "-x", "64", "-y", "16"], "PASS"),
    "PyOpenCL": ([sys.executable, "-c", PYOPENCL], "9998.0"),
}


def with_log(tmp_path):
    return {"env": {"POCL_TRACING": "text", "POCL_TRACING_OPT": tmp_path / "pocl.log"}, "cwd": tmp_path}


def assert_kernels_are_pocls(tmp_path):
    log = (tmp_path / "pocl.log").read_text()
    logged = Counter(re.findall(r"\| ndrange_kernel \| complete \|.*name=(\w+)", log))
    summary = report(tmp_path / "run.tape")
    assert logged and counts(summary["kernels"]) == logged
    assert (summary["complete"], summary["lost"], summary["latency"][0]["early"]) == (True, 0, 0)


def test_clpeak(tmp_path):
    result = trace(tmp_path / "run.tape", ["clpeak", "--kernel-latency"], **with_log(tmp_path))
    assert "Kernel launch latency" in result.stdout
    assert_kernels_are_pocls(tmp_path)


@pytest.mark.parametrize("name", PROGRAMS)
def test_program_replays_identically(tmp_path, name):
    command, success = PROGRAMS[name]
    result = record(tmp_path / "run.tape", command, **with_log(tmp_path))
    assert success in result.stdout and "gputape:" not in result.stderr
    assert_kernels_are_pocls(tmp_path)
    replayed = replay(tmp_path / "run.tape")
    assert (replayed["verdict"], replayed["complete"], replayed["readbacks"]["skipped"]) == ("match", True, 0)
    assert replayed["launches"] == report(tmp_path / "run.tape")["kernels"]["count"]
