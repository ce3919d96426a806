"""Tracing OpenCL programs on PoCL."""

from collections import Counter

import pytest
from harness import BUILD, ROOT, counts, gputape, perfetto, program, report, run
from scenes import TWO_DEVICES, alone, assert_work_follows_its_call, events, scene, size, trace


def transfers(rows):
    return [(row["direction"] or "fill", row["bytes"]) for row in rows if row["kind"] in ("copy", "memset")]


def test_kernels_copies_and_memory_are_those_of_the_program(tape):
    assert trace(tape, scene("buffers")).stdout == alone("buffers").stdout
    rows = events(tape)
    assert_work_follows_its_call(rows)
    kernels = [row for row in rows if row["kind"] == "kernel"]
    assert [(row["name"], row["grid_x"], row["block_x"], row["grid_y"]) for row in kernels] == [("stir", 64, 16, 1)] * 3
    assert transfers(rows) == [("HtoD", 4096), ("DtoD", 1000), ("fill", 800)] + [("DtoH", 4096)] * 4
    assert [row["count"] // 4096 for row in rows if row["kind"] == "allocation"] == [1, 2, 3, 4, 3, 2]
    summary = report(tape)
    assert (summary["complete"], summary["lost"]) == (True, 0)
    assert "pthread" in summary["gpus"][0]["name"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("maps", [("HtoD", 4096), ("DtoH", 3840), ("HtoD", 3840), ("DtoH", 4096)]),
        ("rectangles", [("HtoD", 144), ("DtoD", 144), ("DtoH", 144), ("DtoH", 144), ("DtoH", 4096)]),
        ("sampled_images", [("DtoH", 4096)] * 4),
        (
            "coarse_svm",
            [
                ("DtoH", 4096),
                ("HtoD", 4096),
                ("fill", 4096),
                ("DtoD", 64),
                ("HtoD", 8),
                ("DtoH", 8),
                ("DtoH", 4096),
                ("DtoH", 4096),
            ],
        ),
    ],
)
def test_transfers_have_their_direction_and_size(tape, name, expected):
    trace(tape, scene(name))
    assert transfers(events(tape)) == expected


def test_memory_lasts_as_long_as_its_sub_buffer(tape):
    trace(tape, scene("sub_buffers"))
    rows = events(tape, "allocation", "kernel")
    assert [row["count"] or row["kind"] for row in rows] == [3 * 4096, "kernel", "kernel", "allocation"]


def test_times_are_the_drivers_and_lie_between_launch_and_finish(tape):
    printed = trace(tape, scene("own_profile")).stdout.split()[:20]
    rows = events(tape)
    kernels = [row for row in rows if row["kind"] == "kernel"]
    assert [row["duration_ns"] for row in kernels] == [int(text) for text in printed]
    assert_work_follows_its_call(rows)
    for kernel, finish in zip(kernels, (row for row in rows if row["name"] == "clFinish"), strict=True):
        assert kernel["end_ns"] <= finish["end_ns"] + 5000


@pytest.mark.parametrize("how", ["trace", "record"])
def test_the_program_cannot_tell_that_profiling_is_on(tape, how):
    expected = alone("questions").stdout
    assert "times: 0" in expected and "times: -7" in expected
    assert trace(tape, scene("questions"), how=how).stdout == expected
    assert report(tape)["copies"]["count"] == 6


def test_two_devices_in_one_process(tape):
    trace(tape, scene("two_queues"), env=TWO_DEVICES)
    rows = events(tape)
    kernels = sorted((row for row in rows if row["kind"] == "kernel"), key=lambda row: row["correlation"])
    assert [(row["device"], row["stream"]) for row in kernels] == [(0, 1), (1, 2)] * 20
    assert_work_follows_its_call(rows)
    assert len(report(tape)["gpus"]) == 2


def test_refused_calls_have_their_status_and_no_work(tape):
    trace(tape, scene("refused_calls"))
    rows = events(tape)
    failed = {row["name"]: row["args"]["status"] for row in rows if "failed" in row["flags"]}
    assert failed["clEnqueueNDRangeKernel"] == "CL_INVALID_KERNEL_ARGS"
    assert failed["clCreateKernel"] == "CL_INVALID_KERNEL_NAME"
    assert Counter(row["kind"] for row in rows if row["kind"] in ("kernel", "copy", "memset")) == {
        "kernel": 1,
        "copy": 1,
    }


def test_work_that_never_ran_is_unfinished(tape):
    trace(tape, scene("never_runs"))
    assert [(row["name"], row["flags"]) for row in events(tape, "kernel")] == [("stir", "unfinished")]


def test_an_extension_that_is_not_traced_is_named(tape):
    alone("extensions")
    trace(tape, scene("extensions"))
    assert "clEnqueueCommandBufferKHR" in gputape("report", tape).stderr


def test_a_loader_opened_with_dlopen_is_traced_and_lookups_keep_their_meaning(tape):
    expected = run(program("opencl_lookups")).stdout
    assert expected.startswith("wrapped: 1\nclGetPlatformIDs: absent, an error\n")
    assert trace(tape, [program("opencl_lookups")]).stdout == expected
    assert counts(report(tape)["calls"]) == {"clGetPlatformIDs": 3}


def test_a_program_that_exits_at_once_keeps_its_kernel(tmp_path):
    for number in range(size(5, 50)):
        trace(tmp_path / f"{number}.tape", scene("launches", 1))
        assert counts(report(tmp_path / f"{number}.tape")["kernels"]) == {"stir": 1}


def test_ten_thousand_launches(tape):
    trace(tape, scene("launches", 10000))
    summary = report(tape)
    assert (summary["kernels"]["count"], summary["latency"][0]["early"]) == (10000, 0)


def test_calls_only(tape):
    trace(tape, scene("launches", 3), "--calls-only")
    summary = report(tape)
    assert (summary["kernels"]["count"], summary["copies"]["count"]) == (0, 0)
    assert counts(summary["calls"])["clEnqueueNDRangeKernel"] == 3


def test_duty_times_a_part_and_says_so(tape):
    trace(tape, scene("slow_steps", 150), "--duty", "50")
    summary = report(tape)
    assert counts(summary["calls"])["clEnqueueNDRangeKernel"] == 150
    assert 0 < summary["kernels"]["count"] < 150
    assert (summary["sampled"], summary["duty_percent"]) == (True, 50)


@pytest.mark.parametrize(("flags", "untimed"), [((), 50000), (("--all-calls",), 0)])
def test_trivial_queries_are_counted_and_errno_is_kept(tape, flags, untimed):
    trace(tape, scene("keeps_errno"), *flags)
    calls = {row["name"]: (row["count"], row["untimed"]) for row in report(tape)["calls"]["by_name"]}
    assert calls["clGetMemObjectInfo"] == (50000, untimed)
    assert calls["clRetainMemObject"] == (50000, 0)


def test_ring_keeps_the_latest_part(tape):
    trace(tape, scene("calls", 8_000_000), "--ring", "1M")
    assert sum(file.stat().st_size for file in tape.iterdir()) < 2 << 20
    assert 0 < report(tape)["calls"]["count"] < 8_000_000


def test_a_program_ends_with_its_last_thread(tape):
    # PoCL leaks what a main thread leaves behind.
    trace(tape, scene("outlives_main"), env={"POCL_DEVICES": "basic", "ASAN_OPTIONS": "detect_leaks=0"}, timeout=60)
    summary = report(tape)
    assert (summary["complete"], counts(summary["kernels"])) == (True, {"stir": 1})


def test_the_demo_can_be_repeated_and_its_timeline_agrees_with_its_report(tmp_path):
    for _ in range(2):
        result = run(ROOT / "examples/demo", BUILD, tmp_path)
        assert "match: 20 of 20 read-backs identical" in result.stdout
        assert "diffuse" in result.stderr
    summary = report(tmp_path / "heat.tape")
    assert counts(summary["kernels"]) == {"diffuse": 200, "sum_rows": 20}
    assert counts(summary["markers"]) == {"set up": 1, "step": 20, "sweep": 20, "measure": 20}
    seen = perfetto(
        tmp_path / "heat.pftrace",
        "select name, count(*) from slice group by 1 union all select 'arrows', count(*) from flow "
        "union all select name, value from stats where severity in ('error', 'data_loss') and value",
    )
    expected = {"arrows": 242}
    for section in ("kernels", "copies", "memsets", "calls", "markers"):
        expected |= counts(summary[section])
    assert {name: int(count) for name, count in seen} == expected
