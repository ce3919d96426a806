"""Whole programs with one mistake each: the line that has it is named, and their fixed twins are cleared."""

from pathlib import Path

import pytest
from pythons import line_of
from test_cuda_replay import record, replay

VERDICTS = {
    "mishaps": {
        "overrun": "cache fence",
        "nan": "triplets empty_text half_norm",
        "unwritten": "accumulator meta",
        "fault": "labels positions",
        "nondeterministic": "prefetch",
    },
    "cupy_mishaps": {
        "overrun": "particles",
        "nan": "clusters",
        "unwritten": "border",
        "fault": "neighbours",
        "nondeterministic": "histogram",
    },
}
CASES = [
    (program, name, verdict)
    for program, rows in VERDICTS.items()
    for verdict, names in rows.items()
    for name in names.split()
]
SOUND = [
    "mishaps fixed cache fence triplets empty_text half_norm meta labels positions prefetch accumulator",
    "cupy_mishaps fixed particles clusters border neighbours histogram science",
    "cupy_mishaps libraries",
    "sound_programs serving missing replay_buffer pitched experts",
    "sound_programs diffusion",
    "sound_programs graph_attention",
]


def assert_marked(named, program, mark):
    assert named["line"].startswith(f"{line_of(Path(__file__).with_name('workloads') / f'{program}.py', mark)} "), named


@pytest.mark.parametrize(("program", "name", "verdict"), CASES)
def test_the_line_with_the_mistake_is_named(tmp_path, workload, program, name, verdict):
    record(tmp_path / "t", *workload(program, name), status=None)
    result = replay(tmp_path / "t", "--diagnose", status=None)[0]
    assert result["verdict"] == verdict, result
    assert_marked(result["culprit"], program, f"# culprit: {name}")
    assert result["culprit"].get("forward") == ("aten::sqrt" if name == "triplets" else None)
    if verdict == "fault":
        assert_marked(result["related"][-1], program, f"# origin: {name}")


@pytest.mark.parametrize("name", ["epsilon", "order"])
def test_two_runs_part_at_the_line(tmp_path, workload, name):
    record(tmp_path / "a", *workload("mishaps", "fixed", name))
    record(tmp_path / "b", *workload("mishaps", name))
    result = replay(tmp_path / "a", "--against", tmp_path / "b", status=2)[0]
    assert result["against"]["cause"] == "inputs"
    assert_marked(result["culprit"], "mishaps", f"# culprit: {name}")
    if name == "order":
        assert_marked(result["related"][-1], "mishaps", "# origin: order")


@pytest.mark.parametrize("command", SOUND)
def test_no_false_alarm(tmp_path, workload, command):
    record(tmp_path / "t", *workload(*command.split()))
    result = replay(tmp_path / "t", "--diagnose")[0]
    assert result["verdict"] in ("match", "clear") and result["culprit"] is None
