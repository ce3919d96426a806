"""When tracing is on, and which calls it keeps."""

import gzip
import json
import random

import pytest
from harness import counts, gputape, program, report, run
from scripted import THREAD_STRIDE, Kept, kept, running, traced

OFF = "tracing was off for part of the run"


def test_a_plain_run_has_no_gap_and_no_warning(tmp_path):
    tape = kept(tmp_path, [], "calls=3")
    assert (tape.numbers(), tape.names("other"), tape.warnings) == ([1, 2, 3], [], [])
    assert report(tmp_path / "run.tape")["selective"] is False


@pytest.mark.parametrize("options", [["--stop-at", "2"], ["--exclude-calls", "clCreateKernel"]])
def test_reports_never_pass_a_part_for_the_whole(tmp_path, options):
    traced(tmp_path, options, "calls=1 kernel=x")
    assert "is part of a run" in gputape("report", tmp_path / "run.tape").stdout
    for name in ("copy.json", "copy.pftrace", "copy.tape"):
        gputape("export", tmp_path / "run.tape", "-o", tmp_path / name)
        assert report(tmp_path / name)["selective"] is True


def test_host_functions_follow_the_switch(tmp_path):
    options = ["--functions", "^mark_often", "--start-disabled"]
    assert kept(tmp_path, options, "marks=1 start marks=1 marks=1 stop marks=1").names("function") == ["mark_often"] * 2


def test_the_program_starts_and_stops_and_the_tape_says_when(tmp_path):
    result = traced(tmp_path, ["--start-disabled"], "calls=2 ask start start calls=2 ask stop calls=1 start calls=1")
    tape = Kept(tmp_path)
    assert result.stdout == "tracing 0\ntracing 1\n"
    assert tape.numbers() == [3, 4, 6]
    assert tape.rows("name")[0] == tape.rows("name")[3] == ("tracing off",)
    gap, before, after = tape.events[3], tape.events[2], tape.events[4]
    assert before["start_ns"] < gap["start_ns"] < gap["start_ns"] + gap["duration_ns"] < after["start_ns"]
    assert tape.warned(OFF) and tape.complete


def test_without_a_tracer_the_calls_do_nothing():
    assert run(program("control_script"), "start", "ask", "stop", "macros").stdout == "tracing 0\n"


def test_the_programs_calls_can_be_ignored(tmp_path):
    assert kept(tmp_path, ["--ignore-program-control"], "calls=1 stop calls=1").numbers() == [1, 2]


def test_a_run_that_never_starts_says_so(tmp_path):
    tape = kept(tmp_path, ["--start-disabled"], "calls=2 mark=a")
    assert tape.rows("name") == [("tracing off",)] and tape.warned("never switched on")


def test_a_kill_while_off_still_shows_the_gap(tmp_path):
    tape = kept(tmp_path, [], "calls=1 stop calls=1 kill", status=-9)
    assert tape.numbers() == [1] and "unfinished" in tape.one("tracing off")["flags"] and tape.warned(OFF)


@pytest.mark.parametrize(
    ("start", "stop"),
    [
        ("hipProfilerStart", "hipProfilerStop"),
        ("hipProfilerStart", "hipProfilerEnd"),
        ("roctxProfilerResume:0", "roctxProfilerPause:0"),
        ("amdtResumeProfiling:1", "amdtStopProfiling:3"),
    ],
)
def test_other_tools_calls_switch_too(tmp_path, start, stop):
    script = f"calls=1 call={start} calls=1 call=amdtStopProfiling:4 calls=1 call={stop} calls=1"
    assert traced(tmp_path, ["--start-disabled"], script).stdout == "returned 0\n" * 3
    assert Kept(tmp_path).numbers() == [2, 3]


def test_markers_belong_to_the_moment_when_they_begin(tmp_path):
    script = "push=early begin=b mark=m1 start end push=inner pop mark=m2 pop push=late begin=open stop pop end mark=m3"
    assert kept(tmp_path, ["--start-disabled"], script).names("marker") == ["inner", "m2", "late", "open"]


def test_gpu_work_belongs_to_the_moment_of_its_launch(tmp_path):
    script = "open gate launch=2 start launch=3 stop launch=1 release read start read"
    assert traced(tmp_path, ["--start-disabled"], script).stdout == "read 6\nread 6\n"
    tape = Kept(tmp_path)
    launches = [event["correlation"] for event in tape.events if event["name"] == "clEnqueueNDRangeKernel"]
    assert [correlation for (correlation,) in tape.rows("correlation", "kernel")] == launches
    assert (len(launches), len(tape.names("copy")), tape.names("allocation")) == (3, 1, [])


def test_a_gap_is_not_reported_as_gpu_idle_time(tmp_path):
    traced(tmp_path, ["--start-disabled"], "open launch=1 read start launch=1 read stop sleep=300 start launch=1 read")
    (gpu,) = report(tmp_path / "run.tape")["gpus"]
    gap = max(duration for (duration,) in Kept(tmp_path).rows("duration_ns", "other")[1:])
    kernels = Kept(tmp_path).rows("start_ns", "kernel")
    assert gap >= 300e6 and gpu["idle_ns"] < kernels[1][0] - kernels[0][0] - gap / 2


def test_a_recording_replays_whatever_is_left_out(tmp_path):
    options = ["--start-at", "13", "--stop-at", "15", "--exclude-calls", "clEnqueueNDRangeKernel"]
    traced(tmp_path, options, "open launch=5 read launch=1 read", verb="record")
    assert counts(report(tmp_path / "run.tape")["calls"]) == {}
    replayed = json.loads(gputape("replay", "--json", tmp_path / "run.tape").stdout)
    assert (replayed["launches"], replayed["readbacks"]["compared"], replayed["readbacks"]["different"]) == (6, 2, 0)


def test_launches_and_kernels_are_kept_together_while_another_thread_switches(tmp_path):
    tape = kept(tmp_path, [], "open launch=1 flicker launch=3000 read")
    launches = {event["correlation"] for event in tape.events if event["name"] == "clEnqueueNDRangeKernel"}
    assert launches and launches == {correlation for (correlation,) in tape.rows("correlation", "kernel")}


def test_a_forked_child_goes_on_as_its_parent_was(tmp_path):
    assert kept(tmp_path, [], "calls=1 stop fork calls=1 start calls=1").numbers() == [1, 3]
    assert kept(tmp_path, ["--start-disabled"], "calls=1 start fork calls=1").numbers() == [2]


def test_the_control_thread_keeps_no_program_alive(tmp_path):
    assert kept(tmp_path, [], "calls=1 pthread_exit", timeout=20).numbers() == [1]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--start-at", "1.3", "--stop-at", "1.6"], [3, 4, 5]),
        (["--start-at", "7,2", "--stop-at", "4", "--stop-at", "8"], [2, 3, 7]),
        (["--stop-at", "3"], [1, 2]),
        (["--start-at", "8"], [8, 9]),
        (["--stop-at", "3", "--start-at", "8"], [1, 2, 8, 9]),
    ],
)
def test_points_keep_exactly_the_calls_between_them(tmp_path, options, expected):
    assert kept(tmp_path, options, "calls=9").numbers() == expected


@pytest.mark.parametrize("seed", range(3))
def test_points_are_exact_on_threads_that_race(tmp_path, seed):
    chance, starts, stops, expected = random.Random(seed), [], [], []
    for thread in range(1, 5):
        points = sorted(chance.sample(range(2, 1500), 4))
        for start, stop in (points[:2], points[2:]):
            starts.append(f"{thread}.{start}")
            stops.append(f"{thread}.{stop}")
            expected += range(thread * THREAD_STRIDE + start, thread * THREAD_STRIDE + stop)
    options = ["--start-at", ",".join(starts), "--stop-at", ",".join(stops)]
    assert kept(tmp_path, options, "threads=4,1500").numbers() == expected


def test_threads_without_points_follow_those_with(tmp_path):
    tape = kept(tmp_path, ["--start-at", "1.2", "--stop-at", "1.3"], "calls=1 threads=1,1 calls=1 threads=2,2 calls=2")
    assert tape.numbers() == [2, THREAD_STRIDE + 1, THREAD_STRIDE + 2, 2 * THREAD_STRIDE + 1, 2 * THREAD_STRIDE + 2]


def test_a_start_on_one_thread_and_a_stop_on_another(tmp_path):
    tape = kept(tmp_path, ["--start-at", "2.2", "--stop-at", "1.3"], "calls=1 threads=1,3 calls=3")
    assert tape.numbers() == [2, THREAD_STRIDE + 2, THREAD_STRIDE + 3]


def test_points_number_calls_as_print_does_whatever_is_filtered(tmp_path):
    script = "open calls=3"
    log = traced(tmp_path, ["--print"], script).stderr
    (number,) = (line.split()[0] for line in log.splitlines() if "num_events=2," in line)
    assert kept(tmp_path, ["--start-at", number, "--exclude-calls", "clCreate*"], script).numbers() == [2, 3]


def test_a_point_that_is_never_reached_is_named(tmp_path):
    assert kept(tmp_path, ["--start-at", "3.1"], "calls=2").warned("the start point 3.1 was never reached")


def test_delay_and_duration_keep_one_stretch(tmp_path):
    tape = kept(tmp_path, ["--delay", "400ms", "--duration", "300ms"], ["calls=1", "sleep=10"] * 110)
    numbers = tape.numbers()
    assert numbers == list(range(numbers[0], numbers[-1] + 1)) and numbers[-1] < 110
    times = [event["start_ns"] for event in tape.events if event["kind"] == "call"]
    assert len(numbers) <= 60 and 100e6 < times[-1] - times[0] < 600e6


def test_a_delay_counts_from_the_launch_and_not_from_the_first_call(tmp_path):
    assert kept(tmp_path, ["--delay", "100ms"], "sleep=150 calls=2").numbers() == [1, 2]
    assert kept(tmp_path, ["--duration", "100ms"], "sleep=150 calls=2").numbers() == []
    assert kept(tmp_path, ["--delay", "1000"], "calls=2").numbers() == []


def test_a_duration_follows_each_start(tmp_path):
    script = "calls=1 sleep=300 start calls=1 sleep=600 calls=1"
    assert kept(tmp_path, ["--start-disabled", "--duration", "200ms"], script).numbers() == [2]


def test_control_switches_a_running_program(tmp_path):
    tape = tmp_path / "run.tape"
    with running(
        tmp_path, ["--start-disabled"], "calls=1 wait calls=2 wait calls=1 fork calls=1 wait calls=1"
    ) as go_on:
        assert gputape("control", tape, "start").stdout == "tracing is on in 1 process\n"
        go_on()
        assert gputape("control", tape, "stop").stdout == "tracing is off in 1 process\n"
        go_on()
        assert gputape("control", tape, "start").stdout == "tracing is on in 2 processes\n"
    assert Kept(tmp_path).numbers() == [2, 3, 6]
    assert not [path for path in tape.iterdir() if path.is_symlink()]
    assert "the run has ended" in gputape("control", tape, "start", status=1).stderr


def test_control_reaches_a_process_whose_workers_have_all_ended(tmp_path):
    with running(tmp_path, [], "threads=1,1 sleep=150 wait threads=1,2"):
        assert "is off in 1 process" in gputape("control", tmp_path / "run.tape", "stop").stdout
    assert Kept(tmp_path).numbers() == [THREAD_STRIDE + 1]


def test_control_reaches_a_process_before_its_first_call(tmp_path):
    with running(tmp_path, [], "wait calls=2"):
        assert "will be off" in gputape("control", tmp_path / "run.tape", "stop").stdout
    assert Kept(tmp_path).numbers() == []


def test_control_explains_what_it_cannot_switch(tmp_path):
    (tmp_path / "file").write_text("x")
    for path, cause in (("none", "No such file"), ("file", "not a folder"), (".", "not the tape of")):
        assert cause in gputape("control", tmp_path / path, "start", status=1).stderr
    assert "'start' or 'stop'" in gputape("control", tmp_path, "pause", status=1).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--include-calls", "clwaitforevents"], {"clWaitForEvents"}),
        (["--include-calls", "clCreateK*,clWait*"], {"clWaitForEvents", "clCreateKernel"}),
        (["--include-calls", "^cl(Create|Wait)", "--exclude-calls", "*Events"], {"clCreateKernel"}),
        (["--exclude-calls", "*"], set()),
    ],
)
def test_filters(tmp_path, options, expected):
    tape = kept(tmp_path, options, "calls=1 kernel=x call=clFinish:0")
    assert set(tape.names("call")) == expected and tape.warned("some calls were filtered out")


def test_a_name_does_not_choose_longer_ones(tmp_path):
    tape = kept(tmp_path, ["--exclude-calls", "clCreateKernelsInProgram,clCreateContext"], "kernel=x")
    assert tape.names("call") == ["clCreateKernel"] and not tape.warnings


def test_a_filtered_launch_keeps_its_kernel(tmp_path):
    traced(tmp_path, ["--exclude-calls", "clEnqueue*"], "open launch=2 read")
    totals = report(tmp_path / "run.tape")
    assert counts(totals["kernels"]) == {"add": 2} and "clEnqueueNDRangeKernel" not in counts(totals["calls"])


LIST = "# left out\n\n  clWaitForEvents  \nCLFINISH # too"


@pytest.mark.parametrize(
    "content",
    [
        LIST.encode(),
        LIST.replace("\n", "\r\n").encode("utf-8-sig"),
        LIST.replace("\n", "\r\n").encode("utf-16"),
        LIST.replace("\n", "\r").encode(),
        gzip.compress(LIST.encode()),
        b'"clWaitForEvents",\n"clFinish",\n',
        "clWaitForEvents\u00a0\n\ufeffclFinish\u200b\n".encode(),
    ],
    ids=["plain", "bom-crlf", "utf-16", "cr", "gzip", "csv", "pasted"],
)
def test_a_list_as_people_save_it(tmp_path, content):
    (tmp_path / "list").write_bytes(content)
    tape = kept(tmp_path, ["--exclude-calls-from", tmp_path / "list"], "calls=1 kernel=x call=clFinish:0")
    assert tape.names("call") == ["clCreateKernel"]


def test_a_list_may_leave_out_calls_of_an_unknown_api(tmp_path):
    (tmp_path / "list").write_text("zeCommandListAppendLaunchKernel\nclWaitForEvents\n")
    assert "list:1: gputape traces no call" in traced(tmp_path, ["--exclude-calls-from", tmp_path / "list"], "").stderr


@pytest.mark.parametrize(
    ("options", "content", "message"),
    [
        (["--exclude-calls", "clFinsh"], "", "did you mean 'clFinish'?"),
        (["--include-calls", "EnqueueRead"], "", "write '*EnqueueRead*'"),
        (["--include-calls", "zz*"], "", "matches no call"),
        (["--include-calls", "(" * 300 + "c" + ")+" * 300], "", "no regular expression"),
        (["--include-calls", "cl(Get"], "", "no regular expression"),
        (["--exclude-calls-from", "list"], "clFlush\r\nclFinsh\r\n", "list:2: gputape traces no call named 'clFinsh'"),
        (["--include-calls-from", "list"], "# nothing\n", "list names no call"),
        (["--include-calls-from", "list"], "\x7fELF\0\0\1", "list:1: not text"),
        (["--include-calls-from", "absent"], "", "absent: cannot open"),
        (["--start-at", "1.0"], "", "--start-at: '1.0' is not THREAD.CALL"),
        (["--stop-at", "1.2,-3"], "", "--stop-at: '-3' is not"),
        (["--stop-at", "1.99999999999999999999"], "", "is not THREAD.CALL"),
        (["--start-at", "5", "--stop-at", "1.5"], "", "1.5 is both a start and a stop"),
        (["--duration", "-1"], "", "--duration cannot be negative"),
        (["--print-color", "pink"], "", "not 'pink'"),
    ],
)
def test_mistakes_are_found_before_the_program_runs(tmp_path, options, content, message):
    (tmp_path / "list").write_text(content, newline="")
    result = traced(tmp_path, options, "ask", status=1, cwd=tmp_path)
    assert message in result.stderr and result.stdout == "" and not (tmp_path / "run.tape").exists()
