"""Where a trace comes from: files, pipes, folders and archives, compressed or not."""

import gzip
import io
import json
import os
import random
import subprocess
import tarfile
import threading
import zipfile
from itertools import chain

import pytest
import zstandard
from harness import GPUTAPE, gputape, report, run
from imported import Imported, database, imported, refusal
from skips import Skip


def trace_of(count, name="k", **facts):
    lengths = random.Random(1)
    events = [{"ph": "X", "cat": "cpu_op", "name": "op", "pid": 5, "tid": 5, "ts": 1, "dur": 1}]
    events += [
        {"ph": "X", "cat": "kernel", "name": name, "ts": 9 * i + 1, "dur": lengths.randrange(8000) / 1000}
        for i in range(count)
    ]
    return json.dumps({**facts, "traceEvents": events}).encode()


# Large enough to fill several windows and to be inflated on a second thread.
TRACE = trace_of(20000)
TOTAL = sum(round(event["dur"] * 1000) for event in json.loads(TRACE)["traceEvents"][1:])


def zstd(content):
    return subprocess.run(["zstd", "-c"], input=content, capture_output=True, check=True).stdout


def quick_gzip(content):
    return gzip.compress(content, 1)


PACKINGS = {
    "plain": lambda content: content,
    "gzip": quick_gzip,
    "gzip in members": lambda content: (
        quick_gzip(content[:99]) + quick_gzip(b"") + quick_gzip(content[99:]) + bytes(512)
    ),
    "gzip twice": lambda content: quick_gzip(quick_gzip(content)),
    "zstd": zstd,
    "zstd in frames": lambda content: b"\x50\x2a\x4d\x18\0\0\0\0" + zstd(content[:99]) + zstd(content[99:]),
}


def piped(content):
    return json.loads(gputape("report", "--json", "-", input=content, errors=None).stdout)


@pytest.mark.parametrize("packing", PACKINGS)
def test_from_a_file_or_a_pipe(tmp_path, packing):
    packed = PACKINGS[packing](TRACE)
    (tmp_path / "misnamed.csv").write_bytes(packed)
    for result in report(tmp_path / "misnamed.csv"), piped(packed):
        assert (result["kernels"]["count"], result["kernels"]["total_ns"], result["complete"]) == (20000, TOTAL, True)


@pytest.mark.parametrize("packing", ["plain", "gzip"])
def test_formats_that_are_read_out_of_order_come_through_pipes_too(tmp_path, packing):
    (tmp_path / "trace").write_bytes(trace_of(3))
    gputape("export", tmp_path / "trace", "-o", tmp_path / "out.tape")
    database(
        tmp_path / "nsys",
        StringIds=["id value", (1, "k")],
        CUPTI_ACTIVITY_KIND_KERNEL=["start end demangledName", *[(1, 2, 1)] * 3],
    )
    for content in (
        (tmp_path / "out.tape").read_bytes(),
        (tmp_path / "nsys").read_bytes(),
        zipped({"a.json": trace_of(3)}),
    ):
        assert piped(PACKINGS[packing](content))["kernels"]["count"] == 3


def test_a_fifo_serves_a_command_that_reads_twice(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    writer = threading.Thread(target=(tmp_path / "fifo").write_bytes, args=[trace_of(30)], daemon=True)
    writer.start()
    assert report(tmp_path / "fifo", "--time", "0-1")["kernels"]["count"] == 30
    writer.join()


@pytest.mark.parametrize("packing", ["gzip", "zstd"])
def test_compressed_data_that_is_cut_off(tmp_path, packing):
    packed = PACKINGS[packing](TRACE)
    (tmp_path / "trace").write_bytes(packed[: len(packed) // 2])
    result = gputape("report", "--json", tmp_path / "trace")
    assert "the compressed data is cut off" in result.stderr
    assert 5000 < json.loads(result.stdout)["kernels"]["count"] < 11000 and not json.loads(result.stdout)["complete"]


def test_a_wrong_checksum_is_said(tmp_path):
    packed = bytearray(gzip.compress(trace_of(3)))
    packed[-6] ^= 1
    trace = imported(tmp_path, bytes(packed))
    assert trace.warned("the gzip data is damaged") and not trace.complete


@pytest.mark.parametrize(
    "content, cause",
    [
        (b"", "the file is empty"),
        (gzip.compress(b" \n"), "the file is empty"),
        (b"hello\n", "unknown format; gputape reads tapes, Nsight"),
        (b"\nSome notes that begin with a blank line.\n" * 3000, "unknown format"),
        (random.Random(1).randbytes(100_000), "unknown format"),
        (b'{"name": "a package"}', "it is JSON, but holds no trace events"),
        (b'[{"x": 1}, {"x": 2}]', "it is JSON, but holds no trace events"),
        (b'{"schemaVersion": 1, "dev', "cut off before its first event"),
        (b"NVIDIA Tegra Profiler Report 2024", "nsys export --type sqlite"),
        (b"\x1f\x8b\x08", "cut off"),
        (b'```json\n[{"ph": "X", "ts": 1}]\n```', "from line 2 it looks like Chrome JSON"),
        (b"Run 7\r\n\r\nKernel_Name,Start_Timestamp\r\n", "from line 3 it looks like rocprof CSV"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_trace_is_refused_by_name(tmp_path, content, cause):
    (tmp_path / "input").write_bytes(content)
    message = refusal(tmp_path / "input")
    assert cause in message and str(tmp_path / "input") in message


def bomb(path, pieces):
    with zstandard.open(path, "wb") as file:
        for piece in pieces:
            file.write(piece)
    return path


def test_a_small_file_fills_neither_memory_nor_the_disk(tmp_path):
    filler = b"x" * (1 << 20)
    events = (b'{"ph": "X", "ts": 1, "name": "%d%s"},' % (number, filler) for number in range(270))
    assert "its names pass the limit of 256 MiB" in refusal(bomb(tmp_path / "names", chain([b"["], events)))
    database = bomb(tmp_path / "database", [b"SQLite format 3\0", *[filler] * 80])
    assert "it unpacks to more than the limit of 64 MiB" in refusal(database)


def test_paths_that_cannot_be_read(tmp_path):
    assert "No such file" in refusal(tmp_path / "missing")
    (tmp_path / "package.json").write_text('{"name": "x"}')
    assert "is a directory that holds no tape and no trace" in refusal(tmp_path)
    assert "not one from Nsight Systems" in refusal(database(tmp_path / "other", people=["name", ("x",)]))


def test_an_unreadable_file(tmp_path):
    (tmp_path / "secret").write_bytes(trace_of(1))
    (tmp_path / "secret").chmod(0)
    # Root reads any file, unless it gives that up.
    as_a_user = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    probe = run(*as_a_user, "test", "!", "-r", tmp_path / "secret", status=None)
    Skip.DENIED.when(probe.returncode, "giving up the right to read any file")
    assert (
        "secret: cannot open: Permission denied"
        in run(*as_a_user, GPUTAPE, "report", tmp_path / "secret", status=1).stderr
    )


def test_an_endless_pipe_of_something_else_is_not_drained():
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as source:
        assert "standard input: unknown format" in refusal("-", stdin=source.stdout)
        source.kill()


def test_ranks_with_one_pid_stay_apart(tmp_path):
    paths = [tmp_path / f"rank{rank}.pt.trace.json" for rank in range(2)]
    for rank, path in enumerate(paths):
        path.write_bytes(trace_of(1, f"of {rank}", distributedInfo={"rank": rank}))
    assert report(*paths)["processes"] == 2
    assert Imported(tmp_path).rows("name pid rank", "kernel") == [("of 0", 5, 0), ("of 1", 5, 1)]


def zipped(members, method=zipfile.ZIP_DEFLATED):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return out.getvalue()


def zipped64(members):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 1)
        return zipped(members, zipfile.ZIP_STORED)


def tarred(members):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w:gz") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return out.getvalue()


def test_an_archive_is_read_again_for_arguments_and_counted_once(tmp_path):
    kernel = {"ph": "X", "cat": "kernel", "name": "k", "pid": 0, "tid": 7, "ts": 1, "dur": 2}
    send = {"ph": "X", "cat": "cuda_runtime,mpi", "name": "MPI_Send", "ts": 5, "dur": 2, "args": {"bytes": 4}}
    members = {"0.json": json.dumps([kernel] * 2), "1.json": json.dumps([kernel, send, kernel])}
    (tmp_path / "in.zip").write_bytes(zipped(members))
    result = report(tmp_path / "in.zip")
    assert (result["kernels"]["count"], result["calls"]["count"]) == (4, 1)


@pytest.mark.parametrize("pack", [zipped, zipped64, tarred])
def test_hltv(tmp_path, pack):
    # Made up from the layout that public scripts read: no real file was available.
    enqueue = {"ph": "X", "name": "enqueue", "pid": 1, "tid": 1, "ts": 4, "dur": 2, "args": {"recipeName": "r0"}}
    raw = {"prof-data/bin/0.bin": random.Random(1).randbytes(70_001), "prof-data/config/prof_config.json": b'{"a": 1}'}
    trace = imported(
        tmp_path, pack(raw | {"prof-data/host/host_trace.json": json.dumps({"traceEvents": [enqueue]}).encode()})
    )
    assert trace.rows("kind flags args") == [("call", {"launches", "graph"}, {"recipeName": "r0"})]
    assert trace.warned("no public specification and was not read")
    (tmp_path / "raw.hltv").write_bytes(pack(raw))
    assert "only raw Gaudi device data, which has no public specification" in refusal(tmp_path / "raw.hltv")


def test_damage_in_a_zip_is_said(tmp_path):
    whole = zipped({"a.json": trace_of(3, "first"), "b.json": trace_of(3)}, zipfile.ZIP_STORED)
    assert imported(tmp_path, whole).complete
    trace = imported(tmp_path, whole.replace(b"first", b"f1rst"))
    assert trace.warned("bad CRC") and not trace.complete
    (tmp_path / "bzip2").write_bytes(zipped({"a.json": trace_of(3)}, zipfile.ZIP_BZIP2))
    assert "unpack it and name the trace" in refusal(tmp_path / "bzip2")


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_archives_that_are_cut_off(tmp_path, pack):
    trace = imported(tmp_path, pack({"a.json": trace_of(3000)})[:-5000])
    assert 1000 < len(trace.events) < 3000 and trace.warned("cut off") and not trace.complete


def test_a_folder_of_traces_says_that_it_leaves_its_tapes_out(tmp_path):
    kernel = {"ph": "X", "cat": "kernel", "name": "k", "ts": 1, "dur": 1, "pid": 0, "tid": 7}
    (tmp_path / "mixed").mkdir()
    (tmp_path / "mixed/a.json").write_text(json.dumps([kernel]))
    assert gputape("report", tmp_path / "mixed").stderr == ""

    gputape("trace", "-q", "-o", tmp_path / "mixed/b.tape", "--", "true")
    assert "left out the tapes" in gputape("report", tmp_path / "mixed").stderr


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_with_no_byte_order_mark_is_named(tmp_path, encoding):
    (tmp_path / "trace").write_bytes(trace_of(3).decode().encode(encoding))
    assert "save it as UTF-8" in refusal(tmp_path / "trace")
