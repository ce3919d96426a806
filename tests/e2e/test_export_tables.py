"""The CSV, SQLite and .atp exports."""

import json
import re
import sqlite3

import pytest
from export_support import ODD_NAMES, PID, call, event, exported, kernel, marker, process, span, table, write
from harness import ROOT, gputape, report, shared

EVENTS = [
    process(rank=1, command="python3 train.py --fast", gpu_name_0="Model GPU", realtime_offset_ns=5),
    kernel("_Z5saxpyif", 300, 50, 1, grid=[4, 2, 1], block=[128, 1, 1], registers=32),
    call(100, 20, 1),
    call(130, 10, 2, "cudaMemcpyAsync"),
    kernel("Memcpy DtoH", 400, 30, 2, category="gpu_memcpy", bytes=4096),
    marker("outer step", 50, 500),
    marker("inner", 60, 10),
    span("cpu_op", "aten::add", 90, 40),
    event("C", "", "loss", 600, args={"value": 0.1}),
]


@pytest.fixture
def source(tmp_path):
    return write(tmp_path / "in.json", EVENTS)


@pytest.fixture
def odd(tmp_path):
    events = [kernel(name, 10 * i, 5, **{name: name}) for i, name in enumerate([*ODD_NAMES, "two\nlines", "');--"])]
    return write(tmp_path / "odd.json", events)


def test_csv_has_a_row_for_each_event_in_order(source):
    rows = table(source)
    assert [int(row["start_ns"]) for row in rows] == [50, 60, 90, 100, 130, 300, 400, 600]
    assert {column: value for column, value in rows[5].items() if value} == {
        **{"kind": "kernel", "name": "saxpy(int, float)", "category": "kernel", "start_ns": "300", "duration_ns": "50"},
        **{"process": "0", "pid": str(PID), "rank": "1", "thread": str(PID), "device": "0", "stream": "7"},
        **{"correlation": "1", "launch_start_ns": "100", "args": '{"registers":32}'},
        **{"grid_x": "4", "grid_y": "2", "grid_z": "1", "block_x": "128", "block_y": "1", "block_z": "1"},
    }
    assert (rows[6]["bytes"], rows[6]["direction"], rows[7]["value"]) == ("4096", "DtoH", "0.1")


def test_csv_keeps_names_as_text(odd):
    assert [row["name"] for row in table(odd)] == [
        *["</script>", "'=cmd()", "\\x1b[31mred", "a\\cuda\\__init__.py", 'say "hi", twice'],
        *["bad\\x01\ufffdbyte", "two\nlines", "');--"],
    ]


def test_sqlite_keeps_names_as_text(odd, tmp_path):
    database = sqlite3.connect(exported(odd, tmp_path / "out.db"))
    names = [name.replace("\udcff", "\ufffd") for name in [*ODD_NAMES, "two\nlines", "');--"]]
    rows = database.execute("select name, args from kernels order by id").fetchall()
    assert [(name, json.loads(args)) for name, args in rows] == [(name, {name: name}) for name in names]


def test_sqlite_holds_the_rows_of_the_csv_and_the_catalog(source, tmp_path):
    database = sqlite3.connect(exported(source, tmp_path / "out.sqlite"))
    cursor = database.execute("select * from events order by id")
    columns = [column for column, *_ in cursor.description][1:]
    cells = [["" if cell is None else str(cell) for cell in row[1:]] for row in cursor]
    assert [dict(zip(columns, row, strict=True)) for row in cells] == table(source)
    assert database.execute("select * from processes").fetchall() == [
        (0, PID, 1, "python3", "python3 train.py --fast", "", 1, 0, None, 5)
    ]
    assert ("device", 0, None, 0, "Model GPU") in database.execute("select * from tracks").fetchall()
    assert database.execute("pragma integrity_check").fetchall() == [("ok",)]


def test_sqlite_records_that_its_source_was_cut_off(source, tmp_path):
    source.write_bytes(source.read_bytes()[:-40])
    database = sqlite3.connect(exported(source, tmp_path / "out.sqlite"))
    assert database.execute("select complete from processes").fetchall() == [(0,)]
    assert str(source) in database.execute("select text from warnings").fetchone()[0]


def test_the_documented_schema_and_queries_are_true(source, tmp_path):
    page = (ROOT / "docs/analysis/exporting.md").read_text()
    database = sqlite3.connect(exported(source, tmp_path / "out.sqlite"))
    for (name,) in database.execute("select name from sqlite_master where type != 'index'").fetchall():
        assert f"`{name}`" in page
        for _, column, *_ in database.execute(f"pragma table_info({name})"):
            assert f"`{column}`" in page, (name, column)
    answers = [database.execute(sql).fetchall() for sql in re.findall(r"```sql\n(.*?)```", page, re.DOTALL)]
    assert answers == [
        [("saxpy(int, float)", 1, 50)],
        [("saxpy(int, float)", "cudaLaunchKernel", 200)],
        [("outer step", 50, 50)],
        [("DtoH", 4096, pytest.approx(4096 / 30))],
        [("saxpy(int, float)", 32)],
    ]


def test_sqlite_totals_of_a_real_trace_are_those_of_report(tmp_path):
    source = shared("traces/kineto-job-rank0.json.gz")
    database = sqlite3.connect(exported(source, tmp_path / "out.sqlite"))
    expected = report(source)
    for view in ["kernels", "copies", "calls", "markers", "functions"]:
        totals = database.execute(f"select count(*), total(duration_ns) from {view}").fetchone()
        assert totals == (expected[view]["count"], expected[view]["total_ns"])


def test_atp_has_the_rows_that_its_readers_expect(source, tmp_path):
    result = gputape("export", source, "-o", tmp_path / "out.atp")
    header, *parts = re.split(r"=====(.*)=====\n", (tmp_path / "out.atp").read_text())
    sections = {
        name: [line.split() for line in body.splitlines()] for name, body in zip(parts[::2], parts[1::2], strict=True)
    }
    assert header.startswith("TraceFileVersion=3.2\n") and "\nApplicationArgs=train.py --fast\n" in header
    assert [" ".join(row) for row in sections.pop("hsa API Trace Output")] == [
        *[str(PID), "3", "cudaLaunchKernel ( )", "cudaMemcpyAsync ( )"],
        "HSA_STATUS_SUCCESS = hsa_amd_memory_async_copy"
        " ( size=4096;src_agent={0,Model&nbsp;GPU};dst_agent={4294967295,Host} )",
    ]
    assert sections.pop("hsa Timestamp Output")[2:] == [
        ["-1", "cudaLaunchKernel", "100", "120"],
        ["-1", "cudaMemcpyAsync", "130", "140"],
        ["128", "hsa_amd_memory_async_copy", "130", "130", "400", "430"],
    ]
    count, (name, _, *dispatch, packet) = sections.pop("hsa Kernel Timestamp Output")
    assert (count, name) == (["1"], "saxpy(int&comma;&nbsp;float)")
    assert dispatch == ["300", "350", "Model&nbsp;GPU", "{0}", "7", "0", "HSA_PACKET_TYPE_KERNEL_DISPATCH", "0"]
    assert "workgroup_size_x=128," in packet and "grid_size_x=512," in packet
    assert sections == {
        "Perfmarker Output": [
            *[[str(PID)], ["4"]],
            ["clBeginPerfMarker", "outer&nbsp;step", "50", "user_annotation"],
            ["clBeginPerfMarker", "inner", "60", "user_annotation"],
            *[["clEndPerfMarker", "70"], ["clEndPerfMarker", "550"]],
        ]
    }
    assert "2 events were left out" in result.stderr


def test_atp_keeps_each_name_on_its_line(odd, tmp_path):
    text = exported(odd, tmp_path / "out.atp").read_bytes().decode()
    count, *rows = text.split("Kernel Timestamp Output=====\n")[1].splitlines()
    assert int(count) == len(rows) == report(tmp_path / "out.atp")["kernels"]["count"] == len(ODD_NAMES) + 2
    assert {len(row.split()) for row in rows} == {11} and "\x1b" not in text


def test_atp_keeps_markers_that_cross_apart(tmp_path):
    source = write(tmp_path / "in.json", [marker("A", 0, 5), marker("B", 3, 4)])
    rows = table(exported(source, tmp_path / "out.atp"))
    assert [(row["name"], row["start_ns"], row["duration_ns"]) for row in rows] == [("A", "0", "5"), ("B", "3", "4")]


@pytest.mark.parametrize("extension", ["atp", "csv"])
def test_crlf_changes_only_the_ends_of_lines(source, tmp_path, extension):
    plain = exported(source, tmp_path / f"plain.{extension}").read_bytes()
    assert b"\r" not in plain
    assert exported(source, tmp_path / f"dos.{extension}", "--crlf").read_bytes() == plain.replace(b"\n", b"\r\n")
