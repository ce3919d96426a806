"""Searches for faults in places that only a tape written by hand can have on PoCL."""

import struct

import pytest
from harness import gputape
from made_tape import LOW_ADDRESS, Tape, blamed, counting_tape, i32, i64, ints, replay

FAR = 1 << 28


@pytest.fixture
def path(tmp_path):
    return tmp_path / "made.tape"


def graph_with(index):
    """The second kernel of launch 2 writes at this index of four numbers."""
    tape = Tape()
    data, spare = tape.allocate(16), tape.allocate(16)
    tape.graph(
        1,
        lambda: tape.launch("poke", data, i64(0)),
        lambda: tape.copy(spare, data),
        lambda: tape.launch("poke", data, i64(1)),
        lambda: tape.launch("add", data, i32(1)),
    )
    for launch in range(4):
        tape.op("node", 1, 2, 1)
        tape.launch("poke", data, i64(index if launch == 2 else 1))
        tape.op("graph_launch", 1, 1)
    return tape


@pytest.mark.parametrize(("index", "verdict"), [(FAR, "fault"), (-1, "fault"), (4, "overrun")])
def test_a_kernel_inside_a_graph_is_named(path, index, verdict):
    result = replay(graph_with(index).write(path), "--find-fault", status=1)
    assert (result["verdict"], blamed(result), result["culprit"]["exact"]) == (verdict, (2, 1, "poke"), True)


def test_a_fault_in_the_pass_before_a_filtered_one_is_named(path):
    result = replay(graph_with(FAR).write(path), "--kernel-filter", "add", status=1)
    assert (blamed(result), result["culprit"]["exact"]) == ((2, 1, "poke"), True)


def test_a_launch_that_faults_is_extracted_without_outputs(tmp_path):
    source, out = graph_with(FAR).write(tmp_path / "in.tape"), tmp_path / "out.tape"
    result = gputape("extract", source, "--launch", 3, "-o", out, status=1)
    assert "does not get as far as launch 3" in result.stderr and "launch 2, node 1, poke" in result.stdout
    assert "outputs are left out" in gputape("extract", source, "--launch", 2, "--node", 1, "-o", out).stderr
    assert blamed(replay(out, status=1)) == (2, None, "poke")


def test_the_first_of_several_failures_is_named(path):
    tape = Tape()
    first, second = tape.allocate(16), tape.allocate(16)
    for launch in range(40):
        tape.launch("poke", first if launch % 2 else second, i64({10: 5, 21: 4, 30: FAR}.get(launch, 0)))
    result = replay(tape.write(path), "--find-fault", status=1)
    assert (result["verdict"], blamed(result)) == ("overrun", (10, None, "poke"))
    assert result["allocation"] == {"address": f"{second.address:#x}", "size": 16}
    assert "at offset 20" in result["explanation"]


def test_an_overrun_is_found_before_its_buffer_is_freed(path):
    tape = Tape()
    for launch in range(6):
        data = tape.allocate(16)
        tape.launch("poke", data, i64(4 if launch == 3 else 3))
        tape.op("free", data.address)
    assert blamed(replay(tape.write(path), "--find-fault", status=1)) == (3, None, "poke")


def test_an_overrun_through_a_pointer_in_memory(path):
    tape = Tape()
    table, data = tape.allocate(8, LOW_ADDRESS), tape.allocate(16, LOW_ADDRESS + 8192)
    tape.upload(table, struct.pack("<Q", data.address))
    for launch in range(700):
        tape.launch("poke_through", table, i64(4 if launch == 400 else 3))
        tape.launch("add", data, i32(1))
    assert blamed(replay(tape.write(path), "--find-fault", status=1)) == (800, None, "poke_through")


def crowded_tape():
    """Two allocations with no room between them, as CUDA places them."""
    tape = Tape()
    return tape, tape.allocate(512, LOW_ADDRESS), tape.allocate(512, LOW_ADDRESS + 512)


def test_a_neighbour_serves_as_the_guard_where_there_is_no_room(path):
    tape, first, second = crowded_tape()
    for launch in range(30):
        if launch % 10 == 0:
            tape.launch("add", second, i32(1))
        else:
            tape.launch("poke", first, i64(128 if launch == 14 else 127))
    result = replay(tape.write(path), "--find-fault", status=1)
    assert (result["verdict"], blamed(result)) == ("overrun", (14, None, "poke"))
    assert "into the next allocation" in result["explanation"]


def test_a_neighbour_that_is_written_by_right_is_no_overrun(path):
    tape, first, second = crowded_tape()
    tape.launch("poke", first, i64(5))
    tape.upload(second, b"\1" * 8)
    tape.launch("poke", first, i64(5))
    tape.launch("sum", second, first, second)
    tape.upload(first, struct.pack("<Q", second.address))
    tape.launch("poke_through", first, i64(0))
    result = replay(tape.write(path), "--find-fault", "--pad-factor", 2)
    assert result["allocations"] == {"guarded": 1, "crowded": 1}
    assert "1 allocation has no room for guard bytes" in result["stderr"]
    assert (
        f"no room for the full padding of 1 of 2 allocations, such as the one at {LOW_ADDRESS:#x}" in result["stderr"]
    )


@pytest.mark.parametrize("index", [127, 128])
def test_neighbours_that_one_kernel_uses_are_moved_apart(path, index):
    tape, first, second = crowded_tape()
    tape.upload(second, ints(9))
    for launch in range(20):
        tape.launch("store", first, second, i64(index if launch == 12 else 0))
    tape.expect(first, ints(9))
    result = replay(tape.write(path), "--find-fault", status=index - 127)
    if index == 127:
        assert result["verdict"] == "match" and "not also at the next" not in result["stderr"]
    else:
        assert (result["verdict"], blamed(result)) == ("overrun", (12, None, "store"))
        assert f"512 bytes at {first.address:#x}, at offset 512" in result["explanation"]


def test_a_move_that_breaks_the_program_is_no_fault_of_its_own(path):
    tape, first, second = crowded_tape()
    tape.upload(second, struct.pack("<Q", first.address))
    tape.launch("store", first, second, i64(1))
    tape.launch("poke_through", second, i64(0))
    tape.expect(first, ints(7))
    result = replay(tape.write(path), "--find-fault")
    assert result["verdict"] == "match" and "and not also at the next" in result["stderr"]


def test_a_difference_in_every_pass_is_counted_once_and_timed(path):
    result = replay(counting_tape(total=9).write(path), "--find-nondeterminism", status=2)
    assert (result["verdict"], result["passes"], result["readbacks"]["different"]) == ("different", 4, 1)
    assert 0 < result["first_launch_ns"] < result["end_ns"] and result["wall_ns"] > 0
