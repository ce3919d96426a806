"""One timeline holds a program's host functions, its CUDA calls inside them, and its kernels."""

import pytest
from functions import MODES, spans, traced
from harness import counts, report

# The clocks of the GPU and the host agree only so far, in microseconds.
CLOCK_SLACK = 50


@pytest.mark.parametrize("pattern", ["^solver::", "."], ids=["own", "with the CUDA runtime"])
@pytest.mark.parametrize("mode", MODES)
def test_functions_calls_and_kernels_share_a_timeline(mode, pattern, nvcc, tmp_path):
    result, tape = traced(mode, tmp_path, nvcc("host_functions.cu"), options=("--functions", pattern))
    assert result.stdout == "3\n"
    facts = report(tape)
    assert (facts["complete"], facts["lost"], facts["processes"]) == (True, 0, 1)
    assert counts(facts["functions"])["solver::step(float*, int)"] == 10
    assert counts(facts["kernels"]) == {"scale(float*, int)": 10}

    steps, launches, kernels = spans(tape, r"^solver::step", r"^cuLaunchKernel", r"^scale\(")
    kernels = [kernel for kernel in kernels if kernel.category == "kernel"]
    for step, launch, kernel in zip(steps, launches, kernels, strict=True):
        assert step.start <= launch.start and launch.end <= step.end
        assert step.start - CLOCK_SLACK <= kernel.start and kernel.end <= step.end + CLOCK_SLACK
