"""What a tape holds of the CUDA work of a process that dies."""

import signal

import pytest
from harness import counts, gputape, report

# A kernel that is still running, a memset, and the three kernels of a graph.
QUEUED = 5


def die(nvcc, tape, wait, ending, *flags, how="trace"):
    gputape(how, "-q", "-o", tape, *flags, "--", nvcc("endings.cu", "-lcuda"), wait, ending, status=None)
    return report(tape)


@pytest.mark.parametrize(
    ("wait", "ending"),
    [
        ("device", signal.SIGABRT),
        ("stream", signal.SIGSEGV),
        ("copy", signal.SIGKILL),
        ("event", signal.SIGKILL),
        ("stream_query", signal.SIGKILL),
        ("event_query", signal.SIGKILL),
    ],
)
def test_awaited_work_is_kept_and_the_rest_is_lost(nvcc, tmp_path, wait, ending):
    summary = die(nvcc, tmp_path / "t", wait, int(ending))
    assert counts(summary["kernels"]) == {"mix": 100}
    assert (summary["copies"]["count"], summary["lost"], summary["complete"]) == (wait == "copy", QUEUED, False)


def test_exit_without_handlers_leaves_the_rest_unfinished(nvcc, tmp_path):
    summary = die(nvcc, tmp_path / "t", "stream", "_exit")
    assert counts(summary["kernels"])["mix"] == 100
    assert (summary["unfinished"]["count"], summary["lost"]) == (QUEUED, 0)


@pytest.mark.parametrize(
    ("how", "flags", "kernels", "lost"),
    [
        ("trace", ["--calls-only"], 0, 0),
        ("trace", ["--start-disabled"], 0, 0),
        ("trace", ["--exclude-calls", "cuLaunch*"], 100, QUEUED),
        ("record", [], 100, QUEUED),
    ],
)
def test_only_work_that_was_to_be_timed_is_lost(nvcc, tmp_path, how, flags, kernels, lost):
    summary = die(nvcc, tmp_path / "t", "stream", int(signal.SIGKILL), *flags, how=how)
    assert (summary["kernels"]["count"], summary["lost"]) == (kernels, lost)
