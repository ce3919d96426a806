"""XPlane, the profile of JAX and TensorFlow."""

import gzip
import json
import random

import pytest
from harness import gputape, report, shared
from imported import Imported, imported, message
from made_xplane import Plane, Ref, space

US = 10**6
START_NS = 1_750_000_000 * 10**9


def gpu_planes():
    gpu = Plane("/device:GPU:2", gpu_device_name="Test GPU")
    details = Ref("regs:8 grid:4,2,1 block:64,1,1")
    gpu.line(
        14,
        "Stream #14(Compute)",
        gpu.event("fusion", 20 * US, 3 * US, correlation_id=6, kernel_details=details, hlo_op=Ref("dot.1"), pct=12.5),
        gpu.event("MemcpyD2H", 30 * US, US, correlation_id=7, memcpy_details="kind_src:device size:512 async:1"),
        gpu.event("Memset", 40 * US, US, Memset_details="kind:device num_bytes:64"),
        gpu.event("Buffer flush", 50 * US, US),
    )
    gpu.line(99, "XLA Ops", gpu.event("dot.1", 21 * US, 2 * US))
    host = Plane("/host:CPU", process_id=41)
    host.line(
        5,
        "python",
        host.event("train", US, 60 * US, step_num=4),
        host.event("$model.py:3 forward", 2 * US, 9 * US),
        host.event("fusion", 3 * US, US, correlation_id=6),
        host.event("MemcpyD2H", 5 * US, US, correlation_id=7, memcpy_details="size:512 async:1"),
        host.event("cuStreamSynchronize", 12 * US, 20 * US, correlation_id=8),
    )
    return gpu, host, Plane("Task Environment", profile_start_time=START_NS)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_gpu_profile(tmp_path, pack):
    trace = imported(tmp_path, pack(space(*gpu_planes())))
    assert trace.rows("kind name start_ns duration_ns correlation") == [
        ("marker", "train", 2000, 60_000, None),
        ("function", "$model.py:3 forward", 3000, 9000, None),
        ("call", "fusion", 4000, 1000, 6),
        ("call", "MemcpyD2H", 6000, 1000, 7),
        ("call", "cuStreamSynchronize", 13_000, 20_000, 8),
        ("kernel", "fusion", 21_000, 3000, 6),
        ("other", "dot.1", 22_000, 2000, None),
        ("copy", "MemcpyD2H", 31_000, 1000, 7),
        ("memset", "Memset", 41_000, 1000, None),
        ("other", "Buffer flush", 51_000, 1000, None),
    ]
    assert trace.rows("flags", "call") == [({"launches"},), ({"launches"},), ({"waits"},)]
    assert trace.rows("pid device stream grid_y block_x", "kernel") == [(41, 2, 14, 2, 64)]
    (args,) = trace.rows("args", "kernel")[0]
    assert (args["hlo_op"], args["pct"]) == ("dot.1", 12.5)
    assert trace.rows("direction bytes", "copy") + trace.rows("bytes", "memset") == [("DtoH", 512), (64,)]
    assert trace.tracks == trace.tracks | {("device", 2): "Test GPU", ("thread", 5): "python"}
    assert [process["host"] for process in trace.processes] == ["node7"]
    assert trace.complete and not trace.warnings


def test_it_merges_by_its_start_time(tmp_path):
    (tmp_path / "a").write_bytes(space(*gpu_planes()))
    event = {"ph": "X", "name": "f", "ts": 0, "dur": 1, "pid": 9, "tid": 9}
    (tmp_path / "b").write_text(json.dumps({"baseTimeNanoseconds": START_NS - 8000, "traceEvents": [event]}))
    gputape("merge", tmp_path / "a", tmp_path / "b", "-o", tmp_path / "out.tape")
    assert report(tmp_path / "out.tape")["span_ns"] == 70_000


def test_a_tpu_counts_each_operation_once(tmp_path):
    tpu = Plane("/device:TPU:1")
    tpu.declare("%fusion.1 = f32[8] fusion(%p)", "fusion.1", hlo_category="loop fusion")
    tpu.declare("%scan.2 = f32[8] while(%t)", "scan.2", hlo_category="while")
    body = [tpu.event("%fusion.1 = f32[8] fusion(%p)", start * US, 4 * US) for start in (1, 6)]
    loops = [tpu.event("%scan.2 = f32[8] while(%t)", 0, 11 * US), tpu.event("while.7", 0, 12 * US)]
    tpu.line(1, "Steps", tpu.event("0", 0, 20 * US)).line(2, "XLA Modules", tpu.event("jit_f(1)", 0, 13 * US))
    tpu.line(3, "XLA Ops", *loops, *body).line(4, "Async XLA Ops", tpu.event("copy-start", 0, 9 * US))
    trace = imported(tmp_path, space(tpu))
    assert trace.rows("name device duration_ns", "kernel") == [("fusion.1", 1, 4000)] * 2
    assert len(trace.rows("name", "other")) == 5
    assert trace.rows("args", "kernel")[0] == (
        {"long_name": "%fusion.1 = f32[8] fusion(%p)", "hlo_category": "loop fusion"},
    )


def test_picoseconds_round_to_even(tmp_path):
    host = Plane("/host:CPU")
    host.line(1, "", *(host.event("f", ps, ps) for ps in (499, 1500, 2500, 2501)), start_ns=0)
    assert imported(tmp_path, space(host)).rows("start_ns duration_ns") == [(0, 0), (2, 2), (2, 2), (3, 3)]


def test_a_program_larger_than_any_event_is_passed_over(tmp_path):
    programs = Plane("/host:metadata")
    programs.declare("jit_f(1)", **{"Hlo Proto": bytes(33 << 20)})
    assert imported(tmp_path, gzip.compress(space(programs, *gpu_planes()), 1)).rows("name", "kernel") == [("fusion",)]


def dropping_tpu():
    tpu = Plane("/device:TPU:0")
    return tpu.line(9, "XLA TraceMe", tpu.event("Trace Buffers Dropped", US, US))


@pytest.mark.parametrize(
    "content, said",
    [
        (space(*gpu_planes(), errors=["Insufficient privilege to run libcupti"]), "Insufficient privilege"),
        (space(*gpu_planes(), warnings=["Detected GPU events dropped", "b", "c"]), 'dropped" (and 2 more'),
        (space(Plane("/device:TPU:0", dropped_traces=7)), "dropped traces of /device:TPU:0"),
        (space(dropping_tpu()), "dropped a device's events"),
        (space(Plane("/host:CPU").line(1, "", message((1, 1)) + b"\xff")), "some events are damaged"),
    ],
    ids=["error", "warnings", "statistic", "event", "damage"],
)
def test_losses_are_passed_on(tmp_path, content, said):
    trace = imported(tmp_path, content)
    assert len(trace.warnings) == 1 and trace.warned(said) and not trace.complete


def test_a_cut_keeps_the_whole_planes_and_counts_the_rest(tmp_path):
    gpu, host, _ = gpu_planes()
    (tmp_path / "cut").write_bytes(space(gpu, host)[:-30])
    result = report(tmp_path / "cut")
    assert (result["kernels"]["count"], result["calls"]["count"], result["lost"]) == (1, 0, 5)
    assert not result["complete"]


def test_no_damage_crashes_it(tmp_path):
    whole, generator = space(*gpu_planes()), random.Random(4)
    for number in range(60):
        damaged = bytearray(whole)
        damaged[generator.randrange(20, len(whole))] = generator.randrange(256)
        (tmp_path / f"{number}.xplane.pb").write_bytes(damaged)
    assert 30 < len(Imported(tmp_path).rows("name", "kernel")) <= 60


def test_a_run_counts_once_whatever_forms_it_has(tmp_path):
    run = tmp_path / "logs/run/train/plugins/profile/2026_01_01"
    run.mkdir(parents=True)
    (run / "node7.xplane.pb").write_bytes(space(*gpu_planes()))
    copy = json.dumps([{"ph": "X", "cat": "kernel", "name": "from JSON", "ts": START_NS // 1000, "dur": 9}]).encode()
    for name in ("node7.trace.json.gz", "perfetto_trace.json.gz", "node8.trace.json.gz"):
        (run / name).write_bytes(gzip.compress(copy))
    found, named = Imported(tmp_path), Imported(*run.iterdir())
    for trace in (found, named):
        assert sorted(trace.rows("name", "kernel")) == [("from JSON",), ("fusion",)]
    assert not found.warnings and named.warned("left out, because another file holds the same run")


def test_real_trace_of_eight_gpus():
    result = report(shared("cases/jax-mi300.xplane.pb"))
    assert (result["kernels"]["count"], result["kernels"]["total_ns"], len(result["gpus"])) == (235, 28_137_077, 8)
