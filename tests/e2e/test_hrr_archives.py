"""AMD's HRR archives: describing, repairing and exporting them, and replaying them on the simulated device."""

import json
import os
import random
import struct

import pytest
from amd_tools import stand_in
from harness import BUILD, counts, gputape, program, report, run, shared
from hip_device import Hip
from made_archive import HOST, NO_HASH, TABLES, Archive, hash_of, kernel_name, pointer, record, value
from scenes import scene

DATA, OTHER, PINNED = 0x7100_0000_0000, 0x7100_0020_0000, 0x7100_0040_0000
STREAM, SIDE, EVENT, GRAPH, EXECUTABLE, MODULE = range(0x5000, 0x5600, 0x100)
ITEMS = 100


def floats(start):
    return struct.pack(f"<{ITEMS}f", *range(start, start + ITEMS))


def playback(*arguments, **options):
    return stand_in("hrr-playback", *arguments, **options)


def advance(archive, address=DATA, **options):
    archive.launch("advance", pointer(address), value("i", ITEMS), **{"grid": 2, **options})


def begin(root, table="4a", code=b"no code", **options):
    archive = Archive(root, table, **options)
    archive.code = archive.store(code, is_code=True)
    archive.call("hipModuleLoadData", MODULE, HOST, *archive.code, 0)
    archive.call("hipMalloc", DATA, 4096)
    archive.upload(DATA, floats(0))
    return archive


def plain(root, table="4a", **options):
    archive = begin(root, table, **options)
    for _ in range(3):
        advance(archive, code=archive.code)
    archive.call("hipDeviceSynchronize", thread=8)
    archive.expect(DATA, floats(3))
    archive.call("hipFree", DATA)
    return archive


def test_the_hash_is_the_documented_one():
    assert "{:016x}{:016x}".format(*hash_of(b"abc")) == "e71fa2190541574b7770914aaa4fe3c7"


@pytest.mark.parametrize("table", TABLES)
def test_every_id_has_its_name_and_no_record_of_the_right_size_is_too_short(tmp_path, table):
    rows = [line.split("\t") for line in shared("notes/hrr-event-ids.tsv").read_text().splitlines()]
    rows = [row for row in rows if row[0] == table and row[3] != "var"]
    archive = Archive(tmp_path, table)
    archive.records = [record(int(row[1]), index, bytes(int(row[3]))) for index, row in enumerate(rows)]
    log = playback(archive.close(), "--info", "--events").stdout.split("Event Log:\n")[1].splitlines()[1:]
    assert [line.split()[3] for line in log] == [row[2] for row in rows]
    # Version 4 loses the structures that these take, and a fill of no element size is malformed.
    assert all(any(word in line for word in ("Graph", "Memset3D", "Launch")) for line in log if "short" in line)


@pytest.mark.parametrize("table", TABLES)
def test_info_and_events(tmp_path, table):
    archive = plain(tmp_path, table)
    random.Random(1).shuffle(archive.records)
    result = playback(archive.close(), "--info", "--events")
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert lines[2:9] == [
        "Complete: yes (clean shutdown)",
        "Recovered: 9 events",
        "Events: 9",
        "Kernels: 3",
        "Blobs: 2",
        "Code Objects: 1",
        "Threads: 2",
    ]
    assert {"hipMemcpy 2", "2 advance [2,1,1] [64,1,1] 0", "advance 3"} <= set(lines)
    assert [line.split(" ", 3)[3] for line in lines[-9:-5]] == [
        f"hipModuleLoadData mod={MODULE:#x}",
        f"hipMalloc handle={DATA:#x} size=4096",
        f"hipMemcpy dst={DATA:#x} src={HOST:#x} size=400 kind=1",
        f"hipModuleLaunchKernel stream=0x0 advance [2,1,1]/[64,1,1] args=2 arg[0]=ptr:{DATA:#x}",
    ]
    assert not result.stderr


def test_a_root_lists_its_processes_and_reports_cover_them(tmp_path):
    root = tmp_path / "run.hrr"
    plain(root, pid=20, parent=30).close(ending=b"")
    plain(root, "12", pid=30).close()
    (root / "manifest.json").write_text('{"version": 1, "processes": []}')
    lines = [line.split() for line in playback(root, "--info").stdout.splitlines()]
    assert ["Owner", "PID:", "30"] in lines
    assert [line[:5] for line in lines[-3:-1]] == [["20", "30", "NO", "9", "2"], ["30", "1", "yes", "9", "2"]]
    assert "Kernels:      3" in playback(root, "--info", "--process", "30").stdout
    assert "--process: 20 (pid-20" in gputape("replay", root, status=1).stderr

    summary = report(root)
    assert (summary["processes"], summary["complete"], summary["copies"]["bytes"]) == (2, False, 1600)
    assert (counts(summary["kernels"]), counts(summary["calls"])["hipMalloc"]) == ({"advance": 6}, 2)
    assert "HRR archive" in gputape("info", root / "pid-30" / "events.bin").stdout
    gputape("export", root, "-o", tmp_path / "run.json")
    events = json.loads((tmp_path / "run.json").read_text())["traceEvents"]
    assert [event["args"]["grid"] for event in events if event.get("name") == "advance"] == [[2, 1, 1]] * 6


@pytest.mark.parametrize("repair", [lambda path: playback(path, "--repair"), lambda path: gputape("repair", path)])
def test_repair_keeps_whole_records_and_the_original(tmp_path, repair):
    archive = plain(tmp_path)
    whole = archive.header() + b"".join(archive.records)
    archive.records.reverse()
    folder = archive.close(ending=record(1, 9, bytes(44))[:50])
    torn = archive.events.read_bytes()
    assert "trailing torn record discarded" in playback(folder, "--info").stdout

    repair(tmp_path)
    assert archive.events.read_bytes() == whole + struct.pack("<HQ16xI2xQ4s", 0xFFFF, 9, 44, 9, b"HEOF")
    assert (folder / "events.bin.damaged").read_bytes() == torn
    facts = {"pid": 100, "parent_pid": 1, "complete": True, "event_count": 9, "blob_count": 2}
    assert json.loads((folder / "manifest.json").read_text()) == {**facts, "metadata": {"a": [1]}}
    assert json.loads((tmp_path / "manifest.json").read_text())["processes"] == [facts]
    assert "needs no repair" in repair(tmp_path).stdout
    assert [report(path)["complete"] for path in (tmp_path, folder, archive.events)] == [False] * 3


def test_missing_events_are_counted(tmp_path):
    archive = plain(tmp_path)
    del archive.records[3:5]
    assert (report(archive.close())["lost"], report(tmp_path)["complete"]) == (2, False)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"EHRR\4", "ends inside its header"), (b"EHRR\7\0\0\0", "HRR version 7"), (b"ELF\0\4\0\0\0", "offset 0")],
)
def test_a_bad_header_is_named(tmp_path, content, message):
    (tmp_path / "events.bin").write_bytes(content)
    for option in ("--info", "--repair", "--timing"):
        assert message in playback(tmp_path, option, status=1).stderr
    assert (tmp_path / "events.bin").read_bytes() == content


@pytest.mark.parametrize("level", [0, 1, 2])
def test_no_blob_comes_from_outside_the_archive(tmp_path, level):
    archive = plain(tmp_path / "run")
    blob = archive.path_of(hash_of(floats(0)))
    moved = [blob, *blob.parents][level]
    moved.rename(tmp_path / "outside")
    moved.symlink_to(tmp_path / "outside")
    stderr = gputape("replay", archive.close(), status=1).stderr
    assert "event 2 (hipMemcpy)" in stderr
    assert "could lead out of the archive" in stderr


def test_a_blob_that_is_a_pipe_or_too_short_is_an_error(tmp_path):
    archive = plain(tmp_path)
    blob = archive.path_of(hash_of(floats(0)))
    blob.write_bytes(b"short")
    assert "has 5 bytes" in gputape("replay", archive.close(), status=1).stderr
    blob.unlink()
    os.mkfifo(blob)
    assert "not a plain file" in gputape("replay", tmp_path, status=1, timeout=20).stderr


def test_a_kernel_without_sound_code_is_an_error(tmp_path):
    archive = begin(tmp_path)
    advance(archive)
    stderr = gputape("replay", archive.close(), status=1).stderr
    assert "no code in the archive has the kernel 'advance'; some code cannot be read" in stderr


def test_mutated_archives_crash_nothing(tmp_path):
    chance, files = random.Random(7), []
    for table in ("4a", "12"):
        archive = plain(tmp_path / table, table)
        archive.close()
        for number in range(100):
            content = bytearray(archive.events.read_bytes())
            for _ in range(chance.randint(1, 6)):
                content[chance.randrange(8, len(content))] = chance.choice([0, 1, 255, chance.randrange(256)])
            files.append(tmp_path / f"{table}-{number}")
            files[-1].write_bytes(content)
    run(program("fuzz_hrr"), *files)


def test_the_capture_variable_names_a_recording(tmp_path):
    command = ["sh", "-c", 'echo "[$HIP_HRR_CAPTURE_OUTPUT]"; exec "$@"', "sh", *scene("launches", 2)]
    result = gputape("record", "--", *command, env={"HIP_HRR_CAPTURE_OUTPUT": tmp_path / "named"}, cwd=tmp_path)
    assert result.stdout.startswith("[]\n")
    assert report(tmp_path / "named")["kernels"]["count"] == 2


@pytest.fixture
def hip():
    return Hip("system")


@pytest.fixture
def code():
    return program("module.co").read_bytes()


def outcome(result):
    return result["verdict"], result["complete"], result["launches"], result["readbacks"]["compared"]


@pytest.mark.parametrize("table", TABLES)
def test_replay(tmp_path, hip, code, table):
    archive = plain(tmp_path, table, code=code)
    random.Random(2).shuffle(archive.records)
    result = hip.replay(archive.close())
    assert outcome(result) == ("match", True, 3, 1)
    assert all("pointers are translated" in line for line in result["stderr"].splitlines())


def test_hrr_playback_passes_and_fails(tmp_path, hip, code):
    folder = plain(tmp_path, code=code).close()
    command = [BUILD / "compat" / "hrr-playback", folder]
    passed = run(*command, **hip.options()).stdout
    assert "[HRR] Archive : 9 events, 3 kernels, 2 blobs, 1 code objects" in passed
    assert "1 pass (1 exact, 0 within tol), 0 fail, 0 skipped\n[HRR] PASS" in passed
    replacement = f"advance={program('module_step_2.hsaco')}"
    assert "[HRR] FAIL" in run(*command, "--replace-kernel", replacement, **hip.options(status=1)).stdout


def test_replay_of_bundles_streams_boxes_and_registered_memory(tmp_path, hip, code):
    archive = Archive(tmp_path)
    archive.call("__hipRegisterFatBinary", *archive.store(code), len(code))
    archive.call("hipSetDevice", 0)
    archive.call("hipMalloc", DATA, 4096)
    archive.call("hipMalloc", OTHER, 4096)
    for stream in (STREAM, SIDE):
        archive.call("hipStreamCreateWithFlags", stream, 1)
    archive.call("hipEventCreate", EVENT)
    archive.call("hipMemcpyAsync", DATA, HOST, 400, 1, STREAM, *archive.store(floats(0)))
    advance(archive, stream=STREAM)
    archive.call("hipEventRecord", EVENT, STREAM)
    archive.call("hipStreamWaitEvent", SIDE, EVENT, 0)
    advance(archive, stream=SIDE, grid=64, how="hipExtModuleLaunchKernel")
    archive.call("hipStreamSynchronize", SIDE)
    archive.call("hipStreamDestroy", SIDE)
    archive.call("hipMemcpyDtoD", OTHER, DATA, 400, *NO_HASH)
    archive.expect(OTHER, floats(2)[:256] + floats(1)[256:])

    archive.call("hipMemsetD32", OTHER, 0x2E2E2E2E, 4)
    archive.call("hipMemcpy2D", OTHER, 8, HOST, 5, 3, 2, 1, *archive.store(b"abc--def"), *NO_HASH)
    archive.expect(OTHER, b"abc.....def.....")
    archive.call("hipMemcpy2D", HOST, 4, OTHER, 8, 2, 2, 2, *NO_HASH, *archive.store(b"ab??de"))

    archive.call("hipHostRegister", HOST, 400, 0, *archive.store(floats(50)))
    archive.call("hipHostGetDevicePointer", PINNED, HOST, 0)
    advance(archive, PINNED)
    archive.expect(PINNED, floats(51))
    archive.call("hipGetLastError")
    assert outcome(hip.replay(archive.close())) == ("match", True, 3, 4)


def test_replay_of_a_captured_graph(tmp_path, hip, code):
    archive = begin(tmp_path, code=code)
    for stream in (STREAM, SIDE):
        archive.call("hipStreamCreateWithFlags", stream, 0)
    archive.call("hipStreamBeginCapture", STREAM, 0)
    advance(archive, stream=STREAM)
    archive.call("hipEventRecord", EVENT, STREAM)
    archive.call("hipStreamWaitEvent", SIDE, EVENT, 0)
    advance(archive, stream=SIDE)
    archive.call("hipStreamEndCapture", STREAM, GRAPH)
    archive.call("hipGraphInstantiateWithFlags", EXECUTABLE, GRAPH, 0)
    archive.expect(DATA, floats(0))
    for _ in range(3):
        archive.call("hipGraphLaunch", EXECUTABLE, STREAM)
    advance(archive, stream=SIDE, address=DATA + 2048)
    archive.expect(DATA, floats(6))
    assert outcome(hip.replay(archive.close())) == ("match", True, 4, 2)
    assert counts(report(tmp_path)["kernels"]) == {"advance": 7}


def test_replay_of_built_graphs_and_snapshots_of_the_newest_version(tmp_path, hip, code):
    archive = begin(tmp_path, "12", code=code)
    no_dependencies = [0, 0, HOST, b"", 0, 0]
    fill = struct.pack("<QI4xQQI4xQ", DATA, 4, 1, 0, 0x40000000, ITEMS)
    shape = struct.pack("<3I4x2Q3I4xQI4x", 64, 1, 1, 0, HOST, 2, 1, 1, HOST, 0)
    arguments = struct.pack("<H", 2) + pointer(DATA) + value("i", ITEMS)
    archive.call("hipGraphCreate", GRAPH, 0)
    archive.call("hipGraphAddMemsetNode", 1, GRAPH, *no_dependencies, fill, 1)
    tail = kernel_name("advance", archive.code) + arguments
    archive.call("hipGraphAddKernelNode", 2, GRAPH, *no_dependencies, shape, 1, tail=tail)
    archive.call("hipGraphInstantiateWithFlags", EXECUTABLE, GRAPH, 0)
    archive.call("hipGraphLaunch", EXECUTABLE, 0)
    archive.expect(DATA, struct.pack("<f", 3) * ITEMS)

    archive.call("hipHostMalloc", PINNED, 4096, 0)
    advance(archive, PINNED + 512, snapshots=[(PINNED, 512, floats(70))])
    archive.expect(PINNED + 512, floats(71))
    assert outcome(hip.replay(archive.close())) == ("match", True, 2, 2)
    assert (report(tmp_path)["kernels"]["count"], report(tmp_path)["memsets"]["count"]) == (2, 1)


def test_what_a_replay_lacks_is_said(tmp_path, hip, code):
    archive = plain(tmp_path, code=code)
    for _ in range(2):
        archive.call("hipMemcpyToSymbol", HOST, HOST, 4, 0, 1)
    archive.upload(OTHER, b"nowhere")
    result = hip.replay(archive.close(ending=b""))
    assert outcome(result) == ("match", False, 3, 1)
    for sign in ("hipMemcpyToSymbol, 2 times", "hipMemcpy, 1 time: it uses memory", "no trailer"):
        assert sign in result["stderr"]


def test_a_damaged_blob_leaves_a_replay_incomplete(tmp_path, hip, code):
    archive = plain(tmp_path, code=code)
    with archive.path_of(hash_of(floats(0))).open("ab") as blob:
        blob.write(b"!")
    assert outcome(hip.replay(archive.close())) == ("match", False, 3, 1)
