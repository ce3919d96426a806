"""Putting files on one clock."""

import json
import random

import pytest
from export_support import PID, US, ask_perfetto, call, exported, kernel, marker, process, span, starts, table, write
from harness import gputape, report, shared

S = 10**9
DATE = 1_700_000_000 * S


def trace(folder, name, start, length=100, **facts):
    return write(folder / f"{name}.json", [process(**facts), marker(name, start, length)])


def merged(*arguments):
    """The start of each event, and what merge said."""
    return starts(*arguments), gputape("merge", *arguments, "--format", "csv", "-o", "-").stderr


def test_ranks_are_aligned_by_their_base_times(tmp_path):
    a = write(tmp_path / "a.json", [marker("a", 1000, 900)], baseTimeNanoseconds=DATE)
    b = write(tmp_path / "b.json", [marker("b", 1000, 900)], baseTimeNanoseconds=DATE + 123)
    placed, said = merged(a, b)
    assert placed == {"a": 1000, "b": 1123}
    assert f"aligned with {a} by the real-time clock; its times move by +123 ns" in said and "warning" not in said


def test_the_traces_in_a_folder_are_aligned_too(tmp_path):
    for name, base in [("a", DATE), ("b", DATE + 123)]:
        write(tmp_path / f"{name}.json", [marker(name, 1000, 900)], baseTimeNanoseconds=base)
    assert starts(tmp_path) == {"a": 1000, "b": 1123}


def test_one_boot_uses_its_own_clock_even_if_the_date_was_set(tmp_path):
    a = trace(tmp_path, "a", 500, boot_id="x", monotonic_offset_ns=0, realtime_offset_ns=DATE)
    b = trace(tmp_path, "b", 500, boot_id="x", monotonic_offset_ns=20, realtime_offset_ns=DATE + 3600 * S)
    placed, said = merged(a, b)
    assert placed == {"a": 500, "b": 520} and "by the monotonic clock of the same machine" in said


def test_other_machines_use_the_real_time_clock(tmp_path):
    a = trace(tmp_path, "a", 500, boot_id="x", monotonic_offset_ns=0, realtime_offset_ns=DATE)
    b = trace(tmp_path, "b", 500, boot_id="y", monotonic_offset_ns=0, realtime_offset_ns=DATE + 70)
    assert starts(a, b) == {"a": 500, "b": 570}


def test_a_system_trace_of_the_same_boot_is_recognised_by_its_clocks(tmp_path):
    a = trace(tmp_path, "a", 500, boot_id="x", boottime_offset_ns=40, realtime_offset_ns=DATE + 40)
    b = trace(tmp_path, "b", 560, boottime_offset_ns=0, realtime_offset_ns=DATE + 7)
    placed, said = merged(a, b)
    assert placed == {"a": 500, "b": 520} and "by the boot clock of the same machine" in said


def test_a_file_is_aligned_through_another(tmp_path):
    a = trace(tmp_path, "a", 500, realtime_offset_ns=DATE)
    b = trace(tmp_path, "b", 500, boot_id="x", monotonic_offset_ns=3)
    c = trace(tmp_path, "c", 500, boot_id="x", monotonic_offset_ns=0, realtime_offset_ns=DATE + 10)
    assert starts(a, b, c) == {"a": 500, "b": 513, "c": 510}


@pytest.mark.parametrize(
    ("first", "second", "reason"),
    [
        ({}, {}, "does not say which clock"),
        ({"realtime_offset_ns": DATE}, {}, "does not say which clock"),
        ({"boot_id": "x", "monotonic_offset_ns": 0}, {"boot_id": "y", "monotonic_offset_ns": 0}, "share no clock"),
        ({"realtime_offset_ns": DATE}, {"monotonic_offset_ns": 0}, "share no clock"),
    ],
)
def test_it_refuses_to_guess_and_the_remedy_works(tmp_path, first, second, reason):
    a, b = trace(tmp_path, "a", 500, **first), trace(tmp_path, "b", 530, **second)
    said = gputape("merge", a, b, "-o", tmp_path / "out.json", status=1).stderr
    assert reason in said and f"'--offset {b}=-30ns'" in said and not (tmp_path / "out.json").exists()
    assert starts(a, b, "--offset", f"{b}=-30ns") == {"a": 500, "b": 500}
    assert starts(a, b, "--offset", "a.json=1us") == {"a": 1500, "b": 530}


@pytest.mark.parametrize("facts", [{}, {"monotonic_offset_ns": 0}])
def test_an_overlap_far_from_zero_is_used_with_a_warning(tmp_path, facts):
    a, b = trace(tmp_path, "a", 9000 * S, S, monotonic_offset_ns=0), trace(tmp_path, "b", 9000 * S + 5, S, **facts)
    placed, said = merged(a, b)
    assert placed == {"a": 9000 * S, "b": 9000 * S + 5}
    assert "warning: " in said and "--offset" in said
    assert "warning: " not in merged(a, b, "--offset=b.json=0")[1]


def test_files_that_do_not_meet_in_time_get_a_warning(tmp_path):
    a, b = trace(tmp_path, "a", DATE), trace(tmp_path, "b", DATE + 100 + 2 * S)
    assert f"warning: {b}: begins 2.00 s after the end of {a}" in merged(a, b)[1]


@pytest.mark.parametrize("extension", ["json", "pftrace", "tape"])
def test_an_offset_corrects_one_clock_and_lasts(tmp_path, extension):
    files = [trace(tmp_path, name, 500, realtime_offset_ns=DATE + i) for i, name in enumerate("abcd")]
    gputape("merge", *files[:3], "--offset=b.json=20ns", "-o", tmp_path / f"three.{extension}")
    assert starts(tmp_path / f"three.{extension}", files[3]) == {"a": 500, "b": 521, "c": 502, "d": 503}


@pytest.mark.parametrize(
    ("offsets", "message"),
    [
        (["b.json"], "takes FILE=TIME"),
        (["b.json=soon"], "takes FILE=TIME"),
        (["c.json=1"], "names none of the files"),
        (["b.json=1", "b.json=2"], "two offsets"),
        (["b.json=9000000000"], "over 146 years"),
        (["b.json=4000000000"], "over 146 years"),
    ],
)
def test_a_bad_offset_is_named(tmp_path, offsets, message):
    files = trace(tmp_path, "a", DATE), trace(tmp_path, "b", DATE)
    options = [f"--offset={offset}" for offset in offsets]
    assert message in gputape("merge", *files, *options, "-o", tmp_path / "out.json", status=1).stderr


def test_any_order_of_any_clocks_gives_the_true_spacing(tmp_path):
    chance = random.Random(1)
    for _ in range(10):
        files, truth = [], {}
        for name in "abcde":
            boot = chance.randrange(3)
            booted, zero = DATE - boot * 1000 * S, chance.randrange(DATE, DATE + S)
            truth[name] = DATE + S + chance.randrange(S)
            facts = {"realtime_offset_ns": zero}
            if chance.random() < 0.7:
                facts |= {"boot_id": f"boot{boot}", "monotonic_offset_ns": zero - booted}
            files.append(trace(tmp_path, name, truth[name] - zero, **facts))
        chance.shuffle(files)
        assert len({truth[name] - start for name, start in starts(*files).items()}) == 1


@pytest.mark.parametrize("extension", ["pftrace", "json"])
def test_equal_pids_stay_apart_and_a_system_trace_joins_its_process(tmp_path, extension):
    def rank(name, boot):
        events = [process(boot_id=boot, realtime_offset_ns=DATE), call(US, US, 1), kernel(name, 3 * US, US, 1)]
        return write(tmp_path / f"{name}.json", events)

    running = span("other", "python3", US, 2 * US, gt_cpu=0, gt_category="S")
    system = write(tmp_path / "system.json", [process(boot_id="x", realtime_offset_ns=DATE), running])
    gputape("merge", system, rank("a", "x"), rank("b", "y"), "-o", tmp_path / f"all.{extension}")
    seen = ask_perfetto(
        tmp_path / f"all.{extension}",
        launches="""select work.name, pid from flow join slice work on work.id = slice_in
            join slice s on s.id = slice_out join thread_track t on t.id = s.track_id
            join thread using (utid) join process using (upid) order by 1""",
        processes="select name from process where pid > 0 order by pid",
        running="select tid from sched join thread using (utid) where tid > 0",
    )
    assert seen["launches"] == [("a", PID), ("b", 5_000_000)]
    assert seen["processes"] == [("python3",), (f"python3 (was pid {PID})",)]
    assert seen["running"] == ([(PID,)] if extension == "pftrace" else [])


def test_a_cut_of_a_merge_is_on_the_merged_clock(tmp_path):
    events = [marker(f"m{i}", i * 100 * US, 10 * US) for i in range(5)]
    a = exported(write(tmp_path / "a.json", [process(realtime_offset_ns=DATE), *events]), tmp_path / "a.tape")
    b = exported(
        write(tmp_path / "b.json", [process(realtime_offset_ns=DATE + 200 * US), *events]), tmp_path / "b.tape"
    )
    rows = table(a, b, "--time", "290us-320us")
    assert sorted((row["process"], row["name"], row["start_ns"]) for row in rows) == [
        ("0", "m3", "300000"),
        ("1", "m1", "300000"),
    ]


def test_real_ranks_become_one_tape(tmp_path):
    ranks = [shared(f"traces/kineto-job-rank{rank}.json.gz") for rank in range(2)]
    assert "by the real-time clock" in gputape("merge", *ranks, "-o", tmp_path / "job").stderr
    assert (tmp_path / "job").is_file() and "tape" in gputape("info", tmp_path / "job").stdout
    after = report(tmp_path / "job")
    assert (after["processes"], after["kernels"]["count"], after["kernels"]["total_ns"]) == (2, 2258, 1257545000)
    events = json.loads(gputape("export", tmp_path / "job", "--format=json", "-o", "-").stdout)["traceEvents"]
    assert [e["args"]["rank"] for e in events if e["name"] == "process_name"] == [0, 1]


def test_more_cpus_than_perfetto_has_room_for_all_stay_visible(tmp_path):
    running = span("other", "job", US, US, gt_cpu=3)
    machines = [
        write(tmp_path / f"{boot}.json", [process(boot_id=boot, realtime_offset_ns=DATE), running]) for boot in "abcdef"
    ]
    gputape("merge", *machines, "-o", tmp_path / "all.pftrace")
    seen = ask_perfetto(
        tmp_path / "all.pftrace",
        cpus="select cpu from sched where utid > 0 order by cpu",
        rows="select t.name from slice join track t on t.id = track_id",
    )
    assert seen == {"cpus": [(3,), (259,), (515,), (771,)], "rows": [("CPU 3",)] * 2}


def test_files_without_a_process(tmp_path):
    (tmp_path / "titles.csv").write_text("Kernel_Name,Start_Timestamp,End_Timestamp\n")
    gputape("merge", tmp_path / "titles.csv", tmp_path / "titles.csv", "-o", tmp_path / "out.json")
    assert json.loads((tmp_path / "out.json").read_text())["traceEvents"] == []
