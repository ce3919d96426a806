"""Perfetto's protobuf, written here field by field and checked against Perfetto's own reader."""

import zlib

import pytest
from harness import perfetto
from imported import Fixed64, imported, message, refusal, varint

BEGIN, END, INSTANT, COUNTER = 1, 2, 3, 4
PROCESS, THREAD, STREAM, SERIES = 100, 101, 102, 103
REALTIME, MONOTONIC, MONOTONIC_RAW, BOOTTIME, OWN_CLOCK = 1, 3, 5, 6, 64


def packet(*fields, sequence=1):
    return message((1, message(*fields, (10, sequence))))


def track(uuid, *fields):
    return packet((60, message((1, uuid), *fields)))


def event(time, kind, *fields, more=(), sequence=1):
    return packet((8, time), (11, message((9, kind), *fields)), *more, sequence=sequence)


def snapshot(*clocks):
    return packet((6, message(*((1, message((1, clock), (2, time), *rest)) for clock, time, *rest in clocks))))


def annotation(name, *value):
    return 4, message((10, name), *value)


TRACKS = (
    track(PROCESS, (3, message((1, 40), (6, "server"))))
    + track(THREAD, (4, message((1, 40), (2, 41), (5, "worker"))))
    + track(STREAM, (5, PROCESS), (2, "a stream"))
    + track(SERIES, (5, PROCESS), (2, "bytes"), (8, message((4, 10), (5, 1))))
)


def interned(table, number, text):
    return 12, message((table, message((1, number), (2, text))))


# Times are steps of a microsecond on the writer's own clock, which is tied to boot time by two snapshots.
INCREMENTAL = (
    snapshot((BOOTTIME, 5_000_000), (MONOTONIC, 1_000_000), (REALTIME, 1_700_000_000_005_000_000))
    + packet((13, 1), (59, message((58, OWN_CLOCK), (11, message((11, THREAD))))))
    + snapshot((MONOTONIC, 2_000_000), (OWN_CLOCK, 70, (3, 1), (4, 1000)))
    + TRACKS
    + event(10, BEGIN, (10, 1), (47, Fixed64(9)), more=[interned(2, 1, "outer"), (13, 2)])
    + event(5, BEGIN, (23, "inner"), (22, "io"))
    + event(2, END)
    + event(3, END)
    + packet((13, 1), (59, message((58, BOOTTIME), (11, message((11, THREAD))))))
    + event(7_000_000, INSTANT, (10, 1), (48, Fixed64(9)), more=[interned(2, 1, "renamed"), (13, 2)])
    + event(7_000_001, COUNTER, (11, SERIES), (30, 2))
    + event(7_000_002, COUNTER, (11, SERIES), (30, 3))
)


def packed(*numbers):
    return b"".join(map(varint, numbers))


def switch(time, previous, state, name, thread):
    return 2, message((1, time), (2, previous), (4, message((2, previous), (4, state), (5, name), (6, thread))))


SCHEDULER = (
    packet((1, message((1, 2), switch(8_000_100, 0, 0, "first", 51), switch(8_000_300, 51, 1, "idle", 0))))
    + packet(
        (
            1,
            message(
                (1, 3),
                (
                    4,
                    message(
                        (5, "idle"),
                        (5, "second"),
                        (1, packed(8_000_140, 10, 50)),
                        (2, packed(0, 0, 2)),
                        (3, packed(0, 52, 0)),
                        (4, packed(120, 120, 120)),
                        (6, packed(0, 1, 0)),
                    ),
                ),
            ),
        )
    )
    + packet(
        (
            2,
            message(
                (1, message((1, 50), (3, "daemon"))), (2, message((1, 51), (3, 50))), (2, message((1, 52), (3, 50)))
            ),
        )
    )
)


def test_interning_defaults_and_clocks(tmp_path):
    trace = imported(tmp_path, INCREMENTAL)
    assert trace.rows("name category start_ns duration_ns pid thread", "function") == [
        ("outer", None, 6_010_000, 10_000, 40, 41),
        ("inner", "io", 6_015_000, 2000, 40, 41),
    ]
    assert trace.rows("name start_ns", "marker") == [("renamed", 7_000_000)]
    assert trace.rows("name value", "counter") == [("bytes", 20), ("bytes", 50)]
    assert (
        trace.rows("start_ns", "flow") == [(6_010_000,), (7_000_000,)]
        and len(set(trace.rows("correlation", "flow"))) == 1
    )
    assert [(process["name"], process["realtime_offset_ns"]) for process in trace.processes] == [
        ("server", 1_700_000_000_000_000_000)
    ]
    assert trace.tracks["thread", 41] == "worker" and not trace.warnings


def test_context_switches_plain_and_compact(tmp_path):
    trace = imported(tmp_path, SCHEDULER)
    assert trace.rows("name category device pid thread duration_ns") == [
        ("first", "S", 2, 50, 51, 200),
        ("second", "D", 3, 50, 52, 50),
    ]
    assert [process["name"] for process in trace.processes] == ["daemon"]


def test_perfetto_reads_the_same(tmp_path):
    trace = imported(tmp_path, INCREMENTAL + SCHEDULER)
    theirs = perfetto(
        tmp_path / "trace",
        "select name, ts, dur from slice "
        "union all select end_state, ts, dur from sched join thread using (utid) where tid > 0 order by ts",
    )
    ours = (
        trace.rows("name start_ns duration_ns", "function")
        + trace.rows("name start_ns duration_ns", "marker")
        + trace.rows("category start_ns duration_ns", "scheduled")
    )
    assert [(name, int(start), int(length)) for name, start, length in theirs] == ours


def test_compressed_packets(tmp_path):
    whole = imported(tmp_path, INCREMENTAL)
    assert imported(tmp_path, packet((50, zlib.compress(INCREMENTAL)))).events == whole.events
    damaged = imported(tmp_path, INCREMENTAL + packet((50, zlib.compress(SCHEDULER)[:20])))
    assert damaged.events == whole.events and damaged.warned("compressed packets are damaged")


def test_kernels_and_annotations(tmp_path):
    annotations = [
        annotation("device", (4, 1)),
        annotation("stream", (3, 7)),
        annotation("correlation", (3, 12)),
        annotation("grid", (9, "[4, 2, 1]")),
        annotation("text", (6, 'a"b')),
        annotation("share", (5, 0.1)),
        annotation("flag", (2, 1)),
        annotation("minus", (4, -3)),
        annotation("tree", (11, message((10, "list"), (12, message((4, 1))), (12, message((6, "x")))))),
        annotation("old", (8, message((1, 1), (2, "key"), (3, message((5, 2)))))),
    ]
    trace = imported(
        tmp_path,
        TRACKS
        + event(30, END, (11, STREAM), sequence=2)
        + event(10, BEGIN, (11, STREAM), (22, "kernel"), (23, "gemm"), *annotations),
    )
    assert trace.rows("kind pid device stream correlation grid_x duration_ns") == [("kernel", 40, 1, 7, 12, 4, 20)]
    assert trace.one("gemm")["args"] == {
        "text": 'a"b',
        "share": 0.1,
        "flag": True,
        "minus": -3,
        "tree": {"list": [1, "x"]},
        "old": {"key": 2},
    }


def test_events_from_before_tracks(tmp_path):
    def legacy(step, phase, name, *fields):
        return packet((11, message((1, step), (23, name), (6, message((2, ord(phase)), *fields)))))

    thread = packet((41, 1), (44, message((1, 40), (2, 41), (6, 1000))))
    trace = imported(
        tmp_path,
        thread + legacy(1, "X", "whole", (3, 4)) + legacy(1, "b", "later", (6, 9)) + legacy(5, "e", "later", (6, 9)),
    )
    assert trace.rows("name thread start_ns duration_ns") == [
        ("whole", 41, 1_001_000, 4000),
        ("later", 41, 1_002_000, 5000),
    ]


def test_losses_are_counted(tmp_path):
    trace = imported(tmp_path, INCREMENTAL + event(8_000_000, INSTANT, (10, 1), more=[(42, 1), (13, 2)]))
    assert trace.processes[0]["lost"] == 1 and trace.warned("Perfetto dropped packets")
    trace = imported(tmp_path, INCREMENTAL[:-3])
    assert len(trace.rows("name", "counter")) == 1 and trace.warned("cut off") and not trace.complete


def agreed(folder, content):
    """The slices of a trace, which Perfetto must find too."""
    trace = imported(folder, content)
    ours = sorted(
        trace.rows("name start_ns duration_ns", "function") + trace.rows("name start_ns duration_ns", "marker")
    )
    theirs = perfetto(folder / "trace", "select name, ts, dur from slice")
    assert ours == sorted((name, int(start), int(length)) for name, start, length in theirs)
    return ours


def instant(time, name, clock):
    return event(time, INSTANT, (11, THREAD), (23, name), more=[(58, clock)])


def test_any_clock_and_chains_of_them(tmp_path):
    clocks = (
        snapshot((BOOTTIME, 9000), (127, 100))
        + snapshot((127, 200), (100, 7, (4, 10)))
        + snapshot((100, 8, (4, 10)), (1 << 30, 0))
    )
    events = instant(150, "last", 127) + instant(9, "chained", 100) + instant(30, "global", 1 << 30)
    assert agreed(tmp_path, TRACKS + clocks + events) == [("chained", 9120, 0), ("global", 9140, 0), ("last", 9050, 0)]
    assert imported(tmp_path, TRACKS + snapshot((OWN_CLOCK, 1)) + instant(5, "x", OWN_CLOCK)).warned("no snapshot ties")


def test_a_time_without_a_clock_is_on_the_traces(tmp_path):
    readings = [(1, message((1, clock), (2, time))) for clock, time in ((BOOTTIME, 900), (MONOTONIC, 100))]
    events = event(500, INSTANT, (11, THREAD), (23, "plain")) + instant(1000, "boot", BOOTTIME)
    content = packet((6, message(*readings, (2, MONOTONIC)))) + TRACKS + events
    assert agreed(tmp_path, content) == [("boot", 200, 0), ("plain", 500, 0)]


def test_legacy_times_threads_and_scopes(tmp_path):
    def legacy(time, phase, name, *fields, more=()):
        return packet((11, message(time, (11, 0), (23, name), (6, message((2, ord(phase)), *fields)))), *more)

    content = (
        snapshot((BOOTTIME, 500), (MONOTONIC, 0))
        + packet((13, 1), (60, message((1, THREAD), (4, message((1, 40), (2, 41), (6, 10))))))
        + legacy((1, 1), "X", "step", (3, 4))
        + legacy((16, 20), "b", "one", (6, 9), (7, "a"))
        + legacy((16, 21), "b", "two", (6, 9), (7, "b"))
        + legacy((16, 22), "e", "one", (6, 9), (7, "a"))
        + legacy((16, 29), "e", "two", (6, 9), (7, "b"))
        + legacy((1, 1), "X", "after a loss", (3, 4), more=[(42, 1)])
    )
    assert agreed(tmp_path, content) == [("one", 20_500, 2000), ("step", 11_500, 4000), ("two", 21_500, 8000)]
    trace = imported(tmp_path, content)
    assert trace.one("step")["thread"] == 41 and trace.processes[0]["lost"] == 1


def test_a_counters_sum_lasts_as_long_as_its_sequences_state(tmp_path):
    def add(time):
        return event(time, COUNTER, (11, SERIES), (30, 1))

    series = track(SERIES, (13, "bytes"), (8, message((5, 1))))
    trace = imported(tmp_path, packet((13, 1)) + series + add(1) + series + add(2) + packet((13, 1)) + add(3))
    assert trace.rows("name value") == [("bytes", 1), ("bytes", 2), ("bytes", 1)]


def marker(time, text):
    return 2, message((1, time), (2, 51), (3, message((2, text))))


def test_atrace_markers(tmp_path):
    texts = ["B|50|a|b\n", "S|50|job|1", "S|50|job|2", "G|50|row|load|1", "F|50|job|1", "I|50|now\0", "N|50|row|then"]
    texts += ["H|50|row|1\n", "E", "F|50|job|2", "some words"]
    found = agreed(tmp_path, packet((1, message((1, 0), *(marker(time, text) for time, text in enumerate(texts, 1))))))
    assert found == [("a|b", 1, 8), ("job", 2, 3), ("job", 3, 7), ("load", 4, 4), ("now", 6, 0), ("then", 7, 0)]


@pytest.mark.parametrize("clock", [2, 4], ids=["global", "raw"])
def test_the_kernels_other_clocks(tmp_path, clock):
    bundle = message((1, 0), marker(100, "B|50|work"), marker(130, "E"), (5, clock), (6, 200), (7, 5200))
    clocks = snapshot((BOOTTIME, 5050), (MONOTONIC_RAW, 50))
    assert agreed(tmp_path, clocks + packet((1, bundle))) == [("work", 5100, 30)]


@pytest.mark.parametrize("release, bits, state", [("4.9.1", 0x40, "x"), ("4.9.1", 0x200, "P"), ("6.1.0-9", 0x40, "P")])
def test_thread_states_follow_the_kernels_version(tmp_path, release, bits, state):
    system = packet((45, message((1, message((1, "Linux"), (3, release))))))
    switches = packet((1, message((1, 0), switch(1, 0, 0, "first", 51), switch(3, 51, bits, "idle", 0))))
    assert imported(tmp_path, system + switches).rows("category") == [(state,)]


@pytest.mark.parametrize(
    "statistics, words",
    [
        ((1, message((3, 2))), "earliest events are missing"),
        ((1, message((18, 2))), "latest events are missing"),
        ((1, message((19, 1))), "lost packets"),
        ((15, 2), "last events"),
    ],
)
def test_the_services_own_losses(tmp_path, statistics, words):
    trace = imported(tmp_path, INCREMENTAL + packet((35, message(statistics))))
    assert trace.warned(words) and not trace.complete
    assert imported(tmp_path, INCREMENTAL + packet((35, message((1, message((3, 0))), (15, 1))))).complete


def test_other_machines_leave_this_ones_times_alone(tmp_path):
    readings = [(1, message((1, clock), (2, time))) for clock, time in ((BOOTTIME, 1), (MONOTONIC, 90_000_000))]
    remote = [(6, message(*readings)), (1, message((1, 2), switch(8_000_200, 0, 0, "guest", 7)))]
    remote += [(11, message((9, INSTANT), (16, 1), (23, "far")))]
    content = INCREMENTAL + b"".join(packet(field, (98, 5), sequence=9) for field in remote)
    trace = imported(tmp_path, content + SCHEDULER + instant(9_000_000, "near", MONOTONIC))
    assert trace.rows("name duration_ns", "scheduled") == [("first", 200), ("second", 50)]
    assert trace.one("near")["start_ns"] == 13_000_000
    assert trace.warned("other machines were left out") and trace.warned("not aligned")


def test_a_packet_past_the_limit(tmp_path):
    (tmp_path / "trace").write_bytes(TRACKS + packet((900, bytes(33 << 20))))
    assert "limit of 32 MiB" in refusal(tmp_path / "trace")
