"""--find-fault inside a pool, and --find-unwritten."""

import signal
import sys

import pytest
from harness import ROOT, gputape
from hip_device import Hip
from made_tape import LOW_ADDRESS, PAYLOAD, Memory, Tape, blamed, i32, i64, ints, replay
from pools import planted
from pythons import line_of

WHOLE_POOL, VIEW, CAPTURED, OF_ONE_THREAD = 1, 2, 8, 32
KERNELS = {"overrun": "stir", "padding": "stir", "own_input": "stir", "far": "poke", "freed": "start"}
STRAY = [("header", bug) for bug in KERNELS] + [("sub_buffers", "overrun"), ("sub_buffers", "own_input")]
STRAY += [("torch", "padding"), ("nvtx", "freed")]


@pytest.mark.parametrize(("seed", "pool", "bug"), [(seed, *case) for seed, case in enumerate(STRAY)])
def test_a_stray_write_at_a_random_launch_is_named_with_its_victim(tmp_path, seed, pool, bug):
    tape, truth = planted(tmp_path, pool, bug, seed, launches=2000)
    result = replay(tape, "--find-fault", status=1)
    assert (result["verdict"], blamed(result)) == ("overrun", (truth["launch"], None, KERNELS[bug]))
    tensor = result["overrun_tensor" if bug == "padding" else "tensor"]
    assert tensor["size"] == truth["bytes"]
    assert tensor.get("owner") == (truth["name"] if pool in ("header", "nvtx") else None)
    assert ("tensor" in result) == (bug != "padding")


@pytest.mark.parametrize(("seed", "pool"), enumerate(["torch", "sub_buffers"]))
def test_the_first_launch_that_depends_on_unwritten_memory_is_named(tmp_path, seed, pool):
    tape, truth = planted(tmp_path, pool, "unwritten", seed, launches=2000)
    result = replay(tape, "--find-unwritten", status=2)
    assert (result["verdict"], blamed(result)) == ("unwritten", (truth["launch"], None, "stir"))
    assert result["tensor"]["size"] == truth["bytes"]
    assert f"4 bytes, from offset {truth['bytes'] - 4}," in result["explanation"]


def test_a_bad_index_is_followed_back_to_its_upload(tmp_path):
    tape, truth = planted(tmp_path, "header", "index", launches=2000, status=-signal.SIGSEGV)
    launch = truth["launch"]
    text = gputape("replay", "--find-fault", tape, status=1).stdout
    assert f"culprit: launch {launch}, gather" in text
    assert "made as wide" in text
    assert f"the index 2000000000 passed through: launch {launch - 2}, widen" in text
    assert f"the index 2000000000 came from: the upload before launch {launch - 2}" in text


@pytest.mark.parametrize(
    ("case", "verdict", "launch"),
    [
        ("sound", "match", None),
        ("threads", "match", None),
        ("unwritten", "unwritten", 2),
        ("overrun", "overrun", 1),
        ("nan", "nan", 2),
    ],
)
def test_cupy_s_arrays_are_tensors_while_one_thread_uses_them(tmp_path, case, verdict, launch):
    script = ROOT / "tests/programs/pools/cupy_double.py"
    gputape("record", "-o", tmp_path / "run.tape", "--", sys.executable, script, case)
    result = replay(tmp_path / "run.tape", "--diagnose", status=None)
    assert (result["verdict"], (result["culprit"] or {}).get("launch")) == (verdict, launch)
    assert (line_of(script, ".malloc_postprocess") in result["explanation"]) == (case in ("unwritten", "overrun"))
    assert result["stderr"].count("several threads") == (case == "threads")


@pytest.mark.parametrize("is_pooled", [False, True])
def test_pyopencl_s_pool_hides_a_read_of_old_bytes_and_gets_a_warning(tmp_path, is_pooled):
    script = f"""if True:
        import numpy, pyopencl as cl, pyopencl.tools as tools
        queue = cl.CommandQueue(cl.create_some_context(False))
        add = cl.Program(queue.context, "kernel void add(global int *n) {{ *n += n[1]; }}").build().add
        take = tools.ImmediateAllocator(queue)
        take = tools.MemoryPool(take) if {is_pooled} else take
        for count in 2, 1:
            cl.enqueue_copy(queue, data := take(1000), numpy.ones(count, "i"))
            add(queue, (1,), None, data)
            cl.enqueue_copy(queue, numpy.empty(1, "i"), data)
            del data"""
    gputape("record", "-o", tmp_path / "run.tape", "--", sys.executable, "-c", script)
    result = replay(tmp_path / "run.tape", "--diagnose", status=0 if is_pooled else 2)
    assert result["stderr"].count("PyOpenCL's pool") == is_pooled
    assert is_pooled or (result["verdict"], blamed(result)) == ("unwritten", (1, None, "add"))


def test_pyopencl_s_cache_hides_a_struct_and_the_warning_has_the_remedy(tmp_path):
    script = """if True:
        import numpy, pyopencl as cl
        queue = cl.CommandQueue(cl.create_some_context(False))
        source = "typedef struct { float x, y; } pair; kernel void k(global pair *p) { p->x /= p->y; }"
        program = cl.Program(queue.context, source).build()
        if CACHED:
            program = cl.Program(queue.context, program.devices, program.binaries).build()
        data = cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=numpy.zeros(2, "f"))
        program.k(queue, (1,), None, data)
        cl.enqueue_copy(queue, numpy.empty(2, "f"), data)"""
    for cached, verdict in ("False", "nan"), ("True", "match"):
        command = sys.executable, "-c", script.replace("CACHED", cached)
        gputape("record", "-o", tmp_path / cached, "--", *command, env={"PYOPENCL_NO_CACHE": 1})
        result = replay(tmp_path / cached, "--find-nan", status=None)
        assert (result["verdict"], "PYOPENCL_NO_CACHE=1" in result["stderr"]) == (verdict, cached == "True")


@pytest.mark.parametrize(
    ("table", "name"), [(ints(3, 1, 2**31 - 1, 2), "int32"), (ints(3, 0, 1, 0, 2**31 - 1, 0), "int64")]
)
def test_a_bad_index_without_a_type(tmp_path, table, name):
    source = b"kernel void at(global int *data, global void *all) { data[((global %s *)all)[2] * 64l] = 1; }"
    source %= b"int" if name == "int32" else b"long"
    tape = Tape()
    tape.op("code", 2, 0, len(source), "source", "", tail=source, form=PAYLOAD)
    tape.kernels.append("at")
    tape.op("kernel", len(tape.kernels), 2, "at")
    data, indices = tape.allocate(1024), tape.allocate(len(table) + 48)
    tape.upload(indices, table + (table[:8] * 6))
    tape.launch("at", data, indices)
    text = gputape("replay", "--find-fault", tape.write(tmp_path / "run.tape"), status=1).stdout
    assert "The index 2147483647 makes it fault, which is element 2 " in text and f", read as {name}" in text
    assert "came from: the upload" in text


def test_an_index_from_before_a_snapshot_has_no_upload(tmp_path):
    tape = Tape()
    tape.op("snapshot", 7)
    data, table = tape.allocate(16), tape.allocate(16)
    tape.upload(table, ints(0, 1000, 0, 0))
    tape.launch("poke_at", data, table)
    text = gputape("replay", "--find-fault", tape.write(tmp_path / "run.tape"), status=1).stdout
    assert f"The index {1000 << 32} makes it fault, which is element 0" in text
    assert "older than the recording" in text
    assert "came from" not in text


@pytest.mark.parametrize("pool", ["torch", "header", "sub_buffers"])
def test_lists_of_pointers_and_partly_used_blocks_are_no_bugs(tmp_path, pool):
    tape = planted(tmp_path, pool, "none")[0]
    for search in ("--find-fault", "--find-unwritten"):
        result = replay(tape, search)
        assert (result["verdict"], "warning" in result["stderr"]) == ("match", False)


@pytest.mark.parametrize(("bug", "search", "status"), [("overrun", "fault", 1), ("unwritten", "unwritten", 2)])
def test_a_snapshot_s_tensors_are_written_and_have_bounds(tmp_path, bug, search, status):
    tape, truth = planted(tmp_path, "torch", bug, command=("record", "--from-launch", 120))
    assert blamed(replay(tape, f"--find-{search}", status=status))[0] == truth["launch"]


@pytest.mark.parametrize(
    ("runtime", "bug", "captured"),
    [("6", "overrun", False), ("6", "unwritten", False), ("system", "freed", True)]
    + [("6", bug, True) for bug in ("none", "unwritten")],
)
def test_hip_eagerly_and_in_a_captured_graph(tmp_path, runtime, bug, captured):
    hip, tape = Hip(runtime), tmp_path / "run.tape"
    hip.under("record", tape, ["tensor_pool"], env={"BUG": bug, **({"CAPTURED": 1} if captured else {})})
    if bug == "none":
        assert [hip.replay(tape, f"--find-{search}")["verdict"] for search in ("fault", "unwritten")] == ["match"] * 2
        return
    result = hip.replay(tape, "--find-unwritten" if bug == "unwritten" else "--find-fault", status=None)
    assert blamed(result)[:2] == ((0, 3) if captured else (3, None))
    assert result["tensor"]["owner"] == ("second" if bug == "overrun" else "first")


def test_a_graph_keeps_its_tensors_in_a_snapshot_and_when_extracted(tmp_path):
    hip = Hip("6")
    late, whole, node = (tmp_path / name for name in ("late.tape", "whole.tape", "node.tape"))
    hip.under("record", late, ["tensor_pool"], "--from-launch", 1, env={"BUG": "overrun", "CAPTURED": 1})
    gputape("extract", late, "--launch", 1, "-o", whole, **hip.options())
    gputape("extract", late, "--launch", 1, "--node", 3, "-o", node, **hip.options())
    for tape, place in (late, (1, 3)), (whole, (1, 3)), (node, (1, None)):
        result = hip.replay(tape, "--find-fault", status=1)
        assert (blamed(result)[:2], result["tensor"]["owner"]) == (place, "second")


def tensor(tape, offset, name, size=16, flags=WHOLE_POOL):
    tape.op("tensor", LOW_ADDRESS + offset, size, size, flags, "int32", name, "")
    return Memory(LOW_ADDRESS + offset, size)


def test_a_graph_that_writes_to_a_tensor_which_went_to_another_owner(tmp_path):
    tape = Tape()
    tape.allocate(4096, LOW_ADDRESS)
    old = tensor(tape, 0, "old")
    tape.graph(1, lambda: tape.launch("add", old, i32(1), items=4))
    tape.op("graph_launch", 1, 1)
    tape.op("tensor_free", old.address, old.size, "", "")
    tensor(tape, 0, "new")
    tape.op("graph_launch", 1, 1)
    result = replay(tape.write(tmp_path / "run.tape"), "--find-fault", status=1)
    assert (blamed(result), result["tensor"]["owner"]) == ((1, 0, "add"), "new")
    assert "freed after the graph had been captured" in result["explanation"]


def test_an_overrun_into_the_next_of_cupy_s_allocations(tmp_path):
    tape = Tape()
    for offset in 0, 512:
        tape.allocate(512, LOW_ADDRESS + offset)
    tape.op("tensor", LOW_ADDRESS, 512, 400, OF_ONE_THREAD, "", "first", "")
    tensor(tape, 512, "next", 512, OF_ONE_THREAD)
    tape.launch("add", Memory(LOW_ADDRESS, 400), i32(1), items=200)
    result = replay(tape.write(tmp_path / "run.tape"), "--find-fault", status=1)
    assert (result["overrun_tensor"]["owner"], result["tensor"]["owner"]) == ("first", "next")


def test_a_write_before_a_tensor_s_start(tmp_path):
    tape = Tape()
    tape.allocate(4096, LOW_ADDRESS)
    tape.launch("add", tensor(tape, 0, "low"), i32(1), items=4)
    tape.launch("poke", tensor(tape, 16, "high"), i64(-1))
    result = replay(tape.write(tmp_path / "run.tape"), "--find-fault", status=1)
    assert (result["overrun_tensor"]["owner"], result["tensor"]["owner"]) == ("high", "low")
    text = gputape("replay", "--find-fault", tmp_path / "run.tape", status=1).stdout
    assert "4 bytes before the start" in text
    assert "what it spoiled was last used by: launch 0, add" in text


def test_an_index_that_nothing_wrote(tmp_path):
    tape = Tape()
    data, table = tape.allocate(16, LOW_ADDRESS), tape.allocate(16)
    tape.launch("add", data, i32(1), items=4)
    tape.launch("poke_at", data, table)
    result = replay(tape.write(tmp_path / "run.tape"), "--find-unwritten", status=2)
    assert (blamed(result), result["tensor"]["address"]) == ((1, None, "poke_at"), hex(table.address))


def test_a_result_with_an_element_left_out(tmp_path):
    tape = Tape()
    out, source = tape.allocate(16), tape.allocate(16)
    tape.upload(source, ints(1, 2, 3, 4))
    tape.launch("sum", out, source, source, items=3)
    tape.expect(out, ints(2, 4, 6, 0))
    result = replay(tape.write(tmp_path / "run.tape"), "--find-unwritten", status=2)
    assert blamed(result) == (0, None, "sum")
    assert "4 bytes, from offset 12," in result["explanation"]


def test_garbage_that_reaches_no_read_back_is_no_bug(tmp_path):
    tape = Tape()
    out, source = tape.allocate(16), tape.allocate(16)
    tape.upload(Memory(source.address, 8), ints(1, 2))
    tape.launch("sum", out, source, source, items=4)
    tape.expect(out, ints(2, 4))
    assert replay(tape.write(tmp_path / "run.tape"), "--find-unwritten")["verdict"] == "match"


@pytest.mark.parametrize(
    ("rows", "culprit"),
    [([4] * 5 + [3, 3], 5), ([4] * 7, None), ([4] * 5 + [0], None), ([4, 3, 3, 3, 3, 3, 3], None)],
    ids=["a pool's bug", "a pool", "a view that reads", "views that update"],
)
def test_old_bytes_under_a_sub_buffer_are_unwritten_only_in_a_pool(tmp_path, rows, culprit):
    tape = Tape()
    view, out = Memory(tape.allocate(4096).address + 1024, 16), tape.allocate(16)
    for count in rows:
        tape.op("tensor", view.address, view.size, 0, VIEW, "", "", "")
        tape.upload(view, ints(1, 2, 3, 4)[: 4 * count])
        tape.launch("sum", out, view, view, items=4)
        tape.op("tensor_free", view.address, view.size, "", "")
    tape.expect(out, ints(2, 4, 6, 8))
    result = replay(tape.write(tmp_path / "run.tape"), "--find-unwritten", status=2 if culprit else 0)
    assert (result["culprit"] or {}).get("launch") == culprit


def test_a_workspace_that_is_read_back_whole_is_only_a_warning(tmp_path):
    tape = Tape()
    workspace, source = tape.allocate(16), tape.allocate(16)
    tape.op("tensor", workspace.address, 16, 0, WHOLE_POOL, "", "", "")
    tape.upload(source, ints(1, 2, 3, 4))
    tape.launch("sum", workspace, source, source, items=3)
    tape.expect(workspace, ints(2, 4, 6, 0))
    result = replay(tape.write(tmp_path / "run.tape"), "--find-unwritten")
    assert (result["verdict"], "holds memory that nothing wrote" in result["stderr"]) == ("match", True)


@pytest.mark.parametrize(("maker", "status"), [("/lib/cupy/linalg/svd.py:5 in svd\n", 0), ("", 2)])
def test_so_is_one_that_a_function_of_cupy_made(tmp_path, maker, status):
    tape = Tape()
    workspace, source = tape.allocate(16), tape.allocate(16)
    stack = f"/lib/cupy/_creation/basic.py:3 in empty\n{maker}/src/cupy_job.py:9 in main"
    tape.op("tensor", workspace.address, 16, 0, OF_ONE_THREAD, "", "", stack)
    tape.upload(source, ints(1, 2, 3, 4))
    tape.launch("sum", workspace, source, source, items=3)
    tape.expect(workspace, ints(2, 4, 6, 0))
    replay(tape.write(tmp_path / "run.tape"), "--find-unwritten", status=status)


def test_a_graph_s_result_is_followed_back_into_the_graph(tmp_path):
    tape, flags = Tape(), WHOLE_POOL | CAPTURED
    tape.allocate(4096, LOW_ADDRESS)
    half, result, out = Memory(LOW_ADDRESS, 16), tensor(tape, 512, "result", flags=flags), tape.allocate(16)
    tape.graph(1, lambda: tape.launch("poke", half, i64(0)), lambda: tape.launch("sum", result, half, half, items=4))
    tape.op("tensor", half.address, 16, 16, flags, "int32", "half", "", 1, 0, 2)
    tape.op("tensor", result.address, 16, 16, flags, "int32", "result", "", 1, 1, 0)
    tape.op("graph_launch", 1, 1)
    tape.launch("store", out, Memory(result.address + 4, 12), i64(0))
    tape.expect(out, ints(0))
    found = replay(tape.write(tmp_path / "run.tape"), "--find-unwritten", status=2)
    assert (blamed(found), found["tensor"]["owner"]) == ((0, 1, "sum"), "half")


def test_an_overrun_between_a_kernel_s_own_sub_buffers_in_a_full_buffer(tmp_path):
    tape = Tape()
    whole = tape.allocate(2048)
    tape.upload(whole, ints(*[1] * 512))
    first, second = (Memory(whole.address + offset, 1024) for offset in (0, 1024))
    for view in first, second:
        tape.op("tensor", view.address, view.size, 0, VIEW, "", "", "")
    tape.launch("sum", first, second, second, items=260)
    text = gputape("replay", "--find-fault", tape.write(tmp_path / "run.tape"), status=1).stdout
    assert f"past the end of the sub-buffer of 1024 bytes at {first.address:#x}. It spoiled" in text
    assert f"the memory at {first.address:#x} is argument 0" in text


@pytest.mark.parametrize("writes", [True, False])
def test_a_write_to_a_freed_allocation(tmp_path, writes):
    tape = Tape()
    kept, gone = tape.allocate(16), tape.allocate(16, LOW_ADDRESS)
    tape.op("free", gone.address)
    tape.launch("spin", gone, i64(0))
    tape.launch("poke", gone if writes else kept, i64(1))
    result = replay(tape.write(tmp_path / "run.tape"), "--find-fault", status=int(writes))
    assert ("wrote to memory that had been freed: argument 0" in result["explanation"]) == writes
    assert not writes or (blamed(result), result["related"][0]["operation"]) == ((1, None, "poke"), "free")


def test_a_released_buffer_as_an_argument_is_named(tmp_path):
    tape = Tape()
    gone = tape.allocate(16)
    tape.op("free", gone.address)
    tape.launch("poke", gone, i64(1))
    said = gputape("replay", tape.write(tmp_path / "run.tape"), status=1).stderr
    assert "argument 0 of launch 0, 'poke', is a buffer that the program had released" in said
    assert "record the program again" not in said


@pytest.mark.parametrize("size", [12, 16])
def test_a_read_past_the_end_that_changed_a_result(tmp_path, size):
    tape = Tape()
    out, whole, short = tape.allocate(16), tape.allocate(16), tape.allocate(size)
    tape.upload(whole, ints(1, 2, 3, 4))
    tape.upload(short, ints(1, 2, 3, 4)[:size])
    tape.launch("sum", out, whole, short, items=4)
    tape.launch("add", out, i32(1), items=4)
    tape.expect(out, ints(3, 5, 7, 1234))
    result = replay(tape.write(tmp_path / "run.tape"), "--diagnose", status=1 if size == 12 else 2)
    assert result["verdict"] == ("overrun" if size == 12 else "different")
    assert size == 16 or (blamed(result), result["allocation"]["address"]) == ((0, None, "sum"), hex(short.address))


@pytest.mark.parametrize(("length", "status"), [(3, 0), (4, 2)])
def test_the_end_of_a_list_whose_length_is_read_back_may_be_unwritten(tmp_path, length, status):
    tape = Tape()
    out, source, count = tape.allocate(16), tape.allocate(16), tape.allocate(4)
    tape.upload(source, ints(1, 2, 3, 4))
    tape.upload(count, ints(0))
    tape.launch("sum", out, source, source, items=3)
    tape.launch("add", count, i32(length))
    tape.expect(out, ints(2, 4, 6, 0))
    tape.expect(count, ints(length))
    replay(tape.write(tmp_path / "run.tape"), "--find-unwritten", status=status)


def test_a_round_may_end_at_an_allocation(tmp_path):
    tape = Tape()
    tape.launch("add", data := tape.allocate(16), i32(1), items=4)
    tape.expect(data, ints(1, 1, 1, 1))
    tape.allocate(16)
    assert blamed(replay(tape.write(tmp_path / "run.tape"), "--find-unwritten", status=2)) == (0, None, "add")
