"""Traces that other tools wrote, against their known totals and against Perfetto's own reader."""

import csv
import gzip
import json
import sys
from collections import Counter
from decimal import Decimal

import pytest
from harness import ROOT, SHARED, report, run, shared
from imported import Imported

TABLE = SHARED / "traces/EXPECTED.tsv"
ABSENT = {"file": TABLE.name, "kernels": ""}  # One case, which skips.
ROWS = list(csv.DictReader(TABLE.read_text().splitlines(), delimiter="\t")) if TABLE.exists() else [ABSENT]


@pytest.mark.parametrize("row", [pytest.param(row, id=row["file"]) for row in ROWS if row["kernels"] != "-"])
def test_totals_match_to_the_nanosecond(row):
    result = report(shared(f"traces/{row['file']}"))
    kernels, top = result["kernels"], result["kernels"]["by_name"][0]
    found = [kernels["count"], kernels["total_ns"], result["copies"]["count"], top["count"], top["total_ns"]]
    assert found == [int(row[key]) for key in ("kernels", "kernel_ns", "copies", "top_kernel_calls", "top_kernel_ns")]
    assert top["name"].startswith(row["note"].split("name begins ")[1].strip())
    assert (result["complete"], result["lost"]) == (True, 0)
    assert result["processes"] == (2 if row["file"] == "nsys-2gpu.sqlite" else 1)


@pytest.mark.parametrize("name", ["kineto-mi300-bert.json.gz", "kineto-h100-bert.json.gz", "tensorflow2-host.json.gz"])
def test_every_slice_and_argument_survives(name):
    path = shared(f"traces/{name}")
    text = gzip.decompress(path.read_bytes())
    exact = json.loads(text, parse_float=Decimal)["traceEvents"]
    slices = [
        (event, loose)
        for event, loose in zip(exact, json.loads(text)["traceEvents"], strict=True)
        if event.get("ph") == "X"
    ]
    found = [event for event in Imported(path).events if event["kind"] != "flow" and "instant" not in event["flags"]]

    def own(args, on_device):
        lifted = {"correlation"} | ({"device", "stream", "bytes", "grid", "block"} if on_device else set())
        return json.dumps({key: value for key, value in args.items() if key not in lifted}, sort_keys=True)

    assert Counter(
        (event["name"], event["start_ns"], event["duration_ns"], own(event["args"], False)) for event in found
    ) == Counter(
        (
            event["name"],
            round(event["ts"] * 1000),
            round(event.get("dur", 0) * 1000),
            own(loose.get("args", {}), event.get("cat", "").startswith(("kernel", "gpu_"))),
        )
        for event, loose in slices
    )


def test_chrome_slices_that_never_end():
    trace = Imported(shared("traces/chrome-unclosed-slices.json.gz"))
    assert len(trace.events) == 1684
    assert sum("unfinished" in event["flags"] for event in trace.events) == 4
    assert report(shared("traces/chrome-unterminated-array.json"))["functions"]["count"] == 4


def test_perfetto_track_events():
    # What Perfetto's trace processor finds: select count(*) from slice where dur >= 0.
    result = report(shared("traces/perfetto-chrome-track-events.pftrace.gz"))
    assert result["functions"]["count"] + result["markers"]["count"] == 147666
    assert result["processes"] == 15


def test_perfetto_scheduler():
    # What Perfetto's trace processor finds in its table `sched`, without the idle task.
    ran = [
        event
        for event in Imported(shared("traces/perfetto-android-sched.pftrace")).events
        if event["kind"] == "scheduled"
    ]
    assert len(ran) == 9615
    assert ran[0]["start_ns"] == 1986338859761
    assert sum(event["duration_ns"] for event in ran if "unfinished" not in event["flags"]) == 2764568935


@pytest.mark.parametrize(
    "name, start, end",
    [
        ("rocprofv3/kernel_trace.csv", "Start_Timestamp", "End_Timestamp"),
        ("rocprofv3-2024/kernel_trace.csv", "Start_Timestamp", "End_Timestamp"),
        ("rocprofv3/counter_collection.csv", "Start_Timestamp", "End_Timestamp"),
        ("rocprof/results.csv", "BeginNs", "EndNs"),
    ],
)
def test_amd_csv_samples(name, start, end):
    path = shared(f"samples/{name}")
    lengths = [int(row[end]) - int(row[start]) for row in csv.DictReader(path.read_text().splitlines())]
    kernels = report(path)["kernels"]
    assert (kernels["count"], kernels["total_ns"]) == (len(lengths), sum(lengths))


def test_the_tests_load_without_the_public_files(tmp_path):
    command = [sys.executable, "-B", "-m", "pytest", "--collect-only", "-p", "no:cacheprovider"]
    run(*command, cwd=ROOT, env={"GPUTAPE_SHARED": tmp_path / "absent"})
