"""The stand-ins for AMD's profilers write their usual files for a CUDA program."""

import json

import pytest
from amd_tools import PAGES, counter_rows, page, stand_in, table
from harness import BUILD, counts, gputape, report

KERNELS = 20


@pytest.fixture
def app(nvcc):
    return [nvcc("launches.cu", "-lcuda"), "streams"]


def test_rocprofv3(app, tmp_path):
    stand_in("rocprofv3", "--sys-trace", "--stats", "-T", "-d", tmp_path, "-o", "run", "--", *app)
    kernels = table(tmp_path / "run_kernel_trace.csv")
    calls = {row["Correlation_Id"]: row for row in table(tmp_path / "run_hip_api_trace.csv")}
    assert {row["Name"]: row["Calls"] for row in table(tmp_path / "run_kernel_stats.csv")} == {"linger": 10, "mix": 10}
    for row in kernels:
        call = calls[row["Correlation_Id"]]
        assert (call["Domain"], call["Function"][:8]) == ("CUDA_API", "cuLaunch")
        assert call["Start_Timestamp"] <= row["Start_Timestamp"] < row["End_Timestamp"]
        assert row["VGPR_Count"] > 0
        assert row["Grid_Size_X"] % row["Workgroup_Size_X"] == 0
    assert [row["Function"] for row in table(tmp_path / "run_marker_api_trace.csv")] == ["rounds"]
    directions = {row["Direction"] for row in table(tmp_path / "run_memory_copy_trace.csv")}
    assert directions == {"MEMORY_COPY_HOST_TO_DEVICE", "MEMORY_COPY_DEVICE_TO_HOST"}
    assert "NVIDIA" in table(tmp_path / "run_agent_info.csv")[1]["Product_Name"]
    assert report(tmp_path)["kernels"]["count"] == KERNELS


def test_rocprof(app, tmp_path):
    stand_in("rocprof", "--hip-trace", "--roctx-trace", "--stats", *app, cwd=tmp_path)
    assert json.loads((tmp_path / "results.json").read_text())["traceEvents"]
    summary = report(tmp_path / "results.json")
    assert (summary["kernels"]["count"], counts(summary["markers"])) == (KERNELS, {"rounds": 1})
    assert sum(row["Calls"] for row in table(tmp_path / "results.stats.csv")) == KERNELS


def test_rocm_profiler(app, tmp_path):
    atp = tmp_path / "app.atp"
    stand_in("rocm-profiler", "-o", atp, "-A", "-T", *app)
    assert report(atp)["kernels"]["count"] == KERNELS
    assert all(page(atp, name) for name in PAGES)
    assert page(atp, "HSATop10KernelSummary")[0]["Kernel Name"] == "linger"
    assert any(row["Kernel Name"].startswith("mix") for row in page(atp, "HSAKernelSummary"))


def test_doctor():
    result = gputape("doctor", "--api", "cuda")
    print(result.stdout)
    assert "CUDA device 0: NVIDIA" in result.stdout
    for check in ("trace", "graph", "record", "replay", "snapshot", "search"):
        assert f"  {check:18} ok" in result.stdout


def test_rocprofv3_counters(app, counters, tmp_path):
    chosen = ["--kernel-include-regex", "mix", "--kernel-iteration-range", "[2-3]"]
    stand_in("rocprofv3", "--pmc", "SQ_WAVES", "instructions", *chosen, "-d", tmp_path, "-o", "run", "--", *app)
    rows = table(tmp_path / "run_counter_collection.csv")
    assert [(row["Dispatch_Id"], row["Counter_Name"]) for row in rows] == [
        (dispatch, name) for dispatch in (4, 6) for name in ("SQ_WAVES", "instructions")
    ]
    assert rows[0]["Counter_Value"] == rows[0]["Grid_Size"] / 32 < rows[1]["Counter_Value"]


def test_rocm_profiler_joins_counter_files(app, counters, tmp_path):
    (tmp_path / "one").write_text("Wavefronts\n")
    (tmp_path / "two").write_text("FetchSize\ninstructions\n")
    stand_in("rocm-profiler", "-C", "-c", "one", "-c", "two", "-x", "4", "-o", "out.csv", *app, cwd=tmp_path)
    rows = counter_rows(tmp_path / "out.csv")
    assert [row["Method"][:3] for row in rows] == ["lin", "mix"] * 2
    assert float(rows[0]["Wavefronts"]) == 1
    assert all(float(row["FetchSize"]) >= 0 and float(row["instructions"]) > 0 for row in rows)


def test_every_kernel_of_graph_launches_is_listed(tmp_path):
    app = [BUILD / "bin/gputape", "doctor", "--probe", "--api", "cuda", "--device", "0", "--program", "graph"]
    result = stand_in("rocprofv3", "--kernel-trace", "-o", "run", "--", *app, cwd=tmp_path, env={"GPUTAPE_LIGHT": 1})
    assert "estimates" not in result.stderr
    assert [row["Kernel_Name"] for row in table(tmp_path / "run_kernel_trace.csv")] == ["gputape_doctor"] * 6
    assert report(tmp_path / "run_results.db")["kernels"]["count"] == 6


def test_occupancy(app, tmp_path):
    stand_in("rocm-profiler", "-O", "-o", "a", *app, cwd=tmp_path)
    rows = [line.split(",") for line in (tmp_path / "a.occupancy").read_text().splitlines() if line[0].isdigit()]
    assert len(rows) == KERNELS
    # A lone warp in each block: 32 blocks of the 64 warps that an H100 holds.
    assert {row[23] for row in rows if row[1].startswith("linger")} == {"50"}
