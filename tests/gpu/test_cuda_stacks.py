"""Who launched it, and NCCL's calls, in PyTorch."""

import json
from pathlib import Path

from harness import counts, gputape, report

WORKLOADS = Path(__file__).resolve().parent / "workloads"


def line_of(text):
    lines = (WORKLOADS / "train_gpt.py").read_text().splitlines()
    (number,) = [number for number, line in enumerate(lines, 1) if text in line]
    return f"{WORKLOADS}/train_gpt.py:{number} in step"


def test_forward_kernels_lead_back_to_their_line(tmp_path, workload):
    tape = tmp_path / "run.tape"
    result = gputape("trace", "--stacks", "-o", tape, "--", *workload("train_gpt", 10), timeout=300)
    summary = report(tape)
    print(result.stdout, gputape("report", "--sections", "lines", tape).stdout)
    lines = {row["name"]: row for row in summary["lines"]}
    (forward,) = [row for row in summary["markers"]["by_name"] if row["name"] == "forward"]
    own = lines[line_of("model(tokens)")]
    # The range's time also holds its copies and memsets.
    assert own["count"] >= 15 * 40
    assert 0.8 * forward["gpu_ns"] <= own["total_ns"] <= forward["gpu_ns"]
    assert line_of("optimizer.step()") in lines
    # Gradients are computed on a thread that runs no Python.
    assert any(name.startswith("(only libraries") for name in lines)
    assert sum(row["count"] for row in lines.values()) == summary["kernels"]["count"]
    assert "(the trace lacks the stack)" not in lines


def test_nccl_calls_have_their_size_and_communicator(tmp_path, workload):
    tape, exported = tmp_path / "run.tape", tmp_path / "run.json"
    loopback = {"NCCL_SOCKET_IFNAME": "lo", "GLOO_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}
    result = gputape("trace", "-o", tape, "--", *workload("all_reduce"), env=loopback, timeout=300)
    assert "sum 1000" in result.stdout
    summary = report(tape)
    print({name: count for name, count in counts(summary["calls"]).items() if "nccl" in name})
    rows = {row["name"]: row for row in summary["nccl"]}
    assert [rows["ncclAllReduce"][key] for key in ("count", "bytes", "ranks")] == [3, 12000, 1]
    assert rows["ncclAllGather"]["bytes"] == 2000
    assert len({row["communicator"] for row in rows.values()} - {"unknown"}) == 2
    gputape("export", "--force", tape, "-o", exported)
    events = json.loads(exported.read_text())["traceEvents"]
    arguments = next(event["args"] for event in events if event.get("name") == "ncclAllReduce")
    assert (arguments["datatype"], arguments["op"], arguments["count"]) == ("ncclFloat32", "ncclSum", 1000)
