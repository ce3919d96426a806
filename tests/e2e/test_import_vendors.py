"""The vendors' own formats. These files are made up from their published schemas, to reach what
the public samples do not hold."""

import json
import sqlite3
from contextlib import closing

import pytest
from imported import Imported, database, imported, refusal

# Nsight Systems

PID = 1 << 48 | 148 << 24
TID = PID | 150
STRINGS = [
    "id value",
    (70, "gemm<float>"),
    (9, "cudaGraphLaunch_v10000"),
    (3, "cudaStreamGetCaptureInfo_v2_v11030"),
    (4, "step"),
]
WORK = "start end globalPid deviceId streamId correlationId"


def test_nsys(tmp_path):
    trace = Imported(
        database(
            tmp_path / "report.sqlite",
            StringIds=STRINGS,
            CUPTI_ACTIVITY_KIND_KERNEL=[
                f"{WORK} demangledName gridX blockX graphNodeId registersPerThread",
                (30, 45, PID, 1, 7, 5, 70, 4, 128, 2, 32),
            ],
            CUPTI_ACTIVITY_KIND_MEMCPY=[f"{WORK} bytes copyKind", (50, 52, PID, 1, 7, 6, 4096, 2)],
            CUPTI_ACTIVITY_KIND_GRAPH_TRACE=[WORK, (60, 90, PID, 1, 7, 8)],
            CUPTI_ACTIVITY_KIND_RUNTIME=[
                "start end globalTid correlationId nameId returnValue",
                (20, 25, TID, 5, 9, 0),
                (26, 27, TID, 7, 3, 1),
            ],
            NVTX_EVENTS=[
                "start end eventType text textId globalTid domainId",
                (1, None, 75, "NCCL", None, TID, 2),
                (10, 55, 59, None, 4, TID, 2),
                (11, None, 34, "mark", None, TID, 0),
                (12, None, 59, "open", None, TID, 0),
            ],
            SCHED_EVENTS=["start cpu isSchedIn globalTid", (5, 3, 1, TID), (15, 3, 0, TID)],
            PROCESSES=["pid name", (148, "python3"), (1, "init")],
            TARGET_INFO_GPU=["id name", (1, "Test GPU")],
            TARGET_INFO_SESSION_START_TIME=["utcEpochNs", (1779787126655288414,)],
        )
    )
    columns = "name duration_ns device stream correlation grid_x block_x args"
    assert trace.rows(columns, "kernel") == [
        ("gemm<float>", 15, 1, 7, 5, 4, 128, {"registersPerThread": 32}),
        ("CUDA graph 0", 30, 1, 7, 8, None, None, {}),
    ]
    assert "graph" in trace.one("gemm<float>")["flags"]
    assert trace.rows("direction bytes", "copy") == [("DtoH", 4096)]
    assert trace.rows("name thread flags", "call") == [
        ("cudaGraphLaunch", 150, {"launches", "graph"}),
        ("cudaStreamGetCaptureInfo_v2", 150, {"failed"}),
    ]
    assert trace.rows("name category duration_ns flags", "marker") == [
        ("step", "NCCL", 45, set()),
        ("mark", None, 0, {"instant"}),
        ("open", None, 78, {"unfinished"}),
    ]
    assert trace.rows("thread device duration_ns", "scheduled") == [(150, 3, 10)]
    assert [(process["pid"], process["name"], process["realtime_offset_ns"]) for process in trace.processes] == [
        (148, "python3", 1779787126655288414)
    ]
    assert trace.tracks["device", 1] == "Test GPU" and trace.warned("--cuda-graph-trace=node")


def test_a_database_that_is_cut_off(tmp_path):
    rows = [(i, i + 1, 70) for i in range(1, 5001)]
    whole = database(
        tmp_path / "whole", StringIds=STRINGS, CUPTI_ACTIVITY_KIND_KERNEL=["start end demangledName", *rows]
    ).read_bytes()
    trace = imported(tmp_path, whole[: len(whole) // 2 + 100])
    assert 1000 < len(trace.events) < 4000 and trace.warned("cut off") and not trace.complete
    assert trace.rows("start_ns duration_ns") == [(i + 1, 1) for i in range(len(trace.events))]


def test_nothing_in_a_database_runs_and_nothing_is_written(tmp_path):
    path = database(tmp_path / "report", StringIds=STRINGS)
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript("""
            PRAGMA journal_mode = WAL;
            CREATE VIEW CUPTI_ACTIVITY_KIND_MEMCPY AS
                WITH RECURSIVE endless(start) AS (SELECT 1 UNION ALL SELECT start FROM endless) SELECT * FROM endless;
            CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (start, end, demangledName, deviceId AS (7));
            INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (1, 2, 70);
        """)
    before = path.read_bytes()
    assert Imported(path).rows("kind device") == [("kernel", 0)]
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


def test_rpd(tmp_path):
    trace = Imported(
        database(
            tmp_path / "trace.rpd",
            rocpd_string=[
                "id string",
                (1, ""),
                (2, "hipLaunchKernel"),
                (3, "KernelExecution"),
                (4, "saxpy"),
                (5, "UserMarker"),
                (6, "CopyHostToDevice"),
            ],
            rocpd_ustring=["id string", (1, ""), (2, "forward")],
            rocpd_api=["id pid tid start end apiName_id args_id", (1, 30, 31, 10, 12, 2, 1), (2, 40, 41, 5, 50, 5, 2)],
            rocpd_op=[
                "id gpuId queueId start end description_id opType_id",
                (8, 2, 1, 20, 27, 4, 3),
                (9, 2, 1, 30, 31, 1, 6),
            ],
            rocpd_api_ops=["api_id op_id", (1, 8)],
            rocpd_kernelapi=["api_ptr_id gridX workgroupX", (1, 4, 256)],
        )
    )
    assert trace.rows("kind name pid correlation") == [
        ("marker", "forward", 40, None),
        ("call", "hipLaunchKernel", 30, 1),
        ("kernel", "saxpy", 30, 1),
        ("copy", "CopyHostToDevice", 30, None),
    ]
    assert trace.rows("grid_x block_x", "kernel") == [(4, 256)]


# rocprofv3: one run, in each of its formats.

RUN = [
    ("marker", 'say "hi", twice', 900, 100, 900, None),
    ("call", "hipLaunchKernel", 900, 200, 50, 2),
    ("kernel", "saxpy(float*, int)", 900, 300, 77, 2),
    ("copy", "MEMORY_COPY_DEVICE_TO_HOST", 900, 400, 30, 3),
]
API_TITLES = '"Domain","Function","Process_Id","Thread_Id","Correlation_Id","Start_Timestamp","End_Timestamp"\n'
CSV_FILES = {
    "marker_api_trace": API_TITLES
    + '"MARKER_CORE_API","say "hi", twice",900,901,1,100,1000\n'.replace('"hi"', '""hi""'),
    "hip_api_trace": API_TITLES + '"HIP_RUNTIME_API","hipLaunchKernel",900,901,2,200,250\n',
    "kernel_trace": '"Kind","Agent_Id","Stream_Id","Dispatch_Id","Kernel_Name",'
    '"Correlation_Id","Start_Timestamp","End_Timestamp","Workgroup_Size_X","Grid_Size_X"\n'
    '"KERNEL_DISPATCH","Agent 1",5,1,"saxpy(float*, int)",2,300,377,64,1000\n',
    "memory_copy_trace": '"Kind","Direction","Source_Agent_Id","Destination_Agent_Id",'
    '"Correlation_Id","Start_Timestamp","End_Timestamp"\n'
    '"MEMORY_COPY","MEMORY_COPY_DEVICE_TO_HOST","Agent 1","Agent 0",3,400,430\n',
}
COUNTERS_CSV = (
    "Dispatch_Id,Kernel_Name,Counter_Name,Counter_Value,Start_Timestamp,End_Timestamp\n"
    "1,saxpy,WAVES,16,300,377\n1,saxpy,BUSY,0.5,300,377\n"
)


def check_run(trace):
    assert [row for row in trace.rows("kind name pid start_ns duration_ns correlation") if row[0] != "counter"] == RUN
    assert trace.rows("device stream grid_x block_x", "kernel") == [(1, 5, 16, 64)]
    assert trace.rows("device direction", "copy") == [(1, "DtoH")]
    assert trace.rows("thread flags", "call") == [(901, {"launches"})]
    assert len(trace.processes) == 1 and trace.complete


def write_csv_files(folder):
    folder.mkdir(parents=True)
    for name, text in CSV_FILES.items():
        (folder / f"900_{name}.csv").write_text(text)
    (folder / "900_counter_collection.csv").write_text(COUNTERS_CSV)


def test_rocprof_csv_files_of_a_run_join(tmp_path):
    write_csv_files(tmp_path / "out/host")
    check_run(Imported(tmp_path / "out"))
    check_run(Imported(*(tmp_path / "out/host").iterdir()))


def test_rocprof_counters_alone(tmp_path):
    assert imported(tmp_path, COUNTERS_CSV).rows("kind name value") == [
        ("counter", "BUSY", 0.5),
        ("counter", "WAVES", 16),
        ("kernel", "saxpy", None),
    ]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: ("\n" + text + "\n,,,,,,,,,\n").replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace(",", ";").replace("*;", "*,"),
        lambda text: text.replace(",", "\t").replace("*\t", "*,").encode("utf-16"),
        lambda text: text + text.split("\n")[0],
        lambda text: text.rstrip(),
        lambda text: text.replace("\n", "\r"),
    ],
    ids=["Windows", "semicolons", "tabs", "titles twice", "no last newline", "CR"],
)
def test_rocprof_csv_however_it_was_saved(tmp_path, save):
    trace = imported(tmp_path, save(CSV_FILES["kernel_trace"]))
    assert trace.events == imported(tmp_path, CSV_FILES["kernel_trace"]).events and not trace.warnings


@pytest.mark.parametrize("mark", [",", ".", " ", "'", "\u00a0", "\u202f"])
def test_rocprof_csv_with_digits_in_groups(tmp_path, mark):
    row = "k;1_000;12_345_678;1_024\n".replace("_", mark)
    trace = imported(tmp_path, "Kernel_Name;Start_Timestamp;End_Timestamp;Grid_Size_X\n" + row)
    assert trace.rows("start_ns duration_ns") == [(1000, 12_344_678)] and not trace.warnings


def test_rocprof_counter_values_from_a_spreadsheet(tmp_path):
    with_semicolons = COUNTERS_CSV.replace(",", ";").replace(".", ",")
    assert imported(tmp_path, with_semicolons).rows("value", "counter") == [(0.5,), (16,)]
    trace = imported(tmp_path, COUNTERS_CSV.replace("16", '"16,384"').replace("0.5", "#N/A"))
    assert trace.rows("value", "counter") == [(16384,)] and trace.warned("such values were left out: 1")


@pytest.mark.parametrize(
    ("separator", "typed", "number"),
    [
        (",", "16,384.5", 16384.5),
        (",", "1,048,576", 1048576),
        (",", "1.234", 1.234),
        (",", "0,500", None),
        (";", "16.384,5", 16384.5),
        (";", "1\u00a0024", 1024),
        (";", "1.048.576", 1048576),
        (";", "-1,5E-01", -0.15),
        (";", "0.125", 0.125),
        (";", "262.144", None),
        ("\t", "1,024", None),
    ],
)
def test_a_spreadsheet_s_number_is_read_right_or_not_at_all(tmp_path, separator, typed, number):
    titles = ["Kernel_Name", "Counter_Name", "Counter_Value", "grd", "Start_Timestamp", "End_Timestamp"]
    row = ["k", "WAVES", f'"{typed}"', f'"{typed}"', "300", "377"]
    trace = imported(tmp_path, f"{separator.join(titles)}\n{separator.join(row)}\n")

    assert trace.rows("value", "counter") == ([(number,)] if number else [])
    assert trace.rows("args", "kernel") == [({"grd": number or typed},)]
    assert number or trace.warned("line 2: a counter's value is no number")


def test_rocprof_csv_of_different_tables_is_refused(tmp_path):
    for first, second in [("hip_api_trace", "kernel_trace"), ("kernel_trace", "hip_api_trace")]:
        (tmp_path / "trace").write_text(CSV_FILES[first] + CSV_FILES[second])
        assert "line 3: a table with other columns" in refusal(tmp_path / "trace")


def test_rocprof_csv_with_spoilt_cells(tmp_path):
    trace = imported(tmp_path, CSV_FILES["kernel_trace"].replace('"saxpy(float*, int)"', "saxpy(float*, int)"))
    assert not trace.events and trace.warned("line 2: a field is missing or extra")
    trace = imported(tmp_path, CSV_FILES["kernel_trace"].replace("Agent 1", "#REF!"))
    assert len(trace.events) == 1 and trace.warned("line 2: an id or a size is no number")


def test_rocprof_csv_whose_times_a_spreadsheet_rounded(tmp_path):
    (tmp_path / "trace").write_text(CSV_FILES["kernel_trace"].replace("300,377", "8.81933E+15,8.81933E+15"))
    assert "line 2: its times have an exponent" in refusal(tmp_path / "trace")


def test_rocprof_csv_faults(tmp_path):
    row = '"MARKER_CORE_API","a "quoted" word\non two lines",900,901,1,100,1000\n'
    trace = imported(tmp_path, API_TITLES + row + "too,short\n" + row[:-3])
    assert trace.rows("name") == [('a "quoted" word\non two lines',)]
    assert trace.warned("line 4: a field is missing") and trace.warned("cut off")


def record(kind, correlation, start, end, **fields):
    return {
        "kind": kind,
        "operation": 1,
        "thread_id": 901,
        "correlation_id": {"internal": correlation, "external": 0},
        "start_timestamp": start,
        "end_timestamp": end,
        **fields,
    }


DISPATCH = record(
    3,
    2,
    300,
    377,
    stream_id={"handle": 5},
    dispatch_info={"agent_id": {"handle": 71}, "kernel_id": 8, "workgroup_size": {"x": 64}, "grid_size": {"x": 1000}},
)
JSON_RUN = {
    "metadata": {"pid": 900, "node": {"hostname": "node7"}, "command": ["/bin/app", "-x"]},
    "agents": [
        {"id": {"handle": 70}, "type": 1, "gpu_index": -1},
        {"id": {"handle": 71}, "type": 2, "gpu_index": 1, "product_name": "Test GPU"},
    ],
    "counters": [{"id": {"handle": 4}, "name": "WAVES"}],
    "strings": {
        "buffer_records": [
            {"kind": kind, "operations": ["none", name]}
            for kind, name in [
                ("MARKER_CORE_API", "roctxRangePushA"),
                ("HIP_RUNTIME_API", "hipLaunchKernel"),
                ("MEMORY_COPY", "MEMORY_COPY_DEVICE_TO_HOST"),
            ]
        ],
        "marker_api": [{"key": 1, "value": RUN[0][1]}],
    },
    "kernel_symbols": [{"kernel_id": 8, "formatted_kernel_name": RUN[2][1]}],
    "callback_records": {
        "counter_collection": [
            {"dispatch_data": DISPATCH, "records": [{"counter_id": {"handle": 4}, "value": 8.0}] * 2}
        ]
    },
    "buffer_records": {
        "kernel_dispatch": [DISPATCH],
        "hip_api": [record(1, 2, 200, 250, args=[{"name": "stream", "value": "0x5"}])],
        "marker_api": [record(0, 1, 100, 1000)],
        "memory_copy": [record(2, 3, 400, 430, src_agent_id={"handle": 71}, dst_agent_id={"handle": 70}, bytes=64)],
    },
}


@pytest.mark.parametrize("last", ["sorted", *JSON_RUN])
def test_rocprof_json_with_keys_in_any_order(tmp_path, last):
    run = {key: JSON_RUN[key] for key in sorted(JSON_RUN, key=lambda key: key == last)}
    trace = imported(tmp_path, json.dumps({"rocprofiler-sdk-tool": [run]}, sort_keys=last == "sorted"))
    check_run(trace)
    assert trace.rows("name value", "counter") == [("WAVES", 16)]
    assert trace.one("hipLaunchKernel")["args"] == {"stream": "0x5"}
    assert (trace.processes[0]["name"], trace.processes[0]["host"], trace.tracks["device", 1]) == (
        "app",
        "node7",
        "Test GPU",
    )


def test_rocprof_json_of_counters_alone_and_cut_off(tmp_path):
    assert imported(tmp_path, {"rocprofiler-sdk-tool": [JSON_RUN | {"buffer_records": {}}]}).rows("kind") == [
        ("counter",),
        ("kernel",),
    ]
    text = json.dumps({"rocprofiler-sdk-tool": [JSON_RUN]})
    trace = imported(tmp_path, text[: text.index('"hip_api"') + 30])
    assert trace.rows("kind") == [("counter",), ("kernel",)] and trace.warned("cut off") and not trace.complete


def test_a_run_in_two_formats_counts_once(tmp_path):
    write_csv_files(tmp_path / "out")
    (tmp_path / "out/900_results.json").write_text(json.dumps({"rocprofiler-sdk-tool": [JSON_RUN]}))
    check_run(Imported(tmp_path / "out"))


@pytest.mark.parametrize("schema", [3, 4])
def test_rocpd(tmp_path, schema):
    times = "pid tid agent_id stream_id start end" if schema == 3 else "track_id start_id end_id"

    def during(start, end):
        return (900, 901, 1, 5, start, end) if schema == 3 else (1, start + 1, end + 1)

    tables = {
        "string": [
            "id string",
            (1, "MARKER_CORE_RANGE_API"),
            (2, "HIP_RUNTIME_API_EXT"),
            (3, "roctxThreadRangeA"),
            (4, "hipLaunchKernel"),
            (5, RUN[3][1]),
        ],
        "info_process": ["id pid command nid", (900, 900, "/bin/app -x", 6)],
        "info_node": ["id hostname", (6, "node7")],
        "info_agent": ["id type type_index", (0, "CPU", 0), (1, "GPU", 1)],
        "info_kernel_symbol": ["id display_name", (8, RUN[2][1])],
        "event": [
            "id category_id stack_id extdata",
            (1, 1, 1, json.dumps({"message": RUN[0][1]})),
            (2, 2, 2, "{}"),
            (3, None, 2, "{}"),
            (4, None, 3, "{}"),
        ],
        "arg": ["event_id name value", (2, "stream", "0x5")],
        "track": ["id pid tid agent_id stream_id", (1, 900, 901, 1, 5)],
        "timestamp": ["id value", *((time + 1, time) for time in (100, 200, 250, 300, 377, 400, 430, 1000))],
        "region": [f"{times} name_id event_id", (*during(100, 1000), 3, 1), (*during(200, 250), 4, 2)],
        "kernel_dispatch": [
            f"{times} kernel_id event_id workgroup_size_x grid_size_x",
            (*during(300, 377), 8, 3, 64, 1000),
        ],
        "memory_copy": [
            f"{times} name_id event_id size src_agent_id dst_agent_id",
            (*during(400, 430), 5, 4, 64, 1, 0),
        ],
    }
    trace = Imported(
        database(tmp_path / "900_results.db", **{f"rocpd_{name}_00a1_b2": rows for name, rows in tables.items()})
    )
    check_run(trace)
    assert trace.one("hipLaunchKernel")["args"] == {"stream": "0x5"}
    assert (trace.processes[0]["name"], trace.processes[0]["host"]) == ("app", "node7")


# rocm-profiler

ATP = """TraceFileVersion=3.2
Application=/bin/app
=====CodeXL hsa API Trace Output=====
77
2
HSA_STATUS_SUCCESS = hsa_init (  )
HSA_STATUS_SUCCESS = hsa_amd_memory_async_copy ( dst=0x1;size=4096;num_dep_signals=0 )
=====CodeXL hsa Timestamp Output=====
77
2
2    hsa_init                    100      150
128  hsa_amd_memory_async_copy   200      210    220    260
=====ocl Timestamp Output=====
78
1
59 clEnqueueNDRangeKernel 270 275 4592 CL_COMMAND_NDRANGE_KERNEL \
271 272 280 290 3 0x1 0 0x2 gfx900 0x3 blur {1024,64} {16,4}
=====hsa Kernel Timestamp Output=====
2
f(int&comma;&nbsp;int) 0x5 300 377 gfx900 {12} 2 1 HSA_PACKET_TYPE_KERNEL_DISPATCH 0 \
{workgroup_size_x=64,grid_size_x=128}
                       gfx900 {12} 2 1 HSA_PACKET_TYPE_BARRIER_AND 1 {header=0}
=====Perfmarker Output=====
77
4
clBeginPerfMarker   my&nbsp;step   90   Default
clBeginPerfMarker   unnamed        95   Default
clEndPerfMarkerEx   99   named  late
clEndPerfMarker     400
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_atp(tmp_path, newline):
    trace = imported(tmp_path, ATP.replace("\n", newline))
    assert trace.rows("name category duration_ns", "marker") == [("my step", "Default", 310), ("named", "late", 4)]
    assert trace.rows("name thread correlation", "call") == [
        ("hsa_init", 77, None),
        ("hsa_amd_memory_async_copy", 77, 1),
        ("clEnqueueNDRangeKernel", 78, 2),
    ]
    assert trace.rows("start_ns duration_ns bytes correlation", "copy") == [(220, 40, 4096, 1)]
    assert trace.rows("name duration_ns device stream grid_x block_x", "kernel") == [
        ("blur", 10, 0, 3, 64, 16),
        ("f(int, int)", 77, 1, 2, 2, 64),
    ]
    assert trace.one("hsa_init")["args"] == {"result": "HSA_STATUS_SUCCESS"}
    assert trace.complete and not trace.warnings


def test_atp_that_is_cut_off(tmp_path):
    trace = imported(tmp_path, ATP[: ATP.index("377") + 2])
    assert trace.rows("name", "kernel") == [("blur",)] and trace.warned("cut off") and not trace.complete
