"""The lines, exit codes and variables of hrr-playback that people's scripts depend on."""

import re
import struct

import pytest
from harness import BUILD, run
from made_tape import INVENTED, SOURCE, STREAM, Tape, counting_tape, i32, i64, ints


def playback(*arguments, **options):
    return run(BUILD / "compat/hrr-playback", *arguments, **options)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "made.tape"


def lines(text, start):
    return [line for line in text.splitlines() if line.startswith(start)]


def test_the_summary(path):
    result = playback(counting_tape().write(path), "--timing")
    assert re.sub(r"\d+\.\d ms|(?<=Device  : ).*", "X", result.stdout) == (
        "[HRR] Archive : 16 events, 3 kernels, 1 blobs, 1 code objects\n"
        "[HRR] Threads : 1 captured\n"
        "[HRR] Device  : X\n"
        "[HRR] Mode    : single-threaded\n"
        "\n"
        "[HRR] -- Replay summary ------------------------------\n"
        "[HRR]   Wall time      : X\n"
        "[HRR]   Threads used   : 1\n"
        "[HRR]   Kernels launched: 3\n"
        "[HRR]   Graphs launched : 0\n"
        "[HRR]   GPU kernel time : X\n"
        "[HRR]   GPU graph time  : X\n"
        "[HRR]   GPU total time  : X\n"
        "[HRR]   D2H checks     : 1 pass (1 exact, 0 within tol), 0 fail, 0 skipped\n"
        "[HRR] PASS\n"
    )


def test_info_needs_no_gpu(path, tmp_path):
    counting_tape(21).write(path)
    stdout = playback("--info", "--repair", "--events", path, env={"OCL_ICD_VENDORS": tmp_path}).stdout
    assert stdout.startswith(
        f"HRR Archive: {path}\n{'=' * 40}\n"
        "Complete:     yes (clean shutdown)\n"
        "Recovered:    34 events\n"
        "Events:       34\n"
        "Kernels:      21\n"
        "Blobs:        1\n"
        "Code Objects: 1\n"
        "Threads:      1\n"
        "\n"
        "Event Type Breakdown:\n"
        "  Type                   Count\n"
        "  ----                   -----\n"
    )
    assert f"  19   {'add':50} [4,1,1]         [1,1,1]         0\n  ... and 1 more\n\n" in stdout
    assert f"  {'add':60} 21\n\nEvent Log:\n" in stdout
    assert f"  9      1          10               allocate               handle={INVENTED:#x} size=16\n" in stdout
    assert f"stream=0x1 add [4,1,1]/[1,1,1] args=2 arg[0]=ptr:{INVENTED:#x}\n" in stdout


def test_a_cut_off_tape_is_said_to_be_and_is_repaired(path):
    counting_tape().write(path)
    assert "needs no repair" in playback(path, "--repair").stdout
    path.write_bytes(path.read_bytes()[:-3])
    assert "events kept, clean trailer + manifest written\n" in playback(path, "--repair").stdout
    assert "needs no repair" in playback(path, "--repair").stdout


def test_tracing_and_progress(path):
    counting_tape(5).write(path)
    stderr = playback(path, "--trace-kernels", "--trace-sync", "--progress-kernels", 2, "--verbose").stderr
    assert lines(stderr, "[HRR launch]")[1] == (
        '[HRR launch] seq=12 kernel=2 launch=EXT grid=[4,1,1] block=[1,1,1] shared=0 args=2 snapshots=0 name="add"'
    )
    assert not lines(stderr, "[HRR sync")
    assert re.findall(r"\[HRR progress\] elapsed_s=\d+\.\d seq=\d+ kernels=(\d)", stderr) == ["1", "2", "4"]
    assert "[HRR] Event 9: allocate\n" in stderr

    variables = {"TRACE_KERNELS": "0", "TRACE_SYNC": "1", "PROGRESS_KERNELS": "5", "PROGRESS_SECONDS": "soon"}
    environment = {f"HIP_HRR_REPLAY_{name}": value for name, value in variables.items()}
    stderr = playback(path, "--sync-after-launch", "--progress-kernels", 1, env=environment).stderr
    assert lines(stderr, "[HRR sync")[:2] == [
        '[HRR sync begin] seq=11 kernel=1 name="add"',
        "[HRR sync done] seq=11 kernel=1 status=success",
    ]
    assert lines(stderr, "[HRR progress]")[1].endswith('kernels=5 d2h_pass=0 d2h_fail=0 d2h_attempted=0 last="add"')
    assert not lines(stderr, "[HRR launch]") and "PROGRESS_SECONDS=soon is ignored" in stderr
    assert len(lines(playback(path, "--progress-seconds", "1ns").stderr, "[HRR progress]")) == 5


def test_the_tolerance_is_on_unless_a_variable_says_otherwise(path):
    tape = Tape()
    data = tape.allocate(4)
    tape.upload(data, struct.pack("<f", 1.0005))
    tape.expect(data, struct.pack("<f", 1))
    assert "1 pass (0 exact, 1 within tol), 0 fail" in playback(tape.write(path)).stdout
    for environment in ({"HIP_HRR_D2H_EXACT": "1"}, {"HIP_HRR_D2H_ATOL": "0", "HIP_HRR_D2H_RTOL": "1e-6"}):
        stdout = playback(path, env=environment, status=1).stdout
        assert stdout.endswith("0 pass (0 exact, 0 within tol), 1 fail, 0 skipped\n[HRR] FAIL\n")


def test_a_tape_or_a_filter_with_nothing_to_run_fails(path, tmp_path):
    assert playback(Tape().write(path), status=1).stdout.endswith("--info shows what it holds)\n[HRR] FAIL\n")
    assert "contains 'x'" in playback(counting_tape().write(tmp_path / "t"), "--kernel-filter=x", status=1).stderr


def test_divergence_stops_with_2_and_no_summary(path):
    tape = Tape()
    data = tape.allocate(4)
    for _ in range(70):
        tape.expect(data, b"\x7f\x77\x7f\x77")
    result = playback(tape.write(path), status=2)
    assert "64 of 64 read-backs" in result.stderr and "summary" not in result.stdout
    assert "70 fail" in playback(path, env={"HIP_HRR_REPLAY_DIVERGENCE_ABORT": "0"}, status=1).stdout


def test_a_filter_and_a_replacement(path, tmp_path):
    tape = counting_tape(2, total=0)
    data = tape.allocate(4)
    tape.launch("poke", data, i64(0))
    file = tmp_path / "idle.cl"
    file.write_bytes(SOURCE.replace(b"+= amount", b"+= 0"))
    result = playback(tape.write(path), "--kernel-filter", "ok", "--replace-kernel", f"add={file}", "--trace-kernels")
    assert result.stdout.count(f"[HRR] Replacing kernel 'add' with {file} (symbol add)\n") == 1
    assert "Kernels launched: 1\n" in result.stdout and " 2 pass (2 exact" in result.stdout
    assert len(lines(result.stderr, "[HRR launch]")) == 4
    file.write_text("nonsense")
    assert "PASS" not in playback(path, "--replace-kernel", f"add={file}", status=1).stdout


def test_the_watchdog_and_skipped_waits(path):
    """The kernel ends only when the upload, which was recorded after a wait for it, has run."""
    tape = Tape()
    tape.op("stream", 2)
    flag = tape.allocate(4)
    tape.launch("spin", flag, i64(1))
    tape.op("sync", STREAM, 1)
    tape.upload(flag, ints(1), stream=2)
    environment = {"POCL_MAX_PTHREAD_COUNT": 4}
    limited = {**environment, "HIP_HRR_REPLAY_SYNC_WATCHDOG_MS": "200"}
    stderr = playback(tape.write(path), "--sync-watchdog-ms", 0, env=limited, status=124).stderr
    assert "[HRR][WATCHDOG] the limit is 200 ms\n" in stderr and "[HRR][WATCHDOG] culprit: launch 0, spin\n" in stderr
    playback(path, "--skip-device-sync", env=environment)
    playback(path, "--skip-device-sync", "--sync-after-event", env=limited, status=124)


def test_threads(path):
    tape = counting_tape()
    tape.thread = 2
    tape.launch("add", tape.allocate(4), i32(1))
    result = playback(tape.write(path), "--multi-thread", "--verbose")
    assert "Mode    : multi-threaded\n" in result.stdout and "Threads used   : 2\n" in result.stdout
    assert "[HRR] T2 [17] launch\n" in result.stderr


def test_usage(path):
    result = playback("--help")
    assert not result.stdout and result.stderr.startswith("usage: hrr-playback ")
    assert "usage: hrr-playback" in playback(status=1).stderr
    assert "did you mean '--timing'" in playback(path, "--timng", status=1).stderr
    assert "whole number" in playback(path, "--progress-kernels", "x", status=1).stderr
