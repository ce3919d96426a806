"""The switch, the filters, the call log and tools, on CUDA."""

import json
import re

import pytest
from harness import BUILD, counts, gputape, report, run


@pytest.fixture
def traced(nvcc, tmp_path):
    """traced(CASE, *OPTIONS) runs a case of control.cu into run.tape."""

    def trace(case, *options, verb="trace"):
        words = [verb, "-q", "-f", "-o", tmp_path / "run.tape", *options, "--", nvcc("control.cu"), case]
        return gputape(*words, cwd=tmp_path)

    return trace


@pytest.mark.parametrize(
    ("case", "kernels"), [("windows", {"combine": 4}), ("graph", {"mix": 3}), ("outlasting", {"spin": 1})]
)
def test_cuda_profiler_start_and_stop_keep_the_work_launched_between_them(traced, nvcc, tmp_path, case, kernels):
    assert traced(case, "--start-disabled").stdout == run(nvcc("control.cu"), case).stdout
    totals = report(tmp_path / "run.tape")
    assert counts(totals["kernels"]) == kernels and totals["kernels"]["total_ns"] > 0
    assert (totals["copies"]["count"], totals["selective"], totals["complete"]) == (0, True, True)


def test_points_keep_the_launches_that_print_numbers(traced, tmp_path):
    log = traced("windows", "--print", "--ignore-program-control", "--include-calls", "cuLaunchKernel*").stderr
    launches = re.findall(r'^(\d+\.\d+) -> cuLaunchKernel.* kernel "(\w+)" grid 16x1x1 block 256x1x1$', log, re.M)
    assert [name for _, name in launches] == ["mix"] * 3 + (["combine"] * 2 + ["mix"] * 3) * 2
    assert len(re.findall(r"<- cuLaunchKernel\w* = CUDA_SUCCESS", log)) == 13
    traced("windows", "--ignore-program-control", "--start-at", launches[4][0], "--stop-at", launches[7][0])
    assert counts(report(tmp_path / "run.tape")["kernels"]) == {"combine": 1, "mix": 2}


def test_a_recording_replays_whatever_is_left_out(traced, tmp_path):
    traced("windows", "--start-disabled", "--exclude-calls", "cuMem*", verb="record")
    replayed = json.loads(gputape("replay", "--json", tmp_path / "run.tape").stdout)
    assert (replayed["launches"], replayed["readbacks"]["compared"], replayed["readbacks"]["different"]) == (13, 1, 0)


def test_a_tool_gets_the_kernels(traced, tmp_path):
    tool = BUILD / "examples/tools/libgpu_log.so"
    traced("windows", "--start-disabled", "--tool", tool)
    (log,) = tmp_path.glob("gpu_log.*.tsv")
    rows = [line.split("\t") for line in log.read_text().splitlines()[1:]]
    assert [row[2] for row in rows] == ["combine"] * 4 and len({row[1] for row in rows}) == 4
