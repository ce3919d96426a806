"""Recording a program that uses both HIP and OpenCL."""

import pytest
from hip_device import Hip
from scenes import record, replay, scene


# HIP 5.2 shares PoCL's LLVM, which only one of them can start.
@pytest.mark.parametrize(
    ("gpus", "flags", "launches"),
    [("0", [], 2), ("1", [], 2), ("1", ["--from-launch", "1", "--thorough"], 1)],
)
def test_a_probe_does_not_take_the_recording(tmp_path, gpus, flags, launches):
    hip = Hip("6")
    options = hip.options(env={"SIMULATED_HSA_GPUS": gpus})
    recorded = record(tmp_path / "t", scene("among_probes", hip.library), *flags, **options)
    assert recorded.stdout.count("HIP works" if gpus == "1" else "no HIP") == 3
    assert "gputape:" not in recorded.stderr
    result = replay(tmp_path / "t")
    assert (result["verdict"], result["launches"], result["readbacks"]["compared"]) == ("match", launches, launches)


def test_the_first_to_launch_is_recorded_and_a_second_is_named(tmp_path):
    hip = Hip("6")
    recorded = record(tmp_path / "t", scene("after_hip", hip.library), **hip.options())
    assert "two GPU APIs, and only the first, hip, is recorded" in recorded.stderr
    result = hip.replay(tmp_path / "t", status=None)
    assert (result["launches"], result["readbacks"]["compared"], result["readbacks"]["different"]) == (1, 1, 0)
