"""Reports stay right however a profiler ties calls to kernels, and after any export."""

import pytest
from harness import gputape, report
from made_traces import Trace, in_us

ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"


@pytest.fixture(params=[None, "tape", "json", "pftrace"])
def save(request, tmp_path):
    """As the profiler wrote it, or through an export."""

    def save_trace(trace, name="t"):
        path = trace.save(tmp_path / f"{name}.json")
        if not request.param:
            return path
        exported = tmp_path / f"{name}-exported.{request.param}"
        gputape("export", path, "-o", exported)
        return exported

    return save_trace


def rank_with_groups_on_operators(rank, tie):
    """Ranks 0 and 1 are one group, in which 1 comes late. Ranks 2 and 3 are another."""
    trace, first = Trace(rank), rank // 2 * 2
    group = {"Process Group Name": str(first), "Process Group Ranks": str([first, first + 1]), "Group size": 2}
    for index in range(10):
        now, delay = 2000 * (index + 1), 200 * (rank == 1)
        own_id = {"External id": 500 + index}
        trace.kernel("gemm", now, 1000 + delay, launch=now - 10)
        trace.host("cpu_op", "record_param_comms", now, 20, **group, **own_id)
        if tie == "External id":
            trace.kernel(ALL_REDUCE, now + 1000 + delay, 300 - delay, **own_id)
            continue
        trace.kernel(ALL_REDUCE, now + 1000 + delay, 300 - delay, launch=now + (5 if tie == "launch" else 25))
        trace.events[-2:] = reversed(trace.events[-2:])
    return trace


@pytest.mark.parametrize("tie", ["External id", "launch"])
def test_a_kernel_is_in_the_process_group_of_its_operator(save, tie):
    result = report(*(save(rank_with_groups_on_operators(rank, tie), rank) for rank in range(4)))
    section = result["collectives"]
    assert (section["matched"], section["ungrouped"], section["straggler_rank"]) == (20, 0, 1)
    assert result["kernels"]["count"] == 80


def test_a_launch_after_the_operator_is_not_in_its_group(save):
    section = report(*(save(rank_with_groups_on_operators(rank, None), rank) for rank in range(4)))["collectives"]
    assert section["ungrouped"] == section["matched"] == 10


@pytest.mark.parametrize("inner_first", [False, True])
@pytest.mark.parametrize("owner", ["cudaLaunchKernel", "cuLaunchKernel", None])
def test_a_driver_launch_inside_a_runtime_launch_is_one_launch(save, owner, inner_first):
    trace = Trace().kernel("a", 10, 10, launch=0)
    calls = [("cudaLaunchKernel", 100, 10), ("cuLaunchKernel", 102, 5)]
    for name, start, duration in reversed(calls) if inner_first else calls:
        trace.call(name, start, duration)
        if name == owner:
            trace.gpu("kernel", "b", 120, 10)
    assert report(save(trace.kernel("c", 210, 10, launch=200)))["unrecorded_launches"] == (0 if owner else 1)


def test_a_launch_on_another_thread_is_not_inside(save):
    trace = Trace().call("cudaLaunchKernel", 100, 10).gpu("kernel", "a", 120, 10)
    assert report(save(trace.call("cuLaunchKernel", 102, 5, thread=17)))["unrecorded_launches"] == 1


def test_xlas_launches_without_kernels_are_unknown_time(save):
    trace = Trace()
    for pid, name in ((trace.pid, "/host:CPU"), (1, "/device:GPU:0")):
        trace.events.append({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}})
    for number, name in enumerate(["fusion", "fusion", "fusion", "MemcpyH2D", "cuMemAlloc_v2"], 1):
        trace.host("", name, 100 * number, 5, correlation_id=number)
        if number in (1, 3):
            args = {"correlation_id": number, "kernel_details": "grid:1,1,1"}
            trace.events.append({**trace.events[-1], "pid": 1, "tid": 7, "dur": 50, "args": args})
    result = report(save(trace))
    assert (result["unrecorded_launches"], in_us(result["gpus"][0], "busy", "idle", "unknown")) == (1, [100, 50, 100])


def test_a_doubt_about_a_trace_survives_its_export(save):
    path = save(Trace().kernel("a", 10, 10, launch=0).marker("backwards", 50, -5))
    assert gputape("report", path).stderr.count("events with an impossible length") == 1


@pytest.mark.parametrize("extension", ["tape", "json", "pftrace"])
@pytest.mark.parametrize(
    ("cut", "earlier", "launch", "idle"),
    [
        (["--steps", 1], 10, 1400, 490),
        (["--steps", 1], 1250, 1400, 240),
        (["--steps", 1], 1390, 1010, 90),
        (["--time", "1100-1950us"], 10, 1400, 340),
    ],
    ids=["idle GPU", "GPU still busy", "queued", "time"],
)
def test_an_exported_cut_is_as_idle_as_the_cut(save, tmp_path, extension, cut, earlier, launch, idle):
    trace = Trace().marker("step", 0, 1000).marker("step", 1000, 1000).marker("step", 2000, 1000)
    trace.kernel("earlier", 0, earlier, launch=0).kernel("own", 1400, 510, launch=launch)
    path, part = save(trace.kernel("later", 2100, 10, launch=2050)), tmp_path / f"part.{extension}"
    gputape("export", *cut, path, "-o", part)
    for result in (report(*cut, path), report(part)):
        assert in_us({**result["gpus"][0], **result["idle"][0]}, "busy", "idle", "host") == [510, idle, idle]


def test_an_exported_step_that_queued_behind_earlier_work_is_not_idle(save, tmp_path):
    trace = Trace()
    for index in range(3):
        trace.marker("step", 10 * index, 10).kernel("k", 1000 * index, 1000, launch=10 * index)
    gputape("export", "--steps", 2, save(trace), "-o", tmp_path / "part.json")
    assert in_us(report(tmp_path / "part.json")["gpus"][0], "busy", "idle") == [1000, 0]
