"""`gputape steps`, and the cuts that `report` and `export` share."""

import json
import random
import statistics
import sys

import pytest
from harness import BUILD, GPUTAPE, ROOT, SANITIZED, counts, gputape, report, run, shared, steps
from made_traces import US, Trace, column
from pythons import PYTORCHES


def training(name="ProfilerStep#{}", count=6, **options):
    """The GPU is a step and a half behind the host, and step N launches N + 1 kernels called kN."""
    trace = Trace(**options).marker("whole run", 0, 100 * count + 500).kernel("setup", 110, 1, launch=1)
    for step in range(count):
        start = 100 * (step + 1)
        trace.marker(name.format(step + 50), start, 100).marker("Optimizer.step#SGD.step", start + 80, 10)
        for index in range(step + 1):
            trace.kernel(f"k{step}", start + 150 + 10 * index, 5, launch=start + 2 * index)
    return trace


def sequence(tmp_path, names):
    trace = Trace()
    for index, name in enumerate(names):
        trace.kernel(name, 10 * index + 5, 4, launch=10 * index)
    return trace.save(tmp_path / "t.json")


@pytest.mark.parametrize("name", ["ProfilerStep#{}", "step", "Iteration {}", "decode_step", "tick"])
def test_steps_come_from_the_marker_that_repeats(tmp_path, name):
    result = steps(training(name).save(tmp_path / "t.json"))
    assert (result["by"], result["marker"], result["median_ns"]) == ("markers", name.format("*"), 100 * US)
    assert column(result, "index") == list(range(6))
    assert column(result, "kernels") == [1, 2, 3, 4, 5, 6]
    assert column(result, "gpu_ns") == [5 * US * count for count in range(1, 7)]
    assert column(result, "start_ns")[0] == 100 * US


def test_epochs_and_parts_of_a_step_are_not_steps(tmp_path):
    trace = training("batch").marker("epoch", 100, 300).marker("epoch", 400, 300)
    assert steps(trace.save(tmp_path / "t.json"))["marker"] == "batch"
    trace.events = [event for event in trace.events if event["name"] not in ("batch", "epoch")]
    # The optimiser ends each step.
    result = steps(trace.save(tmp_path / "t.json"))
    assert (result["marker"], result["guessed"], result["median_ns"]) == ("Optimizer.step#SGD.step", True, 100 * US)
    assert column(result, "kernels") == [2, 2, 3, 4, 5, 6]
    assert report("--steps", "2", tmp_path / "t.json")["kernels"]["count"] == 3


@pytest.mark.parametrize("call", ["cudaLaunchKernel", "cudaGraphLaunch"])
def test_the_optimiser_ends_a_step_of_several_passes_unless_it_was_captured(tmp_path, call):
    def accumulates(optimizer_steps):
        trace = Trace()
        for start in range(0, 3600, 100):
            trace.call(call, start, 1).gpu("kernel", "pass", start + 5, 50)
            if start % 300 == 200 and start < 300 * optimizer_steps:
                trace.marker("Optimizer.step#SGD.step", start + 80, 10)
        return trace.save(tmp_path / "t.json")

    assert column(steps(accumulates(12)), "kernels") == [3] * 12
    assert [report("--steps", step, accumulates(12))["kernels"]["count"] for step in ("0", "4-5")] == [3, 6]
    assert steps("--by", "graphs" if "Graph" in call else "kernels", accumulates(12))["count"] == 36
    if "Graph" in call:
        assert steps(accumulates(4))["by"] == "graphs"
        assert report("--steps", "30", accumulates(4))["kernels"]["count"] == 1


@pytest.mark.parametrize(
    "rounds",
    ["AB AB AB AB", "ABCD ABCD ABCD", "A A AB A A AB", "A A A B B B", "AB AB AB CD CD"],
    ids=["two", "hooks", "one now and then", "one takes over", "two take over"],
)
def test_a_step_ends_with_the_last_of_its_optimisers(tmp_path, rounds):
    trace = Trace()
    for place, optimizer in enumerate(rounds.replace(" ", "")):
        trace.kernel("pass", 100 * place + 5, 50, launch=100 * place)
        trace.marker(f"Optimizer.step#{optimizer}.step", 100 * place + 80, 10)
        trace.marker("Optimizer.step#Wrapped.step", 100 * place + 82, 5)
    assert column(steps(trace.save(tmp_path / "t.json")), "kernels") == [len(each) for each in rounds.split()]


@pytest.mark.parametrize("pytorch", PYTORCHES)
def test_optimisers_of_one_class_are_told_apart(tape, pytorch):
    script = ROOT / "tests/programs/frameworks/optimizers.py"
    gputape("trace", "-q", "--operators", "-o", tape, "--", pytorch, script)
    ends = ["Optimizer.step#Adam.step (2)"] * 6 + ["Optimizer.step#SGD.step (2)"] * 6
    result = steps(tape)
    assert (column(result, "name"), result["marker"]) == (ends, "Optimizer.step#*")


def test_a_pattern_names_the_markers_and_an_instant_lasts_until_the_next(tmp_path):
    trace = training()
    trace.events += [
        {"ph": "i", "cat": "user_annotation", "name": "go", "pid": 100, "tid": 1, "ts": ts} for ts in (0, 300)
    ]
    path = trace.save(tmp_path / "t.json")
    assert column(steps("--marker", r"Step#\d[13]$", path), "kernels") == [2, 4]
    assert column(steps("--marker", "^go$", path), "kernels") == [4, 18]


def test_slow_steps_are_marked(tmp_path):
    trace = Trace()
    for index, length in enumerate([100, 110, 300, 90, 120]):
        trace.marker("step", 1000 * index, length)
    path = trace.save(tmp_path / "t.json")
    assert column(steps(path), "slow") == [False, False, True, False, False]
    assert [line.split()[0] for line in gputape("steps", path).stdout.splitlines()[4:] if "slow" in line] == ["2"]


def test_graph_launches_are_steps_and_each_graph_has_its_own_median(tmp_path):
    trace = Trace()
    for launch in range(5):
        trace.call("cudaGraphLaunch", 10 * launch, 5)
        for node in range(8 if launch % 2 else 2):
            trace.gpu("kernel", f"g{launch}", 1000 * (launch + 1) + 10 * node, 10)
        trace.kernel("eager", 1000 * (launch + 1) + 500, 1, launch=10 * launch + 6)
    path = trace.save(tmp_path / "t.json")
    result = steps(path)
    assert (result["by"], result["slow"], column(result, "kernels")) == ("graphs", 0, [2, 8, 2, 8, 2])
    assert column(result, "wall_ns")[:2] == [20 * US, 80 * US]
    assert counts(report("--steps", "1-2", path)["kernels"]) == {"g1": 8, "g2": 2}


LAYERS = ["norm", "embed", *["norm", "gemm", "attention", "gemm", "add"] * 12, "loss", "add", "adam"]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["init"] * 9 + LAYERS * 7 + ["digest"], [65] * 7),
        (LAYERS + ["zeros"] * 20 + LAYERS * 6, [85] + [65] * 6),
        ((LAYERS * 10 + ["log"]) * 4, ([65] * 9 + [66]) * 3 + [65] * 10),
        ([name.replace("gemm", f"gemm{step}") for step in range(10) for name in LAYERS], [65] * 10),
        ([name.replace("gemm", f"gemm{step % 4}") for step in range(16) for name in LAYERS], [65] * 16),
        ([name for step in range(10) for name in [*LAYERS, *[f"x{step}"] * (step % 2)]], [65, 66] * 4 + [65, 65]),
        (["saxpy"] * 5, [1] * 5),
        (list("aabab" * 6), [5] * 6),
        ([f"k{random.Random(index).randrange(30)}" for index in range(500)], []),
    ],
    ids=[
        "layers",
        "warm-up",
        "logging",
        "shapes that vary",
        "in turn",
        "lengths too",
        "one kernel",
        "no kernel comes once",
        "no repeats",
    ],
)
def test_the_sequence_of_kernels_that_repeats_is_found(tmp_path, names, expected):
    assert column(steps(sequence(tmp_path, names)), "kernels") == expected


def test_a_busier_stream_of_collectives_does_not_set_the_steps(tmp_path):
    trace = Trace()
    for start in range(0, 6000, 1000):
        trace.kernel("forward", start + 5, 4, launch=start).kernel("backward", start + 15, 4, launch=start + 10)
        for at in range(start + 20, start + 70, 10):
            trace.kernel("ncclDevKernel_Generic", at + 5, 4, launch=at, stream=9)
    assert column(steps(trace.save(tmp_path / "t.json")), "start_ns") == [1000 * US * step for step in range(6)]


@pytest.mark.parametrize("name", ["kineto-v100-ns", "kineto-2021-resnet50", "kineto-a100-cudagraph-nccl"])
def test_real_steps_are_found_without_their_markers_and_cut_whole(name):
    path = shared(f"traces/{name}.json.gz")
    marked = steps(path)
    assert marked["marker"] == "ProfilerStep#*"
    assert column(steps("--by", "kernels", path), "kernel_ns") == column(marked, "kernel_ns")
    assert report("--steps", "1-2", path)["kernels"]["total_ns"] == sum(column(marked, "kernel_ns")[1:3])


@pytest.fixture(params=["json", "tape"])
def trace_file(request, tmp_path):
    """JSON needs a join on correlation; a tape's kernels know their launch."""
    path = training().save(tmp_path / "t.json")
    if request.param == "json":
        return path
    gputape("export", path, "-o", tmp_path / "t.tape")
    return tmp_path / "t.tape"


def test_a_cut_keeps_what_its_steps_launched_and_what_is_open(trace_file):
    result = report("--steps", "1-2", trace_file)
    assert counts(result["kernels"]) == {"k1": 2, "k2": 3}
    assert counts(result["calls"]) == {"cudaLaunchKernel": 5}
    assert set(counts(result["markers"])) == {
        "whole run",
        "ProfilerStep#51",
        "ProfilerStep#52",
        "Optimizer.step#SGD.step",
    }
    assert result["span_ns"] == 275 * US
    assert counts(report("--steps", "4-, 0", trace_file)["kernels"]) == {"k0": 1, "k4": 5, "k5": 6}
    assert counts(report("--marker", "#53", trace_file)["kernels"]) == {"k3": 4}


def test_the_steps_that_a_cut_leaves_out_are_not_idle_time(trace_file):
    assert report("--steps", "1,4", trace_file)["gpus"][0]["idle_ns"] == 25 * US
    assert report("--steps", "1,2", trace_file)["gpus"][0]["idle_ns"] == 100 * US


def test_a_cut_by_time_keeps_what_overlaps_it(trace_file):
    assert counts(report("--time", "362-460us", trace_file)["kernels"]) == {"k1": 1, "k2": 1}
    assert counts(report("--time", "-0.0003", trace_file)["kernels"]) == {"setup": 1, "k0": 1}
    assert column(steps("--time", "250us-400us", trace_file), "index") == [1, 2]


def test_an_exported_cut_keeps_kernels_at_their_own_times(trace_file, tmp_path):
    gputape("export", "--steps", "2", trace_file, "-o", tmp_path / "cut.json")
    events = json.loads((tmp_path / "cut.json").read_text())["traceEvents"]
    starts = {event["name"]: event["ts"] for event in reversed(events) if event["ph"] == "X"}
    kernels = sorted(event["ts"] for event in events if event["name"] == "k2")
    assert [start - starts["ProfilerStep#52"] for start in kernels] == [150, 160, 170]


def test_each_rank_is_cut_by_its_own_steps_and_other_processes_follow(tmp_path):
    first, second = training(rank=0), training(rank=1)
    for event in second.events:
        event["ts"] += 30
    first.events += Trace(pid=200).marker("load early", 0, 50).marker("load", 310, 50).events
    paths = first.save(tmp_path / "0.json"), second.save(tmp_path / "1.json")
    assert column(steps("--steps", "2", *paths), "process") == ["rank 0", "rank 1"]
    result = report("--steps", "2", *paths)
    assert counts(result["kernels"]) == {"k2": 6}
    assert "load" in counts(result["markers"]) and "load early" not in counts(result["markers"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--steps", "52"], "the trace has steps 0-5"),
        (["--steps", "3-1"], "rising ranges"),
        (["--steps", "1,,2"], "--steps takes"),
        (["--steps", "-1"], "--steps takes"),
        (["--steps", "9" * 30], "--steps takes"),
        (["--time", "5"], "--time takes"),
        (["--time", "2s-1s"], "--time takes"),
        (["--time", "100-200"], "within --time 100-200"),
        (["--time", "1-2", "--steps", "1"], "give one of them"),
        (["--marker", "("], "regular expression"),
        (["--marker", "absent"], "no marker matches 'absent'"),
        (["--by", "graphs"], "no graph launch"),
        (["--by", "guess"], "markers, graphs or kernels"),
    ],
)
def test_a_bad_selection_is_explained(tmp_path, options, message):
    path = training().save(tmp_path / "t.json")
    for command in ("report", "steps"):
        assert message in gputape(command, *options, path, status=1).stderr


def test_steps_past_the_last_are_a_warning(tmp_path):
    result = gputape("report", "--steps", "4-9", training().save(tmp_path / "t.json"))
    assert "warning: --steps 4-9: the last step is 5" in result.stderr


def test_ranks_are_listed_in_order_whichever_started_first(tmp_path):
    script = 'for rank in 10 2; do RANK=$rank "$0"; done'
    gputape("trace", "-o", tmp_path / "job.tape", "--", "sh", "-c", script, BUILD / "examples/particles")
    steps = json.loads(gputape("steps", "--json", "--steps", 0, tmp_path / "job.tape").stdout)["steps"]

    assert [step["process"] for step in steps] == ["rank 2", "rank 10"]


def test_a_cut_warns_of_counted_calls_only_where_calls_are_shown(tmp_path):
    trace = Trace().marker("step", 0, 100).marker("step", 100, 100).kernel("work", 110, 5, launch=105)
    own = json.loads(gputape("export", trace.save(tmp_path / "t.json"), "--format", "json", "-o", "-").stdout)
    batch = {"gt_calls": 9, "gt_duration_ns": 150_000}
    own["traceEvents"].append({"ph": "i", "name": "query", "pid": 100, "tid": 1, "ts": 120, "args": batch})
    (tmp_path / "own.json").write_text(json.dumps(own, separators=(",", ":")))
    cut = ["report", "--steps", 1, tmp_path / "own.json"]

    assert "counted in batches" in gputape(*cut, "--sections", "kernels,calls").stderr
    assert gputape(*cut, "--sections", "kernels").stderr == ""


def test_the_step_in_which_pytorch_s_profiler_stops_is_in_no_statistic(tmp_path):
    trace = Trace().marker("ProfilerStep#1", 0, 9000).kernel("k", 10, 100, launch=5).marker("ProfilerStep#2", 9000, 50)
    result = json.loads(gputape("steps", "--json", trace.save(tmp_path / "t.json")).stdout)
    assert (result["median_ns"], result["slow"], column(result, "unfinished")) == (9000 * US, 0, [False, True])


def test_the_last_step_of_a_sequence_lacks_its_pause_and_is_in_no_statistic(tmp_path):
    trace = Trace()
    for start in range(0, 8000, 1000):
        trace.kernel("a", start + 5, 4, launch=start).kernel("b", start + 15, 4, launch=start + 10)
    path = trace.save(tmp_path / "t.json")
    result = steps(path)
    assert column(result, "wall_ns") == [1000 * US] * 7 + [14 * US]
    assert (result["min_ns"], result["mean_ns"]) == (1000 * US, 1000 * US)
    assert column(steps("--steps", "2-3", path), "wall_ns") == [1000 * US] * 2


PEAK_MB = """
import resource, subprocess, sys
subprocess.run(sys.argv[2:], stdout=open(sys.argv[1], "w"), check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)
"""


def test_a_great_many_steps_lie_on_disk_and_keep_their_figures(tmp_path):
    lengths = [60 + step % 7 for step in range(40_000 if SANITIZED else 400_000)]
    lengths[-5] = 99
    marker = '{"ph": "X", "cat": "user_annotation", "name": "step", "pid": 1, "tid": 1, "ts": %d, "dur": %d}'
    markers = ",".join(marker % (100 * step, length) for step, length in enumerate(lengths))
    (tmp_path / "t.json").write_text(f'{{"schemaVersion": 1, "traceEvents": [{markers}]}}')
    tape, listing = tmp_path / "t.tape", tmp_path / "steps.txt"
    gputape("export", tmp_path / "t.json", "-o", tape)
    peak = int(run(sys.executable, "-c", PEAK_MB, listing, GPUTAPE, "steps", tape).stdout)
    assert SANITIZED or peak < 55
    lines = listing.read_text().splitlines()
    assert f"median {statistics.median(lengths):.2f} us, p99 66.00 us, from 60.00 us to 99.00 us; 1 slow" in lines[2]
    assert [int(line.split()[0]) for line in lines[4:] if "slow" in line] == [len(lengths) - 5]
    assert report("--steps", "5-", tape)["markers"]["total_ns"] == sum(lengths[5:]) * US
