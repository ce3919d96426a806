"""Whatever a signal handler does, the program behaves as it does alone, and each event is kept or counted."""

import signal

import pytest
from harness import SANITIZED, counts, program, report, run
from scenes import size, trace
from skips import Skip


def handlers(*words):
    return [program("guest_handlers"), *words]


@pytest.mark.parametrize(
    ("installer", "flags"), [("signal", []), ("sigaction", []), ("sysv_signal", []), ("signal", ["--print"])]
)
def test_a_handler_marks_and_calls_at_any_moment(tape, installer, flags):
    ticks, rounds = map(int, trace(tape, handlers("interrupts", installer), *flags).stdout.split())
    summary = report(tape)
    assert (summary["complete"], summary["lost"]) == (True, 0)
    assert counts(summary["calls"]) == {"clFlush": ticks + rounds}
    assert counts(summary["markers"]) == {"tick": 3 * ticks, "round": 3 * rounds}


def test_a_handler_jumps_out_of_calls(tape):
    jumps, returned = map(int, trace(tape, handlers("jumps")).stdout.split())
    summary = report(tape)
    calls = counts(summary["calls"])
    left = len(summary["unfinished"]["events"]) + summary["lost"]
    assert left and returned < calls["clFlush"] + left <= 1 + returned + jumps
    assert (calls["clFinish"], counts(summary["markers"])) == (1000, {"range": 100000})


@Skip.SANITIZED.mark(SANITIZED, "a sanitizer has an allocator of its own")
def test_a_handler_inside_malloc_starts_the_tape_fills_chunks_and_exits(tape):
    trace(tape, [program("guest_allocator"), "inside_malloc"])
    summary = report(tape)
    assert (summary["lost"], counts(summary["calls"])) == (0, {"clFlush": 20000})
    assert counts(summary["markers"]) == {"new 0": 30000, "new 1": 30000}


@pytest.mark.parametrize("ending", ["exit", "_exit", "exec", "fork"])
def test_a_handler_ends_the_process(tape, ending):
    for _ in range(size(8, 500)):
        trace(tape, handlers("ends", ending), "--force", status=7)
        summary = report(tape)
        assert summary["lost"] == 0
        assert counts(summary["calls"])["clFinish"] == counts(summary["markers"])["clean up"] == 1


@Skip.SANITIZED.mark(SANITIZED, "a sanitizer makes frames larger")
def test_a_handler_on_a_small_stack_starts_and_ends_the_tape(tape):
    trace(tape, handlers("small_stack"), status=signal.SIGUSR1)
    summary = report(tape)
    assert (summary["complete"], counts(summary["markers"]), summary["calls"]["count"]) == (True, {"first": 1}, 1)


def test_what_the_handler_of_a_fault_in_the_runtime_does_is_counted(tape):
    trace(tape, handlers("faults"))
    summary = report(tape)
    assert (summary["lost"], counts(summary["markers"])) == (4, {"guarded": 1, "round": 3})


def test_the_program_sees_its_own_handlers(tape):
    run(*handlers("looks"))
    trace(tape, handlers("looks"))
