"""Other accelerators' traces, joined files, and producers' own signs of loss. All files are made up."""

import gzip
import json
import random

import pytest
from harness import gputape, report
from imported import Fixed64, Imported, database, imported, message, refusal
from made_traces import Trace


def span(name, ts, dur, cat=None, pid=10, tid=11, **args):
    event = {"ph": "X", "name": name, "ts": ts, "dur": dur, "pid": pid, "tid": tid, "args": args}
    return event | {"cat": cat} if cat else event


def about(pid, what, tid=0, **args):
    return {"ph": "M", "name": what, "pid": pid, "tid": tid, "args": args}


def lane(pid, name):
    return about(pid, "process_name", name=name)


def task(name, kind, ts, connection):
    return span(name, str(ts), 5, None, 300, 2, **{"Task Type": kind, "connection_id": connection})


ASCEND = [
    *(lane(400, "Communication"), lane(200, "CANN"), lane(300, "Ascend Hardware"), lane(500, "Overlap Analysis")),
    *(about(pid, "process_labels", labels="NPU 3") for pid in (300, 400, 500)),
    span("aten::mm", "1", 5, "cpu_op"),
    span("Node@launch", "2", 1, None, 200, connection_id=0),
    task("MatMulV2", "KERNEL_AICORE", 10, 0),
    task("EVENT_WAIT", "EVENT_WAIT", 20, 4),
    task("MEMCPY_ASYNC", "SDMA_SQE", 30, -1),
    task("hcom_allReduce__1_0", "COMMUNICATION", 40, 6),
    span("hcom_allReduce__1_0", "41", 5, None, 400, 0, connection_id=6),
    span("Notify_Wait", "42", 2, None, 400, 1),
    span("Computing", "50", 5, None, 500, 2),
]


@pytest.mark.parametrize("events", [ASCEND, ASCEND[::-1]], ids=["names first", "names last"])
def test_ascend(tmp_path, events):
    trace = imported(tmp_path, events)
    kinds = ["function", "call", "kernel", "other", "copy", "other", "kernel", "other", "other"]
    assert [kind for (kind,) in trace.rows("kind")] == kinds
    assert trace.rows("pid device", "kernel") == [(10, 3)] * 2
    assert trace.one("Node@launch")["correlation"] == trace.one("MatMulV2")["correlation"] == 1


def test_a_lane_with_one_of_ascends_plain_names_is_a_process(tmp_path):
    trace = imported(tmp_path, [lane(7, "Communication"), span("send", 1, 2, pid=7)])
    assert trace.rows("kind pid") == [("function", 7)]


@pytest.mark.parametrize(
    "category, name, args, kind",
    [
        ("Kernel", "MemcpyHostToDevice", {}, "copy"),
        ("Kernel", "hipMemsetAsync", {}, "memset"),
        ("Kernel", "MemcpyKernel<float>", {}, "kernel"),
        ("Api", "hipLaunchKernel", {}, "call"),
        ("mlu_memcpy", "Memcpy HtoD", {}, "copy"),
        ("musa_sync", "Stream Sync", {}, "other"),
        ("xpu_runtime", "urEnqueueKernelLaunch", {}, "call"),
        ("mtia_ccp_events", "pe_exe", {}, "kernel"),
        ("mtia_ccp_events", "dma_request", {}, "copy"),
        ("hpu_op", "DmaTranspose", {"HW event name": "EDMA"}, "copy"),
        ("hpu_op", "synchronizeEvent", {}, "call"),
        ("gpu_op", "gemm[SIMD32 {1; 1; 1} {256; 1; 1}]", {}, "kernel"),
        ("gpu_op", "zeCommandListAppendMemoryCopy(M2D)[4096]", {}, "copy"),
        ("gpu_op", "zeCommandListAppendBarrier", {}, "other"),
    ],
)
def test_categories(tmp_path, category, name, args, kind):
    assert imported(tmp_path, [span(name, 1, 2, category, 0, 7, **args)]).rows("kind") == [(kind,)]


def test_unitrace_numbers_its_devices(tmp_path):
    events = [span("k", ts, 1, "gpu_op", 2**32 - pid) for ts, pid in enumerate((1, 2, 1), 1)]
    assert imported(tmp_path, events).rows("device") == [(0,), (1,), (0,)]


def test_rocprof_has_the_gpu_of_a_copy_among_its_arguments(tmp_path):
    copy = span("CopyHostToDevice", 1, 2, None, 1, **{"dev-id": "2"})
    assert imported(tmp_path, [lane(1, "COPY"), copy]).rows("kind device") == [("copy", 2)]


def test_paddle(tmp_path):
    link = {"correlation id": 5}
    events = [
        span("ProfileStep#2[1.500 ms]", 1, 50, "ProfileStep", tid="12(Python)"),
        span("cudaLaunchKernel[4.000 us]", 2, 4, "CudaRuntime", tid="12(C++)", **link),
        span("gemm[0.125 ms]", 9, 3, "Kernel", 0, 7, **link),
    ]
    trace = imported(tmp_path, {"schemaVersion": "1.0.2", "span_indx": "0", "traceEvents": events})
    assert trace.rows("kind name correlation thread") == [
        ("marker", "ProfileStep#2", None, 12),
        ("call", "cudaLaunchKernel", 5, 12),
        ("kernel", "gemm", 5, 12),
    ]


def test_a_tpu_in_json(tmp_path):
    events = [lane(3, "/device:TPU:1"), about(3, "thread_name", 2, name="XLA Modules")]
    events += [about(3, "thread_name", 3, name="XLA Ops"), span("jit_f", 1, 9, None, 3, 2)]
    events += [span("while.1", 2, 7, None, 3, 3), span("fusion.2", 3, 2, None, 3, 3)]
    assert imported(tmp_path, events).rows("kind device") == [("other", 1), ("other", 1), ("kernel", 1)]


@pytest.mark.parametrize(("source", "busy"), [("pinned", 0), ("array", 5000)])
def test_xlas_other_copies_may_stay_on_the_host(tmp_path, source, busy):
    details = f"kind_src:{source} kind_dst:pageable size:8 dest:0 async:1"
    copy = span("MemcpyOther", 10, 5, pid=1, tid=14, memcpy_details=details)
    events = [lane(1, "/device:GPU:0"), about(1, "thread_name", 14, name="Stream #14(MemcpyOther)"), copy]
    (tmp_path / "t.json").write_text(json.dumps(events))
    result = report(tmp_path / "t.json")
    assert (result["copies"]["count"], result["gpus"][0]["busy_ns"]) == (1, busy)


def test_an_arrow_may_come_before_the_kernel_it_points_to(tmp_path):
    ends = [{"ph": "s", "tid": 0, "ts": 1}, {"ph": "f", "tid": 107, "ts": 9}]
    arrow = [end | {"name": "launch->kernel", "cat": "flow", "pid": 0, "id": 1} for end in ends]
    trace = imported(tmp_path, [span("mm", 1, 3, "scope", 0, 0), *arrow, span("k", 9, 2, "kernel", 0, 107)])
    assert trace.rows("stream", "flow") == [(None,), (107,)] and trace.one("mm")["kind"] == "marker"


@pytest.mark.parametrize(
    "relabel, ranks",
    [
        (lambda rank, pid: f"[TP{rank:02}] {pid}", [0, 1]),
        (lambda rank, pid: f"rank{rank}_{pid}", [0, 1]),
        (lambda rank, pid: f"{pid} (Rank {rank})", [0, 1]),
        (lambda rank, pid: pid, None),
        (lambda rank, pid: pid + 1000 * rank, None),
    ],
    ids=["bracket", "prefix", "suffix", "no label", "offset"],
)
def test_ranks_in_one_file_keep_their_own_work(tmp_path, relabel, ranks):
    events = []
    for rank in (0, 1):
        trace = Trace(pid=100 + rank).host("cpu_op", "aten::mm", 1, 30).kernel(f"of {rank}", 20, 5, launch=10)
        operator, call, kernel = trace.events
        events += [event | {"pid": relabel(rank, event["pid"])} for event in (operator, kernel, call)]
    trace = imported(tmp_path, {"distributedInfo": {"rank": 0}, "traceEvents": events})
    owners = dict(trace.rows("name pid", "kernel"))
    assert [owners["of 0"], owners["of 1"]] == sorted(pid for (pid,) in trace.rows("pid", "call"))
    assert owners["of 0"] != owners["of 1"] and len(trace.processes) == 2
    if ranks:
        assert [(process["pid"], process["rank"]) for process in trace.processes] == [(100, 0), (101, 1)]


@pytest.mark.parametrize("by_time", [False, True])
def test_joined_ranks_whose_work_cannot_be_told_apart_say_so(tmp_path, by_time):
    joined = Trace()
    for rank in (0, 1):
        joined.events += Trace(pid=100 + rank).kernel("k", 20 + rank, 5, launch=10 + rank).events
    if by_time:
        joined.events.sort(key=lambda event: event["ts"])
    assert ("given to the wrong one" in gputape("report", joined.save(tmp_path / "t.json")).stderr) == by_time


def test_an_end_closes_the_slice_that_it_names(tmp_path):
    edges = ["Ba", "Bb", "Bc", "Ea", "E", "Bd", "Eb", "Eunknown"]
    events = [{"ph": edge[0], "name": edge[1:], "ts": ts, "args": {edge: ts}} for ts, edge in enumerate(edges, 1)]
    assert imported(tmp_path, events).rows("name duration_ns args") == [
        ("a", 3000, {"Ba": 1, "Ea": 4}),
        ("b", 5000, {"Bb": 2, "Eb": 7}),
        ("c", 2000, {"Bc": 3, "E": 5}),
        ("d", 2000, {"Bd": 6, "Eunknown": 8}),
    ]


def test_viztracer_has_a_base_time(tmp_path):
    base = 1_750_000_000 * 10**9
    headings = [{"baseTimeNanoseconds": base}, {"viztracer_metadata": {"baseTimeNanoseconds": base - 9000}}]
    for name, heading in zip("ab", headings, strict=True):
        (tmp_path / name).write_text(json.dumps({"traceEvents": [span("f", 1, 1)]} | heading))
    gputape("merge", tmp_path / "a", tmp_path / "b", "-o", tmp_path / "out.tape")
    assert report(tmp_path / "out.tape")["span_ns"] == 10_000


def buffer_statistics(**counters):
    return {"metadata": {"trace_processor_stats": {"traced_buf": [{"buffer_size": 9} | counters]}}}


@pytest.mark.parametrize(
    "heading, said",
    [
        ({"viztracer_metadata": {"overflow": True}}, "VizTracer's buffer overflowed"),
        ({"viztracer_metadata": {"overflow": False}}, None),
        ({"WARNING": ["Exceeded max GPU buffer count (33 >= 33) - terminating tracing"]}, "Exceeded max GPU"),
        ({"INFO": ["Record counts: Out-of-range = 0, GPU stopped early? = 1"]}, "stopped early"),
        ({"INFO": ["Record counts: Out-of-range = 9, GPU stopped early? = 0"]}, None),
        (buffer_statistics(chunks_discarded=3), "lost events"),
        (buffer_statistics(chunks_discarded=0), None),
        ({"traceEvents": [about(1, "trace_buffer_overflowed", overflowed_at_ts=5)]}, "Chrome's buffer was full"),
        ({"systemTraceEvents": "CPU:3 [LOST 12 EVENTS]\n"}, "LOST 12 EVENTS"),
    ],
)
def test_signs_of_loss_in_json(tmp_path, heading, said):
    trace = imported(tmp_path, {"traceEvents": [span("f", 1, 1)]} | heading)
    assert trace.complete == (not said) and (trace.warned(said) if said else not trace.warnings)


@pytest.mark.parametrize("category, said", [("", ".xplane.pb"), ("Node", "ONNX Runtime")])
def test_a_file_that_is_exactly_at_its_writers_cap(tmp_path, category, said):
    event = f'{{"ph":"X","cat":"{category}","pid":7,"tid":1,"ts":1,"dur":0}},'
    for count in (10**6, 10**6 + 1):
        (tmp_path / "trace").write_text(f"[{json.dumps(lane(7, '/host:CPU'))},{event * count}{{}}]")
        result = gputape("info", "--json", tmp_path / "trace")
        assert (said in result.stderr) == (not json.loads(result.stdout)["complete"]) == (count == 10**6)


PID = 100 << 24


def nsys(path, **tables):
    calls = ["start end globalTid nameId eventClass", (1, 2, PID | 100, 1, 0), (1, 2, PID | 100, 1, 67)]
    return database(path, StringIds=["id value", (1, "cudaFree")], CUPTI_ACTIVITY_KIND_RUNTIME=calls, **tables)


def test_nsys_has_no_call_for_a_backtrace_and_is_busy_in_a_whole_graph(tmp_path):
    graphs = ["start end globalPid graphId", (10, 910, PID, 2)]
    result = report(nsys(tmp_path / "db", CUPTI_ACTIVITY_KIND_GRAPH_TRACE=graphs))
    assert (result["calls"]["count"], result["gpus"][0]["busy_ns"]) == (1, 900)


@pytest.mark.parametrize(
    "text, pid, lost",
    [
        ("Number of incomplete CUPTI events dropped: 17.", PID, True),
        ("Number of incomplete CUPTI events dropped: 0.", PID, False),
        ("Not all CUDA events might have been collected.", PID, True),
        ("Not all CUDA events might have been collected.", 7 << 24, False),
        ("Number of CUDA events collected: 12.", PID, False),
    ],
)
def test_nsys_diagnostics(tmp_path, text, pid, lost):
    trace = Imported(nsys(tmp_path / "db", DIAGNOSTIC_EVENT=["text globalPid", (text, pid)]))
    assert trace.warned(text) == (not trace.complete) == lost


def test_an_empty_file_in_a_folder_is_a_missing_trace(tmp_path):
    (tmp_path / "rank0.json").write_text(json.dumps([span("f", 1, 1)]))
    (tmp_path / "settings.json").write_text('{"a": 1}')
    assert Imported(tmp_path).complete
    (tmp_path / "rank1.json").touch()
    assert not Imported(tmp_path).complete


def test_rows_that_wait_in_a_log_are_missing(tmp_path):
    assert Imported(nsys(tmp_path / "db")).complete
    (tmp_path / "db-wal").write_bytes(b"rows")
    assert not Imported(tmp_path / "db").complete


WORDS = ["x1", "Const", "Placeholder", "model/dense", "cpu", "name", "start_timestamp", "end_timestamp", "kind", "ts"]


def other_protobuf(generator, depth=0):
    """Of some schema whose fields count from 1, as nearly all do."""

    def value():
        leaves = [generator.choice(WORDS), generator.randrange(300), Fixed64(generator.getrandbits(64))]
        return generator.choice(leaves + [other_protobuf(generator, depth + 1)] * 2 if depth < 2 else leaves)

    return message(*((number, value()) for number in range(1, generator.randint(3, 6))))


def strangers(generator):
    def words(count):
        return generator.sample(WORDS, count)

    def listed(item):
        return message(*((1, item()) for _ in range(generator.randint(1, 30))))

    yield listed(lambda: other_protobuf(generator))
    yield listed(lambda: message(*enumerate(words(2), 1)))  # A TensorFlow graph.
    yield gzip.compress(listed(lambda: message((1, 1), (2, 2))) + message((2, other_protobuf(generator))))  # pprof.
    yield message((1, 8), (2, "pytorch"), (7, other_protobuf(generator)))  # An ONNX model.
    yield generator.choice([b"", b"\n", b"\n\x10"]) + generator.randbytes(generator.choice([30, 3000, 70_000]))
    rows = [dict.fromkeys(words(3), 1) | {"ph": generator.randrange(10)} for _ in range(3)]
    yield json.dumps(generator.choice([rows, rows[0], {"traceEvents": rows}])).encode()
    yield f"{','.join(words(4))},my_counter_name\n1,2,3,4,5\n".encode()


@pytest.mark.parametrize("seed", range(25))
def test_no_other_file_passes_for_a_trace(tmp_path, seed):
    generator = random.Random(seed)
    paths = [database(tmp_path / "0", **{generator.choice(["StringIds", "events"]): ["id value", (1, "a")]})]
    for number, content in enumerate(strangers(generator), 1):
        paths.append(tmp_path / str(number))
        paths[-1].write_bytes(content)
    for path in paths:
        said = refusal(path)
        assert f"{path}: unknown format" in said and "rocprofv3" in said
