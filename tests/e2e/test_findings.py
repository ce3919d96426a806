"""The report's findings: each kind, its place, and its gain against what fixing it really saves."""

import itertools
import json
import random
import re
import sys
from functools import partial
from pathlib import Path

import pytest
from harness import gputape, report, shared
from launchers import team_report, trace_job
from made_machine import Machine, all_reduce, run_steps
from made_traces import US, Trace
from pythons import PYTORCHES, line_of

FLAWS = Path(__file__).parent.parent / "programs/opencl/flaws.py"
SGEMM = "ampere_sgemm_128x64_nn"
LINE = "/src/train.py:40 in main"


@pytest.fixture
def examine(tmp_path):
    """examine(STEP) is the report on that program, and its true step time in nanoseconds."""

    def run(step, *options, **how):
        machines, step_us = run_steps(step, **how)
        paths = [machine.trace.save(tmp_path / f"{index}.json") for index, machine in enumerate(machines)]
        return report(*options, *paths), step_us * US

    return run


def kinds(result):
    return [finding["kind"] for finding in result["findings"]]


def model(gpu, time=10_000):
    for _ in range(4):
        gpu.kernel(time / 4)


def loader(gpu, flawed):
    with gpu.range("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"):
        gpu.host(7000 * flawed)
    model(gpu)
    gpu.sync()


def unmarked_loader(gpu, flawed):
    gpu.host(7000 * flawed)
    gpu.upload(1000, pageable=False)
    model(gpu)
    gpu.sync()


def partly_hidden_python(gpu, flawed):
    model(gpu)
    gpu.host(16_000 * flawed)


def item_in_a_loop(gpu, flawed):
    for _ in range(20):
        gpu.host(100)
        gpu.kernel(300)
        if flawed:
            gpu.sync()


def small_kernels(gpu, flawed):
    for _ in range(100 * flawed):
        gpu.host(8)
        gpu.kernel(3)
    if not flawed:
        gpu.graph([3] * 100)
    gpu.sync()


def pageable(gpu, flawed):
    gpu.upload(50_000_000, pageable=flawed)
    model(gpu)


def churn(gpu, flawed):
    if flawed:
        gpu.call("cudaMalloc", 3000)
    model(gpu)
    if flawed:
        gpu.sync("cudaFree")


def recompiles(gpu, flawed):
    if flawed:
        gpu.host(90_000)
        gpu.call("cuModuleLoadData", 300)
    model(gpu)


def autotunes(gpu, flawed):
    with gpu.range("CachingAutotuner.benchmark_all_configs (dynamo_timed)"):
        for _ in range(30 * flawed):
            gpu.kernel(500)
            gpu.sync("cudaEventSynchronize")
    model(gpu)


def cudnn_benchmark(gpu, flawed):
    gpu.kernel(2, "fill")
    for _ in range(20 * flawed):
        gpu.host(600)
        gpu.kernel(100, "sm90_xmma_fprop_implicit_gemm")
        gpu.sync("cudaEventSynchronize")
    model(gpu)
    gpu.sync()


def plans_attention(gpu, flawed):
    """Samples see only the call into cuDNN."""
    with gpu.range("aten::_cudnn_attention_forward", "cpu_op"):
        if flawed:
            gpu.python(40_000, "/x/site-packages/transformers/sdpa.py:158 in forward", LINE)
            gpu.call("cuLibraryLoadData", 60)
        model(gpu)
    gpu.sync()


def saves(gpu, flawed):
    model(gpu)
    gpu.sync()
    if flawed:
        stack = f"/x/site-packages/torch/serialization.py:1004 in save\n{LINE}"
        with gpu.range("save", "other,python_sample", python_stack=stack):
            gpu.upload(50_000_000, pageable=True)
            gpu.host(9000)


def collects(gpu, flawed):
    with gpu.range("garbage collection", "other,python_gc"):
        gpu.host(30_000 * flawed)
    model(gpu)


def float32(gpu, flawed):
    """It never waits, so the host spends its time on a full queue."""
    for _ in range(300):
        gpu.kernel(*((610, SGEMM) if flawed else (110, "nvjet")))
        gpu.kernel(50)


@pytest.mark.parametrize(
    ("step", "kind"),
    [
        (loader, "data_loading"),
        (unmarked_loader, "data_loading"),
        (partly_hidden_python, "slow_python"),
        (item_in_a_loop, "sync"),
        (small_kernels, "launch_bound"),
        (pageable, "blocking_copy"),
        (churn, "allocator_churn"),
        (recompiles, "compilation"),
        (autotunes, "compilation"),
        (cudnn_benchmark, "compilation"),
        (plans_attention, "compilation"),
        (saves, "checkpoint"),
        (collects, "garbage_collection"),
        (float32, "tensor_cores"),
    ],
)
def test_a_flaw_comes_first_with_its_true_gain_and_its_twin_is_healthy(examine, step, kind):
    flawed, slow = examine(partial(step, flawed=True))
    fixed, fast = examine(partial(step, flawed=False))

    first = flawed["findings"][0]
    assert (first["kind"], first["estimated"]) == (kind, True)
    assert first["gain_ns"] == pytest.approx(slow - fast, rel=0.03)
    assert first["gain_share"] == pytest.approx(1 - fast / slow, rel=0.03)
    assert fixed["findings"] == [] and fixed["findings_basis"]["text"].startswith("nothing stands out in 11 steps")


def test_one_sync_a_step_is_usual_unless_it_costs_much(examine):
    def step(gpu, preparing):
        for _ in range(preparing):
            gpu.host(500)
            gpu.call("cudaGetDevice", 300)
        model(gpu, 8000)
        gpu.sync()

    assert kinds(examine(partial(step, preparing=1))[0]) == []
    assert kinds(examine(partial(step, preparing=5))[0]) == ["sync"]


def test_a_host_that_is_sometimes_slow_to_wake_makes_no_sync_needless(examine):
    delays = itertools.cycle([0, 0, 20_000])

    def step(gpu):
        model(gpu)
        gpu.call("cudaDeviceSynchronize", gpu.done() - gpu.now + next(delays))

    assert kinds(examine(step)[0]) == []


def test_a_loader_comes_before_the_launches_that_expose_it_and_is_not_taken_for_the_steps(examine, tmp_path):
    def step(gpu, loading):
        with gpu.range("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"):
            gpu.host(loading)
        for number in range(100):
            gpu.host(100)
            gpu.kernel(95, f"layer{number}")

    first, second = examine(partial(step, loading=7000))[0]["findings"]
    assert (first["kind"], second["kind"], first["gain_ns"]) == ("data_loading", "launch_bound", 7000 * US)
    assert "would be hidden if a graph launched the kernels" in first["text"]
    assert second["gain_ns"] < 1100 * US and "The profiler slows" in second["text"]
    examine(partial(step, loading=90_000), marker=None)
    steps = json.loads(gputape("steps", "--json", tmp_path / "0.json").stdout)
    assert (steps["by"], steps["median_ns"]) == ("kernels", 100_400 * US)


def test_a_sync_that_only_exposes_a_pause_keeps_no_other_flaw_from_its_place(examine):
    def step(gpu, preparing):
        gpu.host(9000)
        for _ in range(preparing):
            gpu.host(500)
            gpu.call("cudaGetDevice", 300)
        gpu.kernel(6000, SGEMM)
        model(gpu, 16_000)
        gpu.sync()

    result = examine(partial(step, preparing=0))[0]
    assert kinds(result) == ["slow_python", "tensor_cores"]
    assert re.search(r"about [89]\.\d\d ms would be hidden without the sync", result["findings"][0]["text"])
    sync = examine(partial(step, preparing=5))[0]["findings"][2]
    assert (sync["kind"], sync["gain_ns"]) == ("sync", pytest.approx(3500 * US, rel=0.1))
    assert "once the host's pauses are fixed" in sync["text"]


def test_the_evidence_of_slow_launches_is_a_run_of_them(examine, tmp_path):
    def step(gpu):
        for number in range(100):
            gpu.host(96)
            gpu.kernel(20 if number == 50 else 10)
        gpu.sync()

    [found] = examine(step)[0]["findings"]
    part = report("--time", f"{found['start_ns']}-{found['end_ns']}ns", tmp_path / "0.json")
    assert (found["kind"], part["kernels"]["count"], part["kernels"]["max_ns"]) == ("launch_bound", 33, 20 * US)


def test_pauses_with_only_a_launch_between_them_are_counted_apart(examine):
    def step(gpu):
        gpu.kernel(100)
        gpu.host(5000)

    assert "(stretches: 11 in 11 steps)" in examine(step)[0]["findings"][0]["text"]


def test_a_step_that_mostly_transfers_is_not_healthy(examine):
    def step(gpu, compute):
        gpu.upload(200_000_000, pageable=False)
        model(gpu, compute)

    hideable, transfers = (examine(partial(step, compute=time))[0]["findings"][0] for time in (10_000, 200))
    assert (hideable["kind"], round(hideable["gain_ns"], -5)) == ("transfers", 8000 * US)
    assert transfers["gain_ns"] == pytest.approx(4200 * US, rel=0.01) and "too short to hide it" in transfers["text"]


def test_idle_time_without_a_cause_is_said_and_a_trace_without_calls_has_gains(examine, tmp_path):
    def shared_gpu(gpu):
        gpu.free[7] += 6000
        model(gpu, 4000)

    basis = examine(shared_gpu)[0]["findings_basis"]
    assert basis["unexplained_ns"] == pytest.approx(6000 * US, rel=0.01) and "waits for 60%" in basis["text"]

    def without_calls(name, period):
        trace = Trace()
        for start in range(0, 12 * period, period):
            trace.kernel(name, start, 6010).kernel("other", start + 6010, 1990)
        return report(trace.save(tmp_path / "gpu.json"))

    [found] = without_calls(SGEMM, 8000)["findings"]
    assert (found["kind"], found["gain_ns"]) == ("tensor_cores", 5000 * US)
    assert [without_calls("work", period)["findings_basis"]["known"] for period in (8000, 80_000)] == [True, False]


def test_time_that_the_gpu_hides_counts_for_nothing(examine):
    def step(gpu):
        model(gpu, 30_000)
        for _ in range(50):
            gpu.kernel(3)
        gpu.call("cudaMalloc", 5000)
        with gpu.range("load_batch"):
            gpu.host(10_000)
        gpu.host(10_000)
        gpu.sync()

    assert examine(step)[0]["findings"] == []


def random_step(gpu, seed, loads):
    """Two streams that hand work to each other, with syncs and loading anywhere."""
    choose, stream = random.Random(seed), 7
    for _ in range(30):
        action = choose.choice("kkkkshll")
        if action == "k":
            gpu.kernel(choose.randint(200, 3000), stream=stream)
        elif action == "s":
            gpu.sync()
        elif action == "h":
            gpu.host(choose.randint(0, 3000))
        else:
            with gpu.range("load_batch"):
                gpu.host(choose.randint(300, 3000) * loads)
    gpu.kernel(100, stream=stream)
    gpu.follow(8, stream)
    gpu.kernel(2000, stream=8)
    gpu.sync()


@pytest.mark.parametrize("seed", range(12))
def test_the_gain_is_what_running_the_fixed_program_gives(examine, seed):
    result, slow = examine(partial(random_step, seed=seed, loads=True))
    _, fast = run_steps(partial(random_step, seed=seed, loads=False))
    gains = {finding["kind"]: finding["gain_ns"] for finding in result["findings"]}

    assert gains.get("data_loading", 0) == pytest.approx(
        slow - fast * US, abs=50 * US if "data_loading" in gains else slow / 20
    )
    assert list(gains.values()) == sorted(gains.values(), reverse=True)


def test_a_gain_ends_where_another_stream_becomes_the_longest(examine):
    def step(gpu):
        gpu.kernel(9000, stream=8)
        gpu.kernel(12_010, SGEMM)
        gpu.sync()

    assert examine(step)[0]["findings"][0]["gain_ns"] == pytest.approx(3010 * US, rel=0.01)


def test_samples_share_a_pause_between_loading_and_other_code_and_give_their_lines(examine):
    def step(gpu):
        gpu.python(
            6000, "/src/data.py:7 in __getitem__", "/x/site-packages/torch/utils/data/fetch.py:52 in fetch", LINE
        )
        gpu.python(4000, "/x/site-packages/numpy/sort.py:1 in sort", "/src/train.py:12 in score", LINE)
        gpu.upload(1000, pageable=False)
        model(gpu)
        gpu.sync()

    found = {finding["kind"]: finding for finding in examine(step)[0]["findings"]}
    assert [found["data_loading"][key] for key in ("gain_ns", "place")] == [6000 * US, "/src/data.py:7 in __getitem__"]
    assert [found["slow_python"][key] for key in ("gain_ns", "place")] == [4000 * US, "/src/train.py:12 in score"]


@pytest.mark.parametrize(
    ("callers", "kind"),
    [
        ([], "waiting"),
        (["/x/site-packages/torch/utils/data/dataloader.py:9 in _try_get_data"], "data_loading"),
        (["/src/train.py:9 in next_batch"], "data_loading"),
    ],
)
def test_waiting_on_a_queue_is_not_slow_code(examine, callers, kind):
    def step(gpu):
        waits = ["/usr/lib/python3.12/threading.py:355 in Condition.wait", "/usr/lib/python3.12/queue.py:171 in get"]
        gpu.python(20_000, *waits, *callers, LINE)
        model(gpu)
        gpu.sync()

    first = examine(step)[0]["findings"][0]
    assert (first["kind"], first["gain_ns"]) == (kind, 20_000 * US) and first["place"].startswith("/src/train.py")


def test_a_quiet_server_is_told_of_nothing_else(examine):
    def step(gpu):
        gpu.python(14_000, "/usr/lib/python3.12/selectors.py:468 in EpollSelector.select", LINE)
        gpu.python(2000, "/x/site-packages/torch/nn/modules/linear.py:134 in forward", LINE)
        model(gpu)
        gpu.sync()

    assert [(row["kind"], row["gain_ns"]) for row in examine(step)[0]["findings"]] == [("waiting", 16_000 * US)]


def test_a_sample_that_reaches_past_a_measured_load_adds_nothing_to_it(examine):
    def step(gpu):
        stack = "/x/site-packages/torch/utils/data/fetch.py:52 in fetch"
        gpu.trace.host("other,python_sample", stack, gpu.now, 4000, python_stack=stack)
        with gpu.range("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"):
            gpu.host(3000)
        gpu.host(1000)
        gpu.python(4000, LINE)
        model(gpu)
        gpu.sync()

    gains = {finding["kind"]: finding["gain_ns"] for finding in examine(step)[0]["findings"]}
    assert (gains["slow_python"], gains["data_loading"]) == (5000 * US, 3000 * US)


@pytest.mark.parametrize("steps", range(20, 25))
def test_what_comes_every_few_steps_counts_in_proportion(examine, steps):
    numbers = itertools.count()

    def step(gpu):
        collects(gpu, flawed=next(numbers) % 5 == 4)
        gpu.sync()

    assert examine(step, steps=steps)[0]["findings"][0]["gain_ns"] == 6000 * US


@pytest.mark.parametrize(("pause", "slower_step"), [(900_000, 35), (9000, None)])
def test_slow_steps_before_those_that_are_examined_are_pointed_to(tmp_path, pause, slower_step):
    trace, now = Trace(), 0
    for step in range(80):
        length = 10_000 + pause * (step == 35)
        trace.marker("step", now, length).kernel("work", now + 5, 9990, launch=now)
        now += length
    # These make the run's kernels so many that only its last steps are examined.
    trace.events += Trace().kernel("tiny", now, 0).events * 140_000
    basis = report(trace.save(tmp_path / "t.json"))["findings_basis"]
    assert basis["slower_step"] == slower_step
    assert ("with --steps 35" in basis["text"]) == bool(slower_step)


def test_running_a_compiled_graph_is_not_compiling(examine):
    def step(gpu, function):
        gpu.python(5000, f"/x/site-packages/torch/_inductor/compile_fx.py:9 in {function}", LINE)
        model(gpu)
        gpu.sync()

    functions = "cudagraphify.<locals>.run", "compile_fx_backward"
    assert [kinds(examine(partial(step, function=each))[0])[0] for each in functions] == ["slow_python", "compilation"]


def test_the_evidence_names_the_library_s_line_under_the_user_s(examine):
    def step(gpu):
        gpu.python(9000, "/usr/lib/python3.12/json/encoder.py:258 in iterencode", LINE)
        for _ in range(4):
            for _ in range(5):
                gpu.host(500)
                gpu.kernel(700)
            stack = f"/x/site-packages/transformers/trainer.py:1847 in run_epoch\n{LINE}"
            with gpu.range("aten::_local_scalar_dense", "cpu_op"):
                gpu.sync("cudaStreamSynchronize")
                gpu.trace.events[-1]["args"]["python_stack"] = stack

    texts = {finding["kind"]: finding["text"] for finding in examine(step)[0]["findings"]}
    assert "is in json/encoder.py:258 in iterencode." in texts["slow_python"]
    assert "is in aten::item. It was called at transformers/trainer.py:1847 in run_epoch." in texts["sync"]


def test_each_value_that_is_read_back_is_a_sync(examine):
    def step(gpu):
        model(gpu)
        for _ in range(50):
            gpu.trace.call("cudaMemcpyAsync", gpu.now, gpu.ready() + 3 - gpu.now)
            gpu.run("gpu_memcpy", "Memcpy DtoH", 2, 7, bytes=4)
            gpu.now = gpu.done() + 1
            gpu.sync("cudaStreamSynchronize")
            gpu.host(10)

    [found] = examine(step)[0]["findings"]
    assert found["kind"] == "sync" and "(syncs: 550 in 11 steps)" in found["text"]


def test_a_pause_is_placed_at_its_line_though_two_frames_share_that(examine):
    steps = itertools.count()

    def step(gpu):
        more = 500 * (next(steps) % 3 - 1) or 10
        gpu.python(3000 + more, "/src/train.py:12 in score.<locals>.<genexpr>", LINE)
        gpu.python(3000 - more, "/src/train.py:12 in score", LINE)
        gpu.python(1500, LINE)
        model(gpu)
        gpu.sync()

    first = examine(step)[0]["findings"][0]
    assert first["place"].startswith("/src/train.py:12 in score") and "several lines" not in first["text"]


def test_a_profile_s_python_functions_and_shapes_are_the_place_and_the_evidence(examine):
    def step(gpu):
        with gpu.range("train.py(12): tokenize", "python_function"):
            gpu.host(9000)
        inputs = {"Input Dims": [[64, 32], [32, 16]], "Input type": ["float", "float"]}
        with gpu.range("train.py(30): forward", "python_function"), gpu.range("aten::mm", "cpu_op", **inputs):
            gpu.kernel(6010, SGEMM)
        gpu.sync()

    found = {finding["kind"]: finding for finding in examine(step)[0]["findings"]}
    assert found["slow_python"]["place"] == "train.py:12 in tokenize"
    assert found["tensor_cores"]["place"] == "train.py:30 in forward"
    assert "aten::mm of f32[64,32] f32[32,16]" in found["tensor_cores"]["text"]


def test_a_finding_leads_to_its_longest_instance(examine):
    pauses = itertools.cycle([3000, 3000, 3000, 5000, 3000, 3000])

    def step(gpu):
        with gpu.range("checkpoint"):
            gpu.host(next(pauses))
        gpu.kernel(992)
        gpu.sync()

    first = examine(step, steps=6)[0]["findings"][0]
    assert (first["kind"], first["start_ns"], first["end_ns"]) == ("slow_python", 12_000 * US, 17_000 * US)
    assert "is in checkpoint" in first["text"] and "100" in first["process"]


def test_the_warm_up_and_a_single_mishap_are_no_findings_unless_selected(examine):
    def run(*options):
        number = itertools.count()
        return examine(lambda gpu: (recompiles(gpu, next(number) in (0, 1, 2, 9)), gpu.sync()), *options)[0]

    assert kinds(run()) == []
    assert kinds(run("--steps", "9")) == ["compilation"]
    assert kinds(run("--steps", "4-5,7-8")) == []


def test_without_markers_the_steps_are_guessed_or_the_gain_is_of_the_whole_run(examine):
    names = itertools.count()

    def step(gpu, repeats):
        gpu.host(3000)
        for part in ("forward", "backward"):
            gpu.kernel(500, part if repeats else f"kernel{next(names)}")
        gpu.sync()

    guessed, _ = examine(partial(step, repeats=True), steps=40, marker=None)
    assert guessed["findings"][0]["gain_ns"] == pytest.approx(3000 * US, rel=0.03)
    assert guessed["findings_basis"]["steps_guessed"] and "guessed steps" in guessed["findings_basis"]["text"]
    assert not examine(partial(step, repeats=False), steps=40, marker=None)[0]["findings_basis"]["known"]
    whole, _ = examine(partial(step, repeats=False), steps=100, marker=None)
    assert (kinds(whole)[0], whole["findings_basis"]["steps"]) == ("slow_python", None)
    assert whole["findings"][0]["gain_ns"] == pytest.approx(90 * 3000 * US, rel=0.03)


def test_another_thread_s_pauses_and_waits_hold_nothing_up(examine):
    def step(gpu):
        gpu.trace.marker("load_batch", gpu.now, 9000, thread=2).call("cudaEventSynchronize", gpu.now, 9000, thread=2)
        small_kernels(gpu, flawed=True)

    assert kinds(examine(step)[0]) == ["launch_bound"]


def data_parallel(ranks, loading, transfer=200, overlapped=False):
    for gpu, time in zip(ranks, loading, strict=True):
        with gpu.range("load_batch"):
            gpu.host(time)
        model(gpu, 5000)
        gpu.follow(8, 7)
        model(gpu, 5000)
    all_reduce(ranks, transfer, stream=8 if overlapped else 7)
    for gpu in ranks:
        gpu.follow(7, 8)
        gpu.kernel(100)
        gpu.sync()


def test_communication_counts_only_where_it_is_not_hidden(examine):
    exposed, slow = examine(partial(data_parallel, loading=[0, 0], transfer=4000), ranks=2)
    hidden, fast = examine(partial(data_parallel, loading=[0, 0], transfer=4000, overlapped=True), ranks=2)

    assert kinds(exposed) == ["communication"] and kinds(hidden) == []
    assert exposed["findings"][0]["gain_ns"] == pytest.approx(slow - fast, rel=0.01)


def test_a_job_that_mostly_communicates_is_not_healthy(examine):
    result, step = examine(partial(data_parallel, loading=[0, 0], transfer=400_000), ranks=2)
    assert kinds(result) == ["communication"]
    assert result["findings"][0]["gain_ns"] == pytest.approx(step - 200_000 * US, rel=0.01)


def test_ranks_that_are_late_in_turn_are_uneven_and_their_link_is_not_blamed(examine):
    late = itertools.cycle(range(4))

    def step(ranks):
        ranks[next(late)].kernel(8000)
        data_parallel(ranks, [0] * 4)

    def even(ranks):
        for gpu in ranks:
            gpu.kernel(2000)
        data_parallel(ranks, [0] * 4)

    (result, slow), (twin, fast) = (examine(each, ranks=4, steps=33) for each in (step, even))
    assert (kinds(result), kinds(twin)) == (["imbalance"], [])
    assert result["findings"][0]["gain_ns"] == pytest.approx(slow - fast, rel=0.03)


def test_a_straggler_is_named_and_waiting_for_it_is_not_communication(examine):
    result, _ = examine(partial(data_parallel, loading=[500, 500, 9000, 500]), ranks=4)
    found = [(finding["kind"], finding["process"], round(finding["gain_ns"], -5)) for finding in result["findings"]]

    assert found[:2] == [("straggler", "rank 2", 8500 * US), ("data_loading", "rank 2", 8500 * US)]
    assert "communication" not in kinds(result)


def test_a_fix_gains_nothing_on_a_rank_that_waits_for_another(examine):
    def step(ranks):
        ranks[1].kernel(8000)
        data_parallel(ranks, [5000, 0])

    result, _ = examine(step, ranks=2)
    assert kinds(result) == ["straggler"] and result["findings"][0]["process"] == "rank 1"
    assert result["findings"][0]["gain_ns"] == pytest.approx(3000 * US, rel=0.01)
    assert result["findings"][0]["text"].endswith("for rank 1. What takes it longer (kernel): work.")


@pytest.mark.parametrize(("reason", "gains"), [("heat", [2500]), ("the power limit", [])])
def test_throttling_counts_but_for_a_busy_card_s_usual_power_limit(examine, reason, gains):
    def step(gpu):
        for each in ("heat", "a hardware brake", "the power limit", "clock settings"):
            reading = {"ph": "C", "cat": "gpu_state", "name": f"clock lost to {each} (%)", "pid": 100, "ts": gpu.now}
            gpu.trace.events.append({**reading, "args": {"value": 25 * (each == reason)}})
        model(gpu)

    found = examine(step)[0]["findings"]
    assert [(finding["kind"], finding["gain_ns"]) for finding in found] == [("throttling", gain * US) for gain in gains]
    assert all("lost 25% of its clock, most to heat" in finding["text"] for finding in found)


def test_too_little_work_is_unknown_and_not_healthy(tmp_path):
    gpu = Machine()
    gpu.kernel(10)
    result = report(gpu.trace.save(tmp_path / "t.json"))
    assert result["findings"] == [] and not result["findings_basis"]["known"]
    assert "Findings: unknown, since" in gputape("report", tmp_path / "t.json").stdout


def test_findings_lead_the_text_and_names_stay_text(tmp_path):
    def step(gpu):
        with gpu.range("\x1b[2Jwipe"):
            gpu.host(5000)
        gpu.kernel(4992)
        gpu.sync()

    text = gputape("report", run_steps(step)[0][0].trace.save(tmp_path / "t.json")).stdout
    assert text.splitlines()[2].startswith("Findings: estimated from 11 steps of 10.00 ms")
    assert text.splitlines()[3] == "  1. Slow host code: fixing it would save about 5.00 ms a step (50%)"
    assert "Remedy: " in text and "\\x1b[2Jwipe" in text and "\x1b" not in text


@pytest.mark.parametrize(
    ("name", "kind"), [("kineto-h100-bert.json.gz", "launch_bound"), ("kineto-v100-ns.json.gz", "tensor_cores")]
)
def test_public_traces(name, kind):
    result = report(shared(f"traces/{name}"))
    assert kinds(result)[0] == kind
    assert result["findings"][0]["gain_ns"] < result["findings_basis"]["step_ns"]


def assert_leads(tape, kind):
    """Each flaw takes many times as long as the rest of a step, so that a loaded machine changes nothing."""
    first = report(tape)["findings"][0]
    number = int(re.search(r"flaws\.py:(\d+) in ", first["place"])[1])
    assert first["kind"] == kind and FLAWS.read_text().splitlines()[number - 1].endswith(f"# {kind}")
    return first


@pytest.mark.parametrize("kind", ["data_loading", "slow_python", "garbage_collection", "compilation"])
def test_a_real_program_with_no_markers(tape, kind):
    gputape("trace", "-q", "--operators", "-o", tape, "--", sys.executable, FLAWS, kind)
    assert_leads(tape, kind)


def test_a_real_job_s_straggler_and_the_same_report_from_a_team(tape):
    trace_job("openmpi", 2, tape, [sys.executable, FLAWS, "straggler"], "--operators")
    first = assert_leads(tape, "straggler")
    assert first["process"] == "rank 1"
    assert json.loads(team_report("openmpi", 2, "--json", tape).stdout)["findings"][0] == first


@pytest.mark.parametrize("loading", [0, 7000])
def test_a_loop_on_the_cpu_has_findings_but_its_work_is_no_pause(tmp_path, loading):
    trace = Trace(pid=1)
    for start in range(0, 200_000, 20_000):
        trace.marker("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", start, loading + 10)
        trace.host("cpu_op", "aten::mm", start + 8000, 9000)
        trace.marker("Optimizer.step#SGD.step", start + 19_000, 500)
    result = report(trace.save(tmp_path / "t.json"))
    assert (result["findings_basis"]["steps"], result["findings_basis"]["step_ns"]) == (9, 20_000 * US)
    assert [(row["kind"], row["gain_ns"]) for row in result["findings"]] == [("data_loading", 7010 * US)] * (
        loading > 0
    )
    assert not report(trace.call("cudaLaunchKernel", 9000, 5).save(tmp_path / "t.json"))["findings_basis"]["known"]


@pytest.mark.parametrize("pytorch", PYTORCHES)
def test_a_loop_on_the_cpu_with_no_optimiser_has_the_steps_of_its_operators(tape, pytorch):
    script = FLAWS.parent.parent / "frameworks/inference.py"
    gputape("trace", "-q", "--operators", "-o", tape, "--", pytorch, script)
    steps = json.loads(gputape("steps", "--json", tape).stdout)
    assert (steps["by"], steps["count"], steps["guessed"]) == ("operators", 12, True)
    first = report(tape)["findings"][0]
    assert (first["kind"], first["place"]) == ("data_loading", line_of(script, "# loads") + " in <module>")
    cut = report("--steps", "3-5", tape)["operators"]["by_name"]
    assert [row["count"] for row in cut if row["name"] == "aten::argmax"] == [3]
