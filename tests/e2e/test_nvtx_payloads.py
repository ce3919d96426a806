"""NVTX's payload extension, through NVIDIA's own header."""

import json

import pytest
from harness import cuda_program, gputape
from scenes import events, trace


@pytest.mark.parametrize("version", ["0x0103", "0x0104"])
def test_payloads_open_close_and_name_ranges(tape, version):
    result = trace(tape, [cuda_program(f"markers_payload_{version}")])
    assert result.stdout == "1 1 1 0" and "unfinished" not in gputape("info", "--events", tape).stdout
    rows = events(tape, "marker")
    assert [row["name"] for row in rows] == ["as in NCCL", "pointed to", "four", "é😀", *["registered"] * 3]
    assert {row["category"] for row in rows} == {"library"} and rows[0]["end_ns"] <= rows[2]["start_ns"]
    assert "warning" not in result.stderr


def test_deferred_events_are_said_to_be_missing(tape):
    trace(tape, [cuda_program("markers_payload_0x0104"), "deferred"])
    result = gputape("info", "--json", tape)
    assert "NVTX events" in result.stderr and not json.loads(result.stdout)["complete"]
