"""Graph launches that are timed whole, and the estimates of their kernels."""

import pytest
from harness import counts, gputape, report, run
from skips import takes_the_card
from test_cuda_ranks import torchrun

LAUNCHES = 50
KERNELS = {
    "branches": {"pause_for": 2, "mix": 2, "combine": 1},
    "updates": {"mix": 4, "scramble": 3},
    "turns": {"pause_for": 2, "mix": 2, "combine": 1, "filler": 1500},
    "mixed": {"mix": 2, "scramble": 1, "combine": 1},
    "threads": {"mix": 210},
    "streams": {"mix": 1, "pause_for": 1, "scramble": 1},
}
MODES = {"default": ["trace"], "all": ["trace", "--graph-kernels", "all"], "light": ["trace", "--light"]}


def traced(nvcc, tape, case, mode):
    program = nvcc("graph_times.cu", "-lcuda")

    assert gputape(*MODES[mode], "-q", "-o", tape, "--", program, case).stdout == run(program, case).stdout
    return report(tape)


def second_graph(summary):
    """The program begins with one that is large enough to have CUPTI detached."""
    return next(row for row in summary["graphs"] if row["name"].startswith("CUDA graph 2"))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("case", KERNELS)
def test_results_are_unchanged_and_counts_exact(case, mode, nvcc, tmp_path):
    summary = traced(nvcc, tmp_path / "t", case, mode)
    found = {name: count for name, count in counts(summary["kernels"]).items() if count and "memset" not in name}

    assert found == {name: each * LAUNCHES for name, each in ({"filler": 500} | KERNELS[case]).items()}
    assert summary["complete"]
    assert summary["unrecorded_launches"] == 0
    assert summary["kernels"]["estimated"] == bool(summary["graphs"]) == (mode != "all")


@takes_the_card
@pytest.mark.parametrize("mode", ["default", "light"])
def test_estimate_covers_a_known_time(mode, nvcc, tmp_path):
    summary = traced(nvcc, tmp_path / "t", "branches", mode)
    (pauses,) = [row for row in summary["kernels"]["by_name"] if row["name"] == "pause_for"]
    graph = second_graph(summary)

    assert (graph["launches"], graph["kernels"]) == (LAUNCHES, 5)
    assert 2 <= graph["sampled"] < LAUNCHES / 4
    assert abs(pauses["total_ns"] - LAUNCHES * 302_000) <= pauses["error_ns"]
    assert summary["copies"]["bytes"] == (LAUNCHES + 4) * 16384


@pytest.mark.parametrize("mode", ["default", "light"])
def test_conditional_graph_is_timed_whole_and_its_kernels_are_unknown(mode, nvcc, tmp_path):
    summary = traced(nvcc, tmp_path / "t", "conditional", mode)
    graph = second_graph(summary)

    assert (graph["count"], graph["kernels"]) == (LAUNCHES, None)
    assert counts(summary["kernels"]) == {"filler": 500 * LAUNCHES, "CUDA graph 2 (unknown kernels)": 0}
    # Every other launch is long, and --light times only some.
    assert graph["total_ns"] + graph["error_ns"] > LAUNCHES / 2 * 200_000


def test_cupti_returns_for_other_launches(nvcc, tmp_path):
    summary = traced(nvcc, tmp_path / "t", "turns", "default")
    rows = {row["name"]: row for row in summary["kernels"]["by_name"]}

    assert not rows["pause_for"]["estimated"]
    assert summary["graphs"][0]["count"] > LAUNCHES


@pytest.mark.parametrize("mode", ["default", "light"])
def test_ranks_that_meet_inside_a_graph(mode, workload, tmp_path):
    ranks = [*torchrun(2), workload("graph_ranks")[1]]
    gputape(*MODES[mode], "-o", tmp_path / "t", "--", *ranks, timeout=300)
    summary = report(tmp_path / "t")

    assert max(counts(summary["kernels"]).values()) == 2 * 30 * 200
    assert sum(count for name, count in counts(summary["kernels"]).items() if "AllReduce" in name) == 2 * 31
