"""Replay names the cause of a NaN or of a difference, and no innocent launch."""

import json
import math
import struct

import planted
import pytest
from harness import BUILD, GPUTAPE, counts, gputape, program, report, run
from hip_device import Hip
from made_tape import LOW_ADDRESS, PAYLOAD, STREAM, Memory, Tape, argument, blamed, i32, i64, ints, replay

SOURCE = b"""
kernel void scale(global float *out, global const float *in, float factor)
{ out[get_global_id(0)] = factor * in[get_global_id(0)]; }
typedef float real;
kernel void divide(global real *out, global const real *a, global const real *b)
{ size_t i = get_global_id(0); out[i] = a[i] / b[i]; }
#if __OPENCL_VERSION__ > 100
typedef float2 pair;
#else
typedef int2 pair;
#endif
typedef pair alias;
kernel void invert(global alias *data) { data[get_global_id(0)] = 1 / data[get_global_id(0)]; }
kernel void hide(global void *out, global const float *in) { *(global float *)out = in[0] + in[1]; }
kernel void find(global void *out, global const float *in) { *(global int *)out = in[0] > 0 ? 0 : -1; }
typedef struct { ulong unused, out; } outputs;
kernel void pack(outputs all, global const float *in) { *(global float *)all.out = in[0]; }
kernel void show(global float *out, global const void *in) { *out = *(global const float *)in; }
struct entry { char tag; float value; };
kernel void tag(global struct entry *all) { all[get_global_id(0)].tag = 1; all[get_global_id(0)].value = 2; }
kernel void rows(global float *out, int width, int pitch, int across)
{ int x = get_global_id(across), y = get_global_id(!across); if (x < width) out[y * pitch + x] = 1; }
kernel void picture(global uchar *out, global const uchar *in)
{ int i = get_global_id(1) * 11 + get_global_id(0); out[i] = in[i] + 1; }
kernel void check(global int *out, global const float *in, int at) { *out = isnan(in[at]); }
kernel void best(global int *out, global const float *in) { *out = in[1] > in[0]; }
kernel void quantise(global int *out, global const void *in)
{ out[get_global_id(0)] = ((global int *)in)[get_global_id(0)] & 0xffff; }
kernel void larger(global float *out, global const float *in) { out[0] = fmax(in[0], in[1]); }
kernel void first(global float *out, global const float *in) { out[0] = in[0]; }
kernel void move(global uchar *out, global const uchar *in) { out[get_global_id(0)] = in[get_global_id(0)]; }
kernel void flip(global uchar *data, int at, int bits) { data[at] ^= bits; }
kernel void through(global float *out, global const ulong *table)
{ out[get_global_id(0)] = ((global float *)table[0])[get_global_id(0)]; }
kernel void non_finite_check(global float *gradients) { gradients[get_global_id(0)] /= 2; }
kernel void index_by(global float *data) { if (isnan(data[0])) data[1 << 28] = 0; }
/* The clock is a double for a race, which a loaded machine may not show. */
kernel void jitter(global float *data, float size)
{
    ulong now;
#ifdef __aarch64__
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(now));
#else
    now = __builtin_readcyclecounter();
#endif
    data[get_global_id(0)] *= 1 + size * ((now + get_global_id(0)) * 0x9e3779b97f4a7c15 >> 60);
}
"""
KERNELS = ["scale", "divide", "first", "move", "flip", "through", "non_finite_check", "index_by", "jitter"]
KERNELS += ["invert", "hide", "find", "pack", "show", "tag", "larger", "rows", "picture", "check", "best"]
KERNELS += ["quantise"]


def floats(*values):
    return struct.pack(f"<{len(values)}f", *values)


def f32(number):
    return argument(0, floats(number))


class Numbers(Tape):
    """A tape with the kernels above too."""

    def __init__(self):
        super().__init__()
        self.op("code", 2, 0, len(SOURCE), "source", "", tail=SOURCE, form=PAYLOAD)
        for number, name in enumerate(KERNELS, 100):
            self.op("kernel", number, 2, name)

    def holding(self, data, address=None):
        memory = self.allocate(len(data), address)
        self.upload(memory, data)
        return memory

    def run(self, kernel, *arguments, items=4, rows=1, block=1, operator=()):
        tail = b"".join(each.as_argument() if isinstance(each, Memory) else each for each in arguments)
        sizes = items, rows, 1, block, 1, 1
        self.op("launch", 1, 100 + KERNELS.index(kernel), *sizes, 0, 2, 0, 0, 0, *operator, tail=tail)

    def read(self, memory):
        """The tape does not say what the program got."""
        self.checks += 1
        self.op("readback", 1, memory.address, 0, 0, memory.size, 1, 1, self.checks)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "made.tape"


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return planted.record(tmp_path_factory.mktemp("sound") / "run.tape", "none")


@pytest.mark.parametrize("case", planted.CASES, ids=lambda case: case[1])
def test_a_planted_problem_is_named(tmp_path, sound, case):
    planted.check(tmp_path, sound, *case)


def test_masks_and_padding_are_no_bug(tmp_path):
    tapes = [planted.record(tmp_path / f"{name}.tape", "none", steps=16) for name in "ab"]
    result = replay(tapes[0], "--diagnose")
    assert (result["verdict"], result["culprit"]) == ("match", None)
    assert result["results"] == {"checked": 4, "untyped": 0, "masked": 4, "scaled": 0, "undecided": 0}
    assert replay(tapes[0], "--against", tapes[1])["against"] == {"compared": 48}


def test_a_failed_recording_suggests_a_diagnosis_that_works_from_a_snapshot(tmp_path):
    command = ["--", BUILD / "examples/attention", "empty"]
    said = gputape("record", "--from-launch", 12, "-o", tmp_path / "run.tape", *command, status=1).stderr
    assert f"next, run: gputape replay --diagnose {tmp_path / 'run.tape'}\n" in said
    assert blamed(replay(tmp_path / "run.tape", "--diagnose", status=2)) == (27, None, "normalize_tokens")
    assert "--diagnose" not in gputape("record", "-o", tmp_path / "sound.tape", *command[:-1]).stderr

    late = planted.record(tmp_path / "late.tape", "corrupt", 9, "--from-launch", 36, steps=16)
    result = replay(late, "--find-nan", status=2)
    assert result["culprit"] is None and "its snapshot already holds" in result["explanation"]


def test_a_nan_inside_a_graph_reads_at_a_glance(path):
    tape = Numbers()
    data, norms, out = (tape.holding(floats(1, 2, 3, 4)) for _ in range(3))
    stack = "/lib/python3.11/site-packages/torch/x.py:1 in f\nmodel.py:7 in forward\ntrain.py:41 in <module>"
    operator = ["aten::div", "[[2, 2], [2, 2], []]", '["float", "c10::Half", "Scalar"]', "Net.norm", stack]
    nodes = [
        lambda: tape.run("scale", data, norms, f32(2)),
        lambda: tape.run("divide", out, data, norms, operator=operator),
    ]
    tape.graph(1, *nodes)
    for step in range(5):
        tape.upload(norms, floats(1, 2, step != 3, 4))
        tape.op("graph_launch", 1, 1)
        tape.read(out)
    assert gputape("replay", "--find-nan", tape.write(path), status=2).stdout.splitlines() == [
        f"nan: a kernel made a NaN from finite inputs, at element 2 of the 4 float32 at {out.address:#x}, which was 2; "
        "it was given 4 float32 with 0 at that index, and 4 float32 with 0 at that index",
        "culprit: launch 3, node 1, divide",
        "  operator: aten::div(float[2, 2], Half[2, 2]) in Net.norm",
        "  called from: model.py:7 in forward",
        "  called from: train.py:41 in <module>",
        "  the first bad result shows in: the read-back before launch 4",
        f"  as a small test: gputape extract {path} --launch 3 --node 1 -o launch-3.tape",
    ]


@pytest.mark.parametrize("buffers", [1, 2])
def test_a_value_that_would_overflow_again_is_blamed_on_the_first_time(path, buffers):
    tape = Numbers()
    data = [tape.holding(floats(1, 1, 1, 1)) for _ in range(buffers)]
    for launch in range(120):
        tape.run("scale", data[~launch % buffers], data[launch % buffers], f32(1e10 if launch >= 100 else 1))
    tape.run("first", out := tape.allocate(4), data[0], items=1)
    tape.read(out)
    result = replay(tape.write(path), "--find-nan", status=2)
    assert blamed(result) == (103, None, "scale") and "4 infinities from finite inputs" in result["explanation"]


def divide_by_overflow(tape, numbers, divisors):
    """Launch 1 overflows where a divisor is not tiny, and launch 2 leaves zeros there."""
    data, large = tape.holding(numbers), tape.holding(divisors)
    for _ in range(2):
        tape.run("scale", large, large, f32(1e30))
    tape.run("divide", data, data, large)
    return data


@pytest.mark.parametrize(("first", "culprit"), [(1, 1), (0, 3)])
def test_an_overflow_that_left_only_zeros(path, first, culprit):
    """With a first number of 0, the NaN comes without the overflow too."""
    tape = Numbers()
    data = divide_by_overflow(tape, floats(first, 1, 1, 1), floats(first + 1e-30, 1e-30, 1e-30, 1))
    tape.run("divide", out := tape.allocate(4), data, data, items=1)
    tape.read(out)
    assert blamed(replay(tape.write(path), "--find-nan", status=2))[0] == culprit


@pytest.mark.parametrize(("first", "culprit"), [(1, 1), (0, 3)])
def test_an_overflow_whose_zeros_give_another_infinity(path, first, culprit):
    """With a first number of 0, that comes without the overflow too."""
    tape = Numbers()
    data = divide_by_overflow(tape, floats(first, 1, 1, 1), floats(1, 1e-30, 1e-30, 1e-30))
    tape.run("divide", out := tape.allocate(16), tape.holding(floats(1, 1, 1, 1)), data)
    tape.read(out)
    result = replay(tape.write(path), "--find-nan", status=2)
    assert blamed(result)[0] == culprit
    assert ("led to another infinity in" in str(result)) == (culprit == 1)


def test_experiments_on_a_late_nan_begin_at_a_checkpoint(path, tmp_path):
    tape = Numbers()
    data = tape.holding(floats(1, 2, 3, 4))
    for _ in range(64):
        tape.run("invert", data, items=2)
    for _ in range(8):
        tape.run("scale", data, data, f32(1e10))
    tape.read(data)
    command = [GPUTAPE, "replay", "--json", "--find-nan", tape.write(path)]
    result = json.loads(gputape("trace", "-o", tmp_path / "trace", "--", *command, status=2).stdout)
    assert blamed(result) == (67, None, "scale") and result["passes"] > 3
    assert counts(report(tmp_path / "trace")["kernels"])["invert"] < 64 * 2 + 8


def test_so_do_those_on_a_late_read_of_unwritten_memory(path, tmp_path):
    tape = Numbers()
    data, gap, out = tape.holding(floats(1, 2, 3, 4)), tape.allocate(8), tape.allocate(4)
    for _ in range(64):
        tape.run("invert", data, items=2)
    tape.upload(gap, floats(1))
    tape.run("check", out, gap, i32(1), items=1)
    tape.read(out)
    command = [GPUTAPE, "replay", "--json", "--find-unwritten", tape.write(path)]
    result = json.loads(gputape("trace", "-o", tmp_path / "trace", "--", *command, status=2).stdout)
    assert blamed(result) == (64, None, "check") and result["passes"] >= 7
    assert counts(report(tmp_path / "trace")["kernels"])["invert"] < 64 * 5 + 16


def test_an_earlier_nan_of_the_same_kernel_is_mentioned(path):
    tape = Numbers()
    zeros, out = tape.holding(bytes(16)), tape.holding(bytes(16))
    for _ in range(3):
        tape.upload(out, bytes(16))
        tape.run("divide", out, zeros, zeros)
    tape.read(out)
    result = replay(tape.write(path), "--find-nan", status=2)
    assert (blamed(result)[0], result["related"][0]["launch"]) == (2, 0)


def test_a_nan_that_is_overwritten_by_another_is_not_blamed(path):
    tape = Numbers()
    quotients = tape.allocate(16)
    for other in 1, 2, 3:
        tape.run("divide", quotients, tape.holding(floats(0, other, 1, 1)), tape.holding(floats(0, 1, 1, 1)))
    tape.read(quotients)
    assert blamed(replay(tape.write(path), "--find-nan", status=2)) == (2, None, "divide")


@pytest.mark.parametrize(("kernel", "at", "matters"), [("check", 1, True), ("check", 2, False), ("best", None, True)])
def test_nans_that_decide_the_last_whole_numbers_matter(path, kernel, at, matters):
    tape = Numbers()
    data, verdict, out = tape.holding(floats(0, 0, 1, 1)), tape.allocate(4), tape.allocate(4)
    tape.run("divide", data, data, data)
    tape.run(kernel, verdict, data, *[i32(at)] if at else [], items=1)
    tape.launch("sum", out, verdict, verdict)
    tape.read(out)
    result = replay(tape.write(path), "--find-nan", status=2 * matters)
    assert not matters or (blamed(result), result["related"][-1]["kernel"]) == ((0, None, "divide"), kernel)


def test_an_earlier_nan_that_reaches_no_result_is_not_blamed(path):
    tape = Numbers()
    a, b, loss = tape.holding(floats(1, 1, 1, 0)), tape.holding(floats(0, 1, 1, 1)), tape.allocate(4)
    harmless, harmful, both = (tape.allocate(16) for _ in range(3))
    tape.run("divide", harmless, a, a)
    tape.run("divide", harmful, b, b)
    tape.run("divide", both, harmless, harmful)
    tape.run("first", loss, both, items=1)
    tape.read(loss)
    assert blamed(replay(tape.write(path), "--find-nan", status=2)) == (1, None, "divide")


@pytest.mark.parametrize(
    ("name", "one", "bits", "what"),
    [
        ("float16", b"\0\x3c", 0x42, "a NaN"),
        ("float16", b"\0\x3c", 0x40, "an infinity"),
        ("bfloat16", b"\xc0\x3f", 0x40, "a NaN"),
        ("float64", struct.pack("<d", 1), 0x40, "an infinity"),
        ("float8_e4m3fn", b"\x38", 0x47, "a NaN"),
        ("float8_e4m3fn", b"\x38", 0x44, None),
        ("float8_e5m2", b"\x3c", 0x40, "an infinity"),
        ("float8_e4m3fnuz", b"\x40", 0xC0, "a NaN"),
        ("int16", b"\0\x3c", 0x42, None),
    ],
)
def test_a_tensors_type_decides_what_is_not_finite(path, name, one, bits, what):
    tape = Numbers()
    tape.allocate(4096, LOW_ADDRESS)
    data, out = Memory(LOW_ADDRESS, 4 * len(one)), Memory(LOW_ADDRESS + 512, 4 * len(one))
    for tensor in (data, out):
        tape.op("tensor", tensor.address, 512, tensor.size, 1, name, "", "")
    tape.upload(data, one * 4)
    for launch in range(3):
        tape.run("flip", data, i32(3 * len(one) - 1), i32(bits * (launch == 1)), items=1)
    tape.run("move", out, data, items=out.size)
    tape.read(out)
    result = replay(tape.write(path), "--find-nan", status=2 if what else 0)
    if what:
        assert blamed(result) == (1, None, "flip") and f"made {what} from finite" in result["explanation"]
        assert f"element 2 of the 4 {name}" in result["explanation"]


def test_a_nan_is_followed_through_a_table_of_pointers(path):
    tape = Numbers()
    data, out = tape.holding(floats(1, 0, 1, 1), LOW_ADDRESS), tape.allocate(16)
    table = tape.holding(struct.pack("<Q", data.address), LOW_ADDRESS + 8192)
    tape.run("divide", data, data, data)
    tape.run("through", out, table)
    tape.read(out)
    assert blamed(replay(tape.write(path), "--find-nan", status=2)) == (0, None, "divide")


@pytest.mark.parametrize("is_checked", [False, True])
def test_loss_scaling_expects_overflows(path, is_checked):
    tape = Numbers()
    data, gradients, norm = tape.holding(floats(1e30, 1, 1, 1)), tape.allocate(16), tape.allocate(4)
    for factor in (1e10, 1):
        tape.run("scale", gradients, data, f32(factor))
        if is_checked:
            tape.run("non_finite_check", gradients)
        tape.run("first", norm, gradients, items=1)
        tape.read(norm)
    result = replay(tape.write(path), "--find-nan", status=0 if is_checked else 2)
    assert result["results"]["scaled"] == is_checked and (is_checked or blamed(result) == (0, None, "scale"))


def test_a_fault_that_a_nan_caused_is_traced_to_it(path):
    tape = Numbers()
    data = tape.holding(floats(0, 1, 1, 1))
    tape.run("divide", data, data, data)
    tape.run("index_by", data, items=1)
    result = replay(tape.write(path), "--diagnose", status=2)
    assert (result["verdict"], blamed(result), result["related"][-1]["launch"]) == ("nan", (0, None, "divide"), 1)


def test_the_compiler_says_what_a_typedef_stands_for(path):
    tape = Numbers()
    tape.run("invert", data := tape.holding(floats(1, 2, 0, 4)), items=2)
    tape.read(data)
    result = replay(tape.write(path), "--find-nan", status=2)
    assert "an infinity from finite inputs, at element 2 of the 4 float32" in result["explanation"]
    assert "error" not in result["stderr"]


STRUCTS = b"""
#define REAL float
typedef struct { float x, y; /* int z; */ float v[2 * (1 + 0)]; } plain;
struct tagged { const float2 a; REAL b; // int c; }
    float d; };
typedef struct tagged alias;
typedef struct __attribute__((aligned(8))) inner { float2 a; } __attribute__((packed)) part;
typedef struct { part a; struct inner b; } nested;
typedef struct { float x, y, z; int id; } mixed;
typedef struct { float x, y; double z; } widths;
typedef struct { float x, y; union { int i; } u; float z; } with_union;
typedef struct { float x, y, z;
#if 1
int i;
#endif
} conditional;
#define EACH(type, name) kernel void name(global type *all) { ((global float *)all)[1] /= ((global float *)all)[0]; }
EACH(plain, k0) EACH(struct tagged, k1) EACH(alias, k2) EACH(nested, k3)
EACH(mixed, k4) EACH(widths, k5) EACH(with_union, k6) EACH(conditional, k7)
"""


def test_a_struct_of_one_type_of_float_is_an_array_of_it(tmp_path):
    for kernels, numbers in (
        (range(4), floats(2, 1, 1, 1)),
        (range(4, 8), floats(0, 0, 1, 1)),
        ([3], floats(0, 0, 1, 1)),
    ):
        tape = Numbers()
        tape.op("code", 3, 0, len(STRUCTS), "source", "", tail=STRUCTS, form=PAYLOAD)
        for number in kernels:
            tape.op("kernel", 200 + number, 3, f"k{number}")
            data = tape.holding(numbers)
            tape.op("launch", 1, 200 + number, *[1] * 6, 0, 1, tail=data.as_argument())
            tape.read(data)
        result = replay(tape.write(tmp_path / str(kernels[0])), "--find-nan", status=2 if kernels == [3] else 0)
        typed = sum(number < 4 for number in kernels)
        assert (result["results"]["checked"], result["results"]["untyped"]) == (typed, len(kernels) - typed)
    assert "a NaN from finite inputs, at element 1 of the 4 float32" in result["explanation"]


@pytest.mark.parametrize(
    ("by", "is_bug"), [("a copy", False), ("PyTorch", False), ("a kernel", True), ("a clone", True)]
)
def test_a_buffer_that_is_read_back_before_it_is_full(path, by, is_bug):
    tape = Numbers()
    ring, source = tape.allocate(32), tape.holding(floats(1, 2, 3, 4))
    torchs = ("aten::mul",) if by == "PyTorch" else ()
    tape.run("scale", source if by == "a copy" else ring, source, f32(2), operator=torchs)
    if by == "a copy":
        tape.copy(ring, source)
    if by == "a clone":
        tape.run("move", clone := tape.allocate(32), ring, items=32, operator=("aten::copy_",))
        ring = clone
    tape.read(ring)
    result = replay(tape.write(path), "--find-unwritten", status=2 * is_bug)
    assert ("holds memory that nothing wrote" in result["stderr"]) == (not is_bug)


@pytest.mark.parametrize(("by", "is_bug"), [("a copy", False), ("a kernel", False), ("a kernel that reads it", True)])
def test_infinities_that_an_earlier_tensor_left(path, by, is_bug):
    tape = Numbers()
    ring, source = tape.holding(floats(*[-math.inf] * 8), LOW_ADDRESS), tape.holding(floats(1, 2, 3, 4))
    tape.op("tensor", ring.address, 32, 32, 1, "float32", "", "")
    tape.copy(ring, source) if by == "a copy" else tape.run("scale", ring, source, f32(1))
    if is_bug:
        tape.run("divide", out := tape.allocate(32), ring, ring, items=8)
    tape.run("scale", source, source, f32(1))
    tape.read(out if is_bug else ring)
    text = gputape("replay", "--find-nan", tape.write(path), status=2 * is_bug).stdout
    assert ("what an earlier tensor left, and no kernel spread, in 1" in text) == (not is_bug)


def test_only_the_masked_part_of_a_result_is_read_back(path):
    tape = Numbers()
    tape.run("scale", out := tape.allocate(16), tape.holding(floats(1, 2, -math.inf, -math.inf)), f32(2))
    tape.read(Memory(out.address + 8, 8))
    assert replay(tape.write(path), "--find-nan")["results"]["masked"] == 1


@pytest.mark.parametrize(("kernel", "number", "culprit"), [("hide", 0, 0), ("find", -1, None)])
def test_an_output_without_a_type_takes_that_of_the_nans_that_it_passes_on(path, kernel, number, culprit):
    tape = Numbers()
    quotient, out, untouched = tape.allocate(8), tape.allocate(4), tape.holding(ints(1))
    tape.run("divide", quotient, tape.holding(floats(number, 1)), tape.holding(floats(0, 1)), items=2)
    tape.run(kernel, out, quotient, items=1)
    tape.read(untouched)
    tape.read(out)
    result = replay(tape.write(path), "--find-nan", status=0 if culprit is None else 2)
    assert ((result["culprit"] or {}).get("launch"), result["results"]["untyped"]) == (culprit, culprit is None)


def test_so_does_one_in_a_struct(path):
    tape = Numbers()
    data, out = tape.holding(floats(0)), tape.allocate(4, LOW_ADDRESS)
    tape.run("divide", data, data, data, items=1)
    tape.run("pack", argument(0, struct.pack("<QQ", 0, out.address)), data, items=1)
    tape.read(out)
    assert blamed(replay(tape.write(path), "--find-nan", status=2)) == (0, None, "divide")


def test_a_kernel_that_gets_a_nan_through_untyped_memory_is_not_blamed(path):
    tape = Numbers()
    data, between, out = tape.holding(floats(0, 0)), tape.allocate(4), tape.allocate(4)
    tape.run("divide", data, data, data, items=1)
    tape.run("hide", between, data, items=1)
    tape.run("show", out, between, items=1)
    tape.read(out)
    assert blamed(replay(tape.write(path), "--find-nan", status=2)) == (0, None, "divide")


@pytest.mark.parametrize("has_bug", [False, True])
def test_padding_that_is_read_back_is_no_bug_and_hides_none(path, has_bug):
    tape = Numbers()
    entries, out = tape.allocate(64), tape.allocate(16)
    tape.run("tag", entries, items=8)
    tape.read(entries)
    tape.run(
        "divide",
        out,
        tape.holding(floats(1, 1, 1, 1)),
        tape.allocate(16) if has_bug else tape.holding(floats(1, 1, 1, 1)),
    )
    tape.read(out)
    result = replay(tape.write(path), "--diagnose", status=2 * has_bug)
    assert blamed(result) == (1, None, "divide") if has_bug else "padding of rows or structs" in result["stderr"]


@pytest.mark.parametrize(
    ("width", "across", "is_bug"),
    [(10, 0, True), (9, 1, True), (8, 0, False), (1 << 30, 0, False)],
    ids=["narrow", "narrow, padded and transposed", "padded", "without bounds"],
)
def test_a_narrow_grid_is_told_from_padded_rows(path, width, across, is_bug):
    tape = Numbers()
    out, grid = tape.allocate(4 * 10 * 40), [8, 40]
    tape.run("rows", out, i32(width), i32(10), i32(across), items=grid[across], rows=grid[not across])
    tape.copy(copied := tape.allocate(out.size), out)
    tape.read(copied)
    result = replay(tape.write(path), "--find-unwritten", status=2 * is_bug)
    assert ("padding of rows" in result["stderr"]) != is_bug
    if is_bug:
        assert blamed(result) == (0, None, "rows") and result["tensor"]["address"] == hex(out.address)
        assert f"too narrow, with 8 work-items in dimension {across}" in result["explanation"]
        assert "320 bytes, from offset 32," in result["explanation"]


@pytest.mark.parametrize("has_data", [True, False])
def test_a_grid_that_was_rounded_down_leaves_out_data(path, has_data):
    tape = Numbers()
    given = tape.holding(bytes(row * (has_data or column < 8) for row in range(6) for column in range(11)))
    out, moved = tape.allocate(66), tape.allocate(66)
    tape.run("picture", out, given, items=8, rows=6, block=4)
    tape.run("move", moved, out, items=66)
    tape.read(moved)
    result = replay(tape.write(path), "--find-unwritten", status=2 * has_data)
    if has_data:
        assert blamed(result) == (0, None, "picture") and "18 bytes, from offset 8," in result["explanation"]
    else:
        assert "read-back 0, of 66 bytes, holds memory that nothing wrote at regular" in result["stderr"]


def test_padded_rows_hide_no_element_that_is_left_out(path):
    tape = Numbers()
    padded, short = tape.allocate(4 * 10 * 40), tape.allocate(16)
    tape.run("rows", padded, i32(8), i32(10), i32(0), items=8, rows=40)
    tape.read(padded)
    tape.run("scale", short, padded, f32(1), items=3)
    tape.read(short)
    assert blamed(replay(tape.write(path), "--find-unwritten", status=2)) == (1, None, "scale")


def test_a_nan_argument_is_no_finite_input(path):
    tape = Numbers()
    out = tape.holding(floats(1, 2, 3, 4))
    for factor in 2, math.nan:
        tape.run("scale", out, out, f32(factor))
    tape.read(out)
    said = replay(tape.write(path), "--find-nan", status=2)["explanation"]
    assert said.endswith("; argument 2 is NaN") and "finite" not in said


def test_unwritten_memory_shows_through_a_maximum(path):
    tape = Numbers()
    data, out = tape.allocate(8), tape.allocate(4)
    tape.upload(data, floats(1))
    tape.run("larger", out, data, items=1)
    tape.run("scale", out, out, f32(2), items=1)
    tape.expect(out, floats(2))
    result = replay(tape.write(path), "--diagnose", status=2)
    assert (result["verdict"], blamed(result)) == ("unwritten", (0, None, "larger"))


def noisy_tape(path, size, factor=2, recorded=2):
    """Launch 1 varies by `size`. The results are `factor` in a replay, and were `recorded`."""
    tape = Numbers()
    data, out = tape.holding(floats(*[1] * 256)), tape.allocate(1024)
    tape.run("scale", data, data, f32(1), items=256)
    tape.run("jitter", data, f32(size), items=256)
    for each, then in ((1, 1), (factor, recorded)):
        tape.run("scale", out, data, f32(each), items=256)
        tape.expect(out, floats(*[then * (1 + 7 * size)] * 256))
    return tape.write(path)


def test_a_difference_within_the_noise_names_where_that_begins(path):
    result = replay(noisy_tape(path, 2e-7), status=2)
    assert (result["verdict"], blamed(result), result["culprit"]["exact"]) == ("different", (1, None, "jitter"), True)
    assert "nondeterministic, from launch 1, kernel jitter; the recording is within that noise" in result["explanation"]
    difference = result["difference"]
    assert (difference["type"], difference["noise"]) == ("float32", "within") and 0 < difference["largest"] < 2e-6
    result = replay(path, "--diagnose")
    assert (result["verdict"], result["culprit"]) == ("clear", None)


@pytest.mark.parametrize(("recorded", "noise"), [(1.0000001, "within"), (1.5, "beyond")])
def test_noise_that_every_replay_rounds_away_is_found(path, recorded, noise):
    tape = Numbers()
    unrelated, data = (tape.holding(floats(*[1] * 256)) for _ in range(2))
    for each in unrelated, data:
        tape.run("jitter", each, f32(2e-7), items=256)
    tape.upload(data, floats(1))
    tape.run("first", out := tape.allocate(4), data, items=1)
    tape.expect(out, floats(recorded))
    result = replay(tape.write(path), status=2)
    assert (result["difference"]["noise"], blamed(result)) == (noise, (1, None, "jitter"))


def test_noise_in_a_part_of_a_tensor_is_not_traced_to_the_snapshot(path):
    tape = Numbers()
    tape.op("snapshot", 100)
    tape.holding(floats(*[1] * 1024), LOW_ADDRESS)
    data, longer = Memory(LOW_ADDRESS, 1024), Memory(LOW_ADDRESS + 1024, 2048)
    for tensor in data, longer:
        tape.op("tensor", tensor.address, tensor.size, tensor.size, 5, "float32", "", "")
    tape.run("jitter", data, f32(2e-7), items=256)
    tape.copy(longer, data)
    tape.expect(longer, floats(*[1] * 512))
    assert blamed(replay(tape.write(path), status=2)) == (100, None, "jitter")


def test_the_first_of_two_races_is_named(path):
    tape = Numbers()
    data = tape.holding(floats(*[1] * 256))
    for launch in range(300):
        tape.run(*(("jitter", data) if launch in (70, 200) else ("scale", data, data)), f32(1), items=256)
    result = replay(tape.write(path), "--find-nondeterminism", status=2)
    assert (blamed(result), result["passes"]) == ((70, None, "jitter"), 4)


def test_one_queue_gets_a_pass_at_full_speed_too(path):
    tape = Tape()
    tape.launch("add", tape.allocate(16), i32(1), items=4)
    assert replay(tape.write(path), "--find-nondeterminism")["passes"] == 5


@pytest.mark.parametrize("wait", ["none", "event", "stream"])
def test_a_missing_wait_between_streams(path, wait):
    """Without a wait, stream 1 as a rule overtakes. The two launches are named whether it does or not."""
    tape = Numbers()
    tape.op("stream", 2)
    busy, data, out = tape.allocate(4 << 20), tape.holding(floats(1), LOW_ADDRESS), tape.allocate(4)
    tape.launch("poke", out, i64(0))  # Loading a kernel waits for all work.
    tape.launch("store", out, data, i64(0))
    tape.op("sync", STREAM, 1)
    for _ in range(8):
        tape.launch("add", busy, i32(1), items=1 << 20, stream=2)
    tape.launch("poke", data, i64(0), stream=2)
    tape.op("record_event", 2, 9)
    if wait != "none":
        tape.op(*(("wait_event", 1, 9) if wait == "event" else ("sync", STREAM, 2)))
    tape.launch("store", out, data, i64(0))
    tape.expect(out, ints(5))
    text = gputape("replay", "--diagnose", tape.write(path), status=2).stdout
    assert ("on another stream, that memory is used by: launch 10, poke" in text) == (wait == "none")
    assert ("culprit: launch 11, store" in text) == ("race between streams" in text)


def test_a_read_back_beyond_the_noise_is_named(path):
    result = replay(noisy_tape(path, 2e-7, recorded=2.01), status=2)
    assert (result["difference"]["noise"], result["difference"]["beyond_readback"]) == ("beyond", 1)
    assert result["related"][0]["launch"] == 3


def test_noise_is_not_taken_for_unwritten_memory(path):
    tape = Numbers()
    data, out = tape.holding(floats(*[3e37] * 256)), tape.allocate(1024)
    tape.run("jitter", data, f32(1), items=256)  # Some overflow.
    tape.run("scale", out, data, f32(1), items=256)
    tape.read(out)
    assert replay(tape.write(path), "--find-unwritten")["culprit"] is None


def test_a_kernel_that_varies_and_reads_unwritten_memory(path):
    """Its noise is rounded away, and the result has no type in which a NaN would show."""
    tape = Numbers()
    data, out = tape.allocate(1024), tape.allocate(4)
    tape.upload(Memory(data.address + 4, 1020), floats(*[1] * 255))
    tape.run("jitter", data, f32(1e-6), items=256)
    tape.run("check", out, data, i32(0), items=1)
    tape.read(out)
    assert blamed(replay(tape.write(path), "--find-unwritten", status=2)) == (0, None, "jitter")


@pytest.mark.parametrize(("number", "verdict"), [(1.0, "clear"), (1e-40, "nondeterministic")])
def test_bytes_without_a_type_that_vary_as_integers_are_no_rounding(path, number, verdict):
    tape = Numbers()
    data = tape.holding(floats(*[number] * 256), LOW_ADDRESS)
    tape.op("tensor", data.address, 1024, 1024, 5, "", "", "")
    tape.run("move", data, data)  # A second type makes it none.
    tape.run("jitter", data, f32(1e-4), items=256)
    tape.expect(Memory(data.address + 4, 1020), floats(*[number] * 255))
    assert replay(tape.write(path), "--diagnose", status=None)["verdict"] == verdict


@pytest.mark.parametrize(("number", "verdict"), [(1.0, "clear"), (1e-40, "nondeterministic")])
def test_integers_are_read_back_from_memory_without_a_type(path, number, verdict):
    """The half of it that does not vary holds floats in both cases."""
    tape = Numbers()
    data, out = tape.holding(floats(*[number] * 256, *[1] * 256), LOW_ADDRESS), tape.allocate(1024)
    tape.op("tensor", data.address, 2048, 2048, 5, "", "", "")
    tape.run("move", data, data)
    tape.run("jitter", data, f32(1e-4), items=256)
    tape.run("quantise", out, data, items=256)
    tape.expect(out, bytes(1024))
    assert replay(tape.write(path), "--diagnose", status=None)["verdict"] == verdict


@pytest.mark.parametrize(("size", "verdict"), [(1e-6, "clear"), (0.1, "different")])
def test_floats_without_a_type_that_differ_from_the_recording(path, size, verdict):
    tape = Numbers()
    tape.run("hide", out := tape.allocate(4), tape.holding(floats(1, 1)), items=1)
    tape.expect(out, floats(2 + size))
    assert replay(tape.write(path), "--diagnose", status=None)["verdict"] == verdict


@pytest.mark.parametrize("case", ["race", "waits", "after the kernel that rounds"])
def test_a_missing_wait_after_a_result_that_rounds(path, case):
    """Without a wait, stream 1 as a rule overtakes. Where it does, the second read-back differs too."""
    tape = Numbers()
    tape.op("stream", 2)
    noisy, busy = tape.holding(floats(*[1] * 256)), tape.holding(bytes(4 << 20))
    data, out = tape.holding(floats(1), LOW_ADDRESS), tape.allocate(4)
    tape.run("jitter", noisy, f32(2e-7), items=256)
    tape.launch("poke", out, i64(0))
    tape.launch("store", out, data, i64(0))
    tape.launch("add", busy, i32(1), items=1 << 20)
    tape.run("jitter", data if "kernel" in case else tape.holding(floats(1)), f32(math.nan), items=1)
    tape.expect(noisy, floats(*[1] * 256))
    for _ in range(8):
        tape.launch("add", busy, i32(1), items=1 << 20, stream=2)
    tape.launch("poke", data, i64(0), stream=2)
    if case == "waits":
        tape.op("sync", STREAM, 2)
    tape.launch("store", out, data, i64(0))
    tape.expect(out, ints(7))
    result = replay(tape.write(path), "--diagnose", status=None)
    if "kernel" in case:
        assert "streams" not in result["explanation"]
    elif case == "waits" or (result["culprit"], result["readbacks"]["different"]) == (None, 1):
        assert result["verdict"] == "clear"
    else:
        assert (result["verdict"], blamed(result)) == ("nondeterministic", (14, None, "store"))
        assert result["related"][0]["launch"] == 13


def test_more_than_rounding_is_a_bug(path):
    result = replay(noisy_tape(path, 0.1), "--diagnose", status=2)
    assert (result["verdict"], blamed(result)) == ("nondeterministic", (1, None, "jitter"))


def test_two_noisy_runs_part_only_beyond_their_noise(tmp_path):
    a, b = noisy_tape(tmp_path / "a.tape", 2e-7), noisy_tape(tmp_path / "b.tape", 2e-7, 2.01, 2.01)
    assert replay(a, "--against", a)["against"] == {"compared": 4}
    result = replay(a, "--against", b, status=2)
    assert (blamed(result), result["against"]["cause"]) == ((3, None, "scale"), "inputs")


def test_a_workspace_that_varies_explains_a_recording_that_no_replay_gives(path):
    tape = Numbers()
    workspace, out = tape.holding(floats(*[1] * 256), LOW_ADDRESS), tape.allocate(4)
    tape.op("tensor", workspace.address, 1024, 1024, 5, "uint8", "", "")
    tape.run("jitter", Memory(LOW_ADDRESS + 4, 1020), f32(1e-3), items=255)
    tape.run("first", out, workspace, items=1)
    tape.expect(out, floats(1.0001))
    assert blamed(replay(tape.write(path), status=2)) == (0, None, "jitter")
    assert replay(path, "--against", path)["verdict"] == "clear"


@pytest.mark.parametrize(("factor", "passes"), [(1.01, 11), (2, 3)])
def test_a_small_difference_after_noise_gets_more_passes(tmp_path, factor, passes):
    for name, each in ("a", 1), ("b", factor):
        tape = Numbers()
        tape.run("jitter", tape.holding(floats(*[1] * 256)), f32(2e-7), items=256)
        tape.run("scale", out := tape.allocate(16), tape.holding(floats(1, 2, 3, 4)), f32(each))
        tape.read(out)
        tape.write(tmp_path / name)
    result = replay(tmp_path / "a", "--against", tmp_path / "b", status=2)
    assert (blamed(result), result["passes"]) == ((1, None, "scale"), passes)


def test_two_snapshots_hold_noise_already(tmp_path):
    def recorded(name, start, factor):
        tape = Numbers()
        tape.op("snapshot", 100)
        data = tape.holding(floats(*[start] * 256))
        tape.run("scale", data, data, f32(3), items=256)
        tape.run("jitter", data, f32(2e-8), items=256)
        for each in 2, factor:
            tape.run("scale", data, data, f32(each), items=256)
        tape.read(data)
        return tape.write(tmp_path / name)

    result = replay(a := recorded("a", 1, 2), "--against", recorded("b", 1.00001, 2.5), status=2)
    assert blamed(result) == (103, None, "scale")
    result = replay(a, "--against", recorded("c", 1.5, 2), status=2)
    assert result["culprit"] is None and "the runs parted before launch 100" in result["explanation"]


def operator_tape(path, factors, recorded=None):
    """One operator multiplies by each factor in a kernel of its own, and another divides."""
    tape = Numbers()
    data = given = tape.holding(floats(1, 2, 3, 4))
    for factor in factors:
        tape.run("scale", result := tape.allocate(16), data, f32(factor), operator=["aten::mul"])
        data = result
    tape.run("divide", out := tape.allocate(16), data, given, operator=["aten::div"])
    tape.expect(out, floats(*[recorded or math.prod(factors)] * 4))
    return tape.write(path)


def test_launches_are_aligned_by_operator(tmp_path):
    a = operator_tape(tmp_path / "a.tape", [6])
    assert replay(a, "--against", operator_tape(tmp_path / "b.tape", [2, 3]))["against"] == {"compared": 2}
    result = replay(a, "--against", operator_tape(tmp_path / "c.tape", [2, 4]), status=2)
    assert (blamed(result), result["against"]["launch"]) == ((0, None, "scale"), 1)
    assert replay(a, "--against", tmp_path / "c.tape", "--tolerance", "0,0.9")["culprit"] is None


def chain_tape(path, factors, faults=False):
    tape = Numbers()
    data = tape.holding(floats(1, 2, 3, 4))
    for factor in factors:
        tape.run("scale", data, data, f32(factor))
    tape.run("first", out := tape.allocate(4), data, items=1)
    tape.run("index_by", tape.holding(floats(math.nan if faults else 0)), items=1)
    tape.read(out)
    return tape.write(path)


def test_an_extra_launch_of_the_same_kernel_is_passed_over_and_counted(tmp_path):
    a = chain_tape(tmp_path / "a.tape", [2, 3])
    result = replay(a, "--against", chain_tape(tmp_path / "b.tape", [2, 1, 3]))
    assert result["against"] == {"compared": 4} and "0 of A's kernels, and 1 of B's" in result["stderr"]
    result = replay(a, "--against", chain_tape(tmp_path / "c.tape", [2, 5, 3]), status=2)
    assert (blamed(result)[0], result["against"]["launch"]) == (1, 2)
    assert "in B came from launch 1" in result["explanation"]


def test_an_extra_launch_in_every_short_step_is_passed_over(tmp_path):
    for name in "ab":
        tape = Numbers()
        data, logged = tape.holding(floats(1, 2, 3, 4)), tape.allocate(4)
        for step in range(12):
            tape.run("invert", data, items=2)
            tape.run("scale", data, data, f32(5 if (name, step) == ("b", 9) else 3))
            if name == "b":
                tape.run("first", logged, data, items=1)
        tape.read(data)
        tape.write(tmp_path / name)
    result = replay(tmp_path / "a", "--against", tmp_path / "b", status=2)
    assert (blamed(result), result["against"]["launch"]) == ((19, None, "scale"), 28)


def test_a_run_that_faults_is_compared_up_to_there(tmp_path):
    a, same = chain_tape(tmp_path / "a.tape", [2, 3]), chain_tape(tmp_path / "b.tape", [2, 3], faults=True)
    other = chain_tape(tmp_path / "c.tape", [2, 4], faults=True)
    assert blamed(replay(a, "--against", other, status=2)) == (1, None, "scale")
    assert blamed(replay(other, "--against", a, status=2)) == (1, None, "scale")
    result = replay(a, "--against", same, status=2)
    assert result["against"]["cause"] == "failure" and "B fails in its launch 3" in result["explanation"]
    assert blamed(replay(same, "--against", a, status=1)) == (3, None, "index_by")


def test_runs_that_agree_here_but_recorded_otherwise_differ_by_machine(tmp_path):
    a, b = operator_tape(tmp_path / "a.tape", [6]), operator_tape(tmp_path / "b.tape", [6], 6.5)
    result = replay(a, "--against", b, status=2)
    assert (result["culprit"], result["against"]["cause"]) == (None, "machine")
    assert "B recorded something else" in result["explanation"]


@pytest.mark.parametrize(("is_typed", "number"), [(True, 1 << 29), (False, 2000)])
def test_a_tolerance_lets_no_wrong_integer_pass(path, is_typed, number):
    tape = Numbers()
    data = tape.holding(ints(number))
    tape.launch("add", data if is_typed else tape.allocate(4), i32(0))
    tape.expect(data, ints(number + 1))
    assert replay(tape.write(path), "--tolerance", "0.5", status=2)["verdict"] == "different"


def test_a_tolerance_reads_floats_only_as_their_own_type(path):
    tape = Numbers()
    data = tape.holding(floats(1, 1))
    tape.run("scale", data, data, f32(1), items=2)
    tape.expect(data, floats(1000, 1))  # As one float64, that is close.
    assert replay(tape.write(path), "--tolerance", "1e-3", status=2)["difference"]["largest"] == 999


def test_scans_on_the_device_are_those_on_the_host(path):
    tape = Tape()
    tape.launch("add", tape.allocate(3 << 20), i32(0))
    assert "300 scans agree, made on the device" in run(program("replay_check_scan"), tape.write(path)).stdout


@pytest.mark.parametrize("captured", [False, True])
def test_hip_eagerly_and_in_a_captured_graph(tmp_path, captured):
    hip, place = Hip("6"), (0, 3) if captured else (3, None)
    for bug in ("none", "nan", "changed"):
        hip.under("record", tmp_path / bug, ["tensor_pool"], env={"BUG": bug, **({"CAPTURED": 1} if captured else {})})
    result = hip.replay(tmp_path / "nan", "--diagnose", status=2)
    assert result["culprit"] and blamed(result)[:2] == place, result["explanation"]
    result = hip.replay(tmp_path / "none", "--against", tmp_path / "changed", status=2)
    assert blamed(result)[:2] == place and "argument 1 is 2 in A and 3 in B" in result["explanation"]


def test_a_replay_never_hangs_for_ever(path):
    tape = Tape()
    tape.launch("spin", tape.allocate(4), i64(1))
    assert blamed(replay(tape.write(path), status=124)) == (0, None, "spin")
