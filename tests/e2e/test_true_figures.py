"""Idle time goes to its cause, missing work is unknown, and steps are as long as they really were."""

import json

import pytest
from harness import gputape, report, steps
from made_traces import US, Trace, column, in_us

CAUSES = ("host", "sync", "copy_wait", "launch")


@pytest.fixture(params=["json", "tape"])
def save(request, tmp_path):
    """JSON needs a join on correlation; a tape's work knows its launch."""

    def save_trace(trace):
        path = trace.save(tmp_path / "t.json")
        if request.param == "json":
            return path
        gputape("export", path, "-o", tmp_path / "t.tape")
        return tmp_path / "t.tape"

    return save_trace


def item(pause):
    """A kernel until 1000, a read-back until 1002 that the host waits for until 1010, and a pause."""
    trace = Trace().kernel("a", 0, 1000, launch=0).copy("DtoH", 1000, 2, launch=10, size=4)
    return trace.call("cudaStreamSynchronize", 12, 998).kernel("b", 1015 + pause, 10, launch=1010 + pause)


@pytest.mark.parametrize(("pause", "expected"), [(40, [0, 48, 0, 5]), (100_000, [99_500, 508, 0, 5])])
def test_a_read_back_is_a_sync_and_a_sleep_after_it_is_the_host(save, pause, expected):
    assert in_us(report(save(item(pause)))["idle"][0], *CAUSES) == expected


def test_time_in_mpi_after_a_sync_is_the_host(save):
    assert in_us(report(save(item(300).call("MPI_Allreduce", 1015, 290)))["idle"][0], *CAUSES) == [290, 18, 0, 5]


@pytest.mark.parametrize(("size", "expected"), [(4, [0, 108, 0, 0]), (1 << 20, [0, 20, 88, 0])])
def test_a_blocking_copy_is_charged_for_the_time_in_its_call(save, size, expected):
    trace = Trace().kernel("a", 0, 100, launch=0).call("cudaMemcpy", 10, 188)
    trace.gpu("gpu_memcpy", "Memcpy DtoH", 103, 10, bytes=size).kernel("b", 218, 5, launch=218)
    assert in_us(report(save(trace))["idle"][0], *CAUSES) == expected


def test_a_copy_whose_call_has_returned_is_queued_work(save):
    trace = Trace().kernel("a", 0, 10, launch=0).copy("HtoD", 500, 10, launch=20)
    assert in_us(report(save(trace))["idle"][0], *CAUSES) == [10, 0, 1, 479]


def test_nested_waits_count_once_and_another_threads_not_at_all(save):
    trace = Trace().kernel("a", 0, 10, launch=0).kernel("b", 1000, 10, launch=1000)
    trace.call("cudaDeviceSynchronize", 100, 50).call("cuCtxSynchronize", 110, 30)
    trace.call("cudaEventSynchronize", 5, 900, thread=2)
    assert in_us(report(save(trace))["idle"][0], *CAUSES) == [940, 50, 0, 0]


def graphs(recorded):
    trace = Trace()
    for index in range(5):
        trace.call("cudaGraphLaunch", 1000 * index, 5)
        for node in range(2 if index in recorded else 0):
            trace.gpu("kernel", "node", 1000 * index + 400 * node, 400)
    return trace


def test_launches_without_work_are_unknown_time(save):
    path = save(graphs({0, 3, 4}))
    result = report(path)
    assert result["unrecorded_launches"] == 2
    assert in_us(result["gpus"][0], "span", "busy", "idle", "unknown") == [4800, 2400, 400, 2000]
    assert result["gpus"][0]["busy_share"] == pytest.approx(2400 / 2800)
    assert "no GPU work for 2 of its" in gputape("report", path).stderr
    listing = steps(path)
    assert column(listing, "wall_ns") == column(listing, "gpu_ns") == [800 * US, None, None, 800 * US, 800 * US]
    assert listing["min_ns"] == 800 * US
    assert "2 of the steps have launches with no GPU work" in gputape("diff", path, path).stderr


@pytest.mark.parametrize("call", ["hipGraphLaunch", "cudaLaunchKernel", "cnInvokeKernel"])
def test_a_profiler_that_wrote_no_kernel_at_all_lacks_them_all(save, call):
    path = save(Trace().call(call, 0, 5).call(call, 100, 5))
    assert report(path)["unrecorded_launches"] == 2
    assert "no GPU work for 2 of its" in gputape("report", path).stderr


def test_a_comparison_without_steps_says_that_kernels_are_missing(save):
    path = save(Trace().kernel("a", 0, 10, launch=0).call("cudaLaunchKernel", 20, 1))
    assert "no GPU work for 1 of its" in gputape("diff", path, path).stderr


def test_a_copy_from_host_to_host_keeps_no_gpu_busy(save):
    trace = Trace().marker("step", 0, 200).marker("step", 200, 100).kernel("a", 0, 100, launch=0)
    path = save(trace.copy("HtoH", 50, 70, launch=49).kernel("b", 150, 10, launch=150).copy("HtoH", 210, 5, launch=209))
    result = report(path)
    assert in_us({**result["gpus"][0], **result["overlap"][0]}, "busy", "idle", "same_stream") == [110, 50, 0]
    assert (result["copies"]["count"], column(steps(path), "gpu_ns")) == (2, [110 * US, 0])
    assert report("--steps", 1, path)["gpus"][0]["busy_ns"] == 0


def test_work_that_a_host_far_ahead_launched_unrecorded_is_missed_where_it_would_have_run(save):
    trace = Trace().kernel("a", 10, 90, launch=0).kernel("b", 150, 50, launch=2)
    trace.call("cudaLaunchKernel", 4, 1).kernel("d", 300, 10, launch=6).kernel("e", 320, 10, launch=8)
    assert in_us(report(save(trace))["gpus"][0], "idle", "unknown") == [60, 100]


def test_captured_launches_and_empty_memsets_lack_nothing(save):
    trace = Trace().kernel("a", 0, 10, launch=0).call("cudaMemsetAsync", 20, 1).call("cudaStreamBeginCapture", 30, 1)
    trace.call("cudaLaunchKernel", 40, 1).call("cudaStreamEndCapture", 50, 1).kernel("b", 100, 10, launch=100)
    path = save(trace)
    assert in_us(report(path)["gpus"][0], "idle", "unknown") == [90, 0]
    assert gputape("report", path).stderr == ""


def test_work_that_a_cut_leaves_out_is_neither_missing_nor_idle(save):
    trace = Trace().marker("step", 0, 100).marker("step", 200, 100)
    trace.kernel("a", 0, 100, launch=0).kernel("between", 120, 60, launch=120).kernel("b", 200, 400, launch=200)
    path = save(trace.kernel("queued", 600, 10, launch=210))
    assert in_us(report("--steps", "0-1", path)["gpus"][0], "busy", "idle", "unknown") == [510, 40, 0]
    assert report("--time", "150-250us", path)["unrecorded_launches"] == 0


@pytest.mark.parametrize(("earlier", "idle"), [(10, 490), (1250, 240)], ids=["idle GPU", "GPU still busy"])
def test_a_cut_counts_from_the_start_of_its_step_to_the_end(save, earlier, idle):
    trace = Trace().marker("step", 0, 1000).marker("step", 1000, 1000)
    trace.kernel("earlier", 0, earlier, launch=0).kernel("own", 1400, 510, launch=1400)
    result = report("--steps", "1", save(trace))
    assert in_us({**result["gpus"][0], **result["idle"][0]}, "busy", "idle", "host") == [510, idle, idle]


def test_the_wait_for_an_earlier_steps_work_counts_in_one_cut_only(save):
    trace = Trace().marker("step", 0, 1000).marker("step", 1000, 1000).kernel("late", 1500, 100, launch=900)
    path = save(trace.copy("HtoD", 1000, 10, launch=1000, stream=8).kernel("own", 1700, 300, launch=1100))
    assert in_us(report("--steps", 1, path)["gpus"][0], "busy", "idle") == [310, 100]


def test_a_step_lasts_as_long_as_its_gpu_work_where_the_host_runs_ahead(save):
    trace, lengths = Trace(), [1000, 1000, 3000, 1000, 1000]
    for index, length in enumerate(lengths):
        trace.marker("step", 10 * index, 10).kernel("k", sum(lengths[:index]), length, launch=10 * index)
    path = save(trace)
    listing = steps(path)
    assert column(listing, "wall_ns") == [length * US for length in lengths]
    assert (set(column(listing, "host_ns")), column(listing, "slow").index(True)) == ({10 * US}, 2)
    assert column(steps("--steps", "2,4", path), "wall_ns") == [3000 * US, 1000 * US]


def test_a_step_is_never_shorter_than_its_gpu_work_where_work_mostly_queues(save):
    trace = Trace()
    for index, length in enumerate([5, 5, 300, 5, 5]):
        trace.marker("step", 100 * index, 100).kernel("k", 1000 * (index + 1), length, launch=100 * index)
    assert column(steps(save(trace)), "slow") == [False, False, True, False, False]


def marked(tmp_path, names):
    trace = Trace()
    for index, name in enumerate(names):
        trace.marker(name, 100 * index, 95).kernel(f"k{index}", 100 * index, 50, launch=100 * index)
    return trace.save(tmp_path / "t.json")


@pytest.mark.parametrize(
    ("names", "family", "count", "guessed"),
    [
        (["step[EXTEND bs=1 toks=7]", "step[DECODE bs=30]"] * 2, "step[*]", 4, False),
        (["iteration 1 (warm)", "iteration 2 (eval (long))"], "iteration * (*)", 2, False),
        (["run mode=prefill id 3fa9", "run mode=decode id e07b"], "run mode=* id *", 2, True),
        (["step 1: prefill", "step 2: decode", "step 3: decode"], "step ...", 3, True),
        (["Step<prefill>", "Step<decode>", "Step<decode>"], "Step<*>", 3, False),
        (["prefill_step 0", "decode_step 1", "decode_step 2"], "... step", 3, True),
        (["step_prefill", "step_decode", "step_decode"], "step ...", 3, True),
        (["step: forward", "step: backward"] * 3, None, 0, False),
        ([f"aten::batch_norm, op_id = {index}" for index in range(4)], None, 0, False),
    ],
)
def test_markers_whose_names_vary_are_one_family(tmp_path, names, family, count, guessed):
    listing = steps(marked(tmp_path, names))
    assert (listing["marker"] or None, listing["count"], listing["guessed"]) == (family, count, guessed)


def test_guessed_steps_say_so_in_every_output(tmp_path):
    path = marked(tmp_path, ["tick"] * 3)
    for command in (["steps"], ["report", "--steps", 1], ["diff", path], ["report", "--html", "-"]):
        result = gputape(*command, path)
        assert "guessed" in result.stdout.lower() and "steps are guessed from the markers tick" in result.stderr
    assert "guessed" in gputape("export", "--steps", 1, path, "-o", tmp_path / "cut.json").stderr
    assert report("--steps", 1, path)["steps_guessed"]
    assert json.loads(gputape("diff", "--json", path, path).stdout)["steps_guessed"]
    assert gputape("steps", "--marker", "tick", path).stderr == ""


def test_the_median_of_an_even_number_of_steps_lies_between_the_middle_two(tmp_path):
    trace = Trace()
    for index, length in enumerate([100, 130, 100, 130]):
        trace.marker("step", 1000 * index, length)
    listing = steps(trace.save(tmp_path / "t.json"))
    assert (listing["median_ns"], listing["slow"]) == (115 * US, 0)


def marker_times(path):
    return {row["name"]: row["gpu_ns"] / US for row in report(path)["markers"]["by_name"]}


def test_the_autograd_thread_works_for_a_marker_that_launches_nothing_itself(save):
    trace = Trace().marker("backward", 0, 100).marker("autograd::engine::evaluate_function: Mm", 10, 20, thread=2)
    assert marker_times(save(trace.kernel("k", 20, 7, launch=15, thread=2)))["backward"] == 7


@pytest.mark.parametrize("forward", [0, 3])
def test_a_main_thread_that_runs_autograd_too_is_still_worked_for(save, forward):
    trace = Trace().marker("step", 0, 200).marker("backward", 20, 100).marker("nccl:all_reduce", 50, 10, thread=2)
    for thread in (1, 2):
        trace.host("cpu_op", "autograd::engine::evaluate_function: Mm", 30, 40, thread)
    if forward:
        trace.kernel("forward", 10, forward, launch=5)
    trace.kernel("a", 40, 7, launch=35, thread=2).kernel("b", 60, 20, launch=55, thread=2)
    trace.kernel("main", 80, 1, launch=57)
    assert marker_times(save(trace)) == {"step": 28 + forward, "backward": 28, "nccl:all_reduce": 20}


def test_the_autograd_thread_is_known_by_its_name_too(save):
    trace = Trace().marker("backward", 0, 100).marker("layer", 10, 20, thread=2).kernel("k", 20, 7, launch=15, thread=2)
    trace.events.append({"ph": "M", "name": "thread_name", "pid": 100, "tid": 2, "args": {"name": "pt_autograd_0"}})
    assert marker_times(save(trace)) == {"backward": 7, "layer": 7}


def test_threads_that_work_independently_keep_their_own_gpu_time(save):
    trace = Trace().marker("long request", 0, 100).marker("short request", 10, 20, thread=2)
    trace.kernel("a", 5, 3, launch=1).kernel("b", 20, 7, launch=15, thread=2)
    assert marker_times(save(trace)) == {"long request": 3, "short request": 7}
