"""make_seeds.py FOLDER: fills it with small inputs for the fuzzers, a subfolder for each kind.

Most are the files that the end-to-end tests write, so a format that has tests has seeds.
"""

import hashlib
import json
import os
import sqlite3
import struct
import subprocess
import sys
import tempfile
import zlib
from contextlib import closing, suppress
from pathlib import Path

import zstandard

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("GPUTAPE_BUILD", ROOT / "build"))
LARGEST = 32768

TESTS = "import_chrome import_input import_perfetto import_producers import_vendors import_xplane".split()
TESTS += "export_tapes tape cuda_code replay hrr_archives".split()
OWN_FILES = "not real_trace"  # That test reads a file from outside the repository.

TYPED = ["0,2-", "3-5", "1.5s-2s", "100ms-", "kernels", "1:5,2:10", "clFinish\r\nclEnqueue*, # note\n^cl(Get|Set).+"]
TYPED += ["pmc: basic sm__cycles_active.sum\nrange: 1:4", 'unit;name\r\n%;"occupancy"\r\n']
TYPED += [r"^(?:void )?\w+::gemm<[^,\]]+?, \d{2,3}>|\bint\)$"]

# For each parser of fuzz_settings.c, in its order.
SETTINGS = [
    [
        '{"jobs": [{"pmc": ["SQ_WAVES", "basic"], "kernel_iteration_range": "[1, 3-5]", "output_file": "a\\u00e9"},\n'
        ' {"kernel_trace": true, "att": false, "output_format": ["json"], "collection_period": ["1:2:1"]}]}',
        "# two runs\r\npmc: SQ_WAVES\r\npmc : FETCH_SIZE # KB\r\nrange: 1:2",
        "jobs:\n  - pmc: &a [SQ_WAVES]\n    hsa_trace: no\n  - pmc_groups: [*a]\n    output_file: ~",
    ],
    ["--kernel-trace\nyes\n-f\ncsv\njson\n-P\n1:2:1\n-o\n%pid%-%env{HOME}%\n--pmc\nwarps\n-u=msec\n--\napp"],
    ['pmc: SQ_WAVES "cycles"\nkernel: a, b # c\nrange: 1 : 4\ngpu: 0', "warps\r\nFetchSize;;", '"f(int, a*)",', "A=1"]
    + ['<metric name=warps,cycles range="1:3"\n kernel="a"></metric>', "# ListSeparator=;\nThread ID;B\n1;2\n3;4"],
    ["b=-1.5ms", "-I\na\nb\n-r=64\n--env\nA=1\n-l\n-o\nout\n--\napp", "a.hltv\n-csv\n--outdir=x\n-offset\na=1"],
    ["1.5GiB", "-20.25ms", "4096", '"OFF"\r', "cpu,page-faults", "wall_clock peak_rss;trip_count", "a.%rank%.%p"],
    ["1\n4", "\n\n0\n2\n\n\n\n\n\n\njob", "\n\n\n\n3\n8", "\n\n\n\n\n\n2\n4\n0", "0\n2" + "\n" * 10 + "none"],
    ["job=0123456789abcdef\ncommand=a b\njoined=1\nleft=0\nwarning=w\nended=signal 9\n", "start 17"]
    + ["job=0\nstarted=1 4\nprocess=7 host\nterminated=7 host\n"],
    ['{"a": [1, -2.5e+3, true, null, {"b": "\\n\\u00e9é"}], "c": {}}'],
]
MANIFEST = b'{"pid": 7, "parent_pid": 1, "complete": false, "command": ["a"], "metadata": {"b": 1}}\0'

PROGRAM = """
struct guard { ~guard(); };
extern "C" void work(int);
[[gnu::cold]] void rare();
int choose(int way, int *out)
{
    switch (way) {
    case 0: work(1); break;
    case 1: *out = 4; break;
    case 2: rare(); return 7;
    case 3: work(*out);
    case 4: work(9); return 2;
    }
    return way;
}
void guarded(int times) { guard held; try { while (times--) work(times); } catch (int) { rare(); } }
"""
PROGRAM_FORMS = [["-shared", "-fPIC"], ["-shared", "-fPIC", "-s", "-fcf-protection"], ["-no-pie", "-fno-pie", "-g1"]]

# Chooses a window in fuzz_tape.c, and gives that its cut.
WINDOW = b"\x0f" + struct.pack("<3B4H2q", 12, 1, 1, *[0] * 6)


def save(folder, content):
    if len(content) <= LARGEST:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / hashlib.sha1(content).hexdigest()).write_bytes(content)


def without_checksums(tape):
    """A tape's blocks as the `struct short_block` of fuzz_tape.c."""
    header = struct.Struct("<4I2Q3q2I6I2Q")
    out, at, seen = b"\x01", 40, set()
    while tape[at : at + 4] == b"GTBK":
        _, kind, process, _, _, serial, _, first, last, records, _, *sizes, _, _ = header.unpack_from(tape, at)
        at += header.size
        parts = []
        for stored, size in zip(sizes[::2], sizes[1::2], strict=True):
            part, at = tape[at : at + stored], at + stored
            parts.append(part if stored == size else zstandard.decompress(part, size))
        if kind not in (4, 5) and (kind, process, serial, first) not in seen and max(map(len, parts)) < 2048:
            out += struct.pack("<3B4H2q", kind, process % 256, serial % 256, records, *map(len, parts), first, last)
            out += b"".join(parts)
        seen.add((kind, process, serial, first))
    return out


def with_small_pages(path):
    with closing(sqlite3.connect(path)) as database:
        database.executescript("PRAGMA journal_mode = OFF; PRAGMA page_size = 512; VACUUM")
    return path.read_bytes()


def harvest(scratch, seeds):
    for path in scratch.rglob("*"):
        if not path.is_file() or path.is_symlink() or path.stat().st_size > 1 << 20:
            continue
        content = path.read_bytes()
        # Some of the files are damaged on purpose.
        with suppress(struct.error, zstandard.ZstdError, sqlite3.Error):
            if content.startswith(b"\x89GTAPE"):
                save(seeds / "tape", content)
                save(seeds / "tape", without_checksums(content))
                save(seeds / "tape", WINDOW + without_checksums(content)[1:])
            elif content.startswith(b"SQLite"):
                save(seeds / "databases", with_small_pages(path))
            elif path.name == "events.bin":
                save(seeds / "hrr", content[:LARGEST])
                save(seeds / "hrr", MANIFEST + content[: LARGEST // 8])
            elif path.name == "code":
                save(seeds / "cuda", content)
            elif not path.name.startswith("damaged-") and not path.name.isdigit():
                save(seeds / "traces", content)


def save_programs(scratch, seeds):
    for form in PROGRAM_FORMS:
        small = ["-O2", "-nostdlib", "-Wl,-z,noseparate-code,-z,norelro,--unresolved-symbols=ignore-all,-e,0x1000"]
        command = ["g++", "-xc++", "-", *small, *form, "-Wl,--no-as-needed", "-lc", "-o", scratch / "program"]
        subprocess.run(command, input=PROGRAM.encode(), check=True)
        save(seeds / "elf", (scratch / "program").read_bytes())


def save_hip_code(seeds):
    for path in BUILD.glob("tests/module*"):
        plain = path.read_bytes()
        save(seeds / "hip", plain)
        for method, packed in enumerate([zlib.compress(plain), zstandard.compress(plain)]):
            save(seeds / "hip", struct.pack("<4s2H2IQ", b"CCOB", 2, method, len(packed) + 24, len(plain), 0) + packed)


def save_service_replies(seeds):
    sys.path.append(str(ROOT / "tests/support"))
    from perfetto_service import INSTANCE, flush, start, stop, transcript

    for page_kb in (4, 32):
        for commands in (b"", flush(1), start(INSTANCE + 1) + stop(INSTANCE + 1), stop(INSTANCE)):
            save(seeds / "perfetto_service", transcript(page_kb, commands))


def save_settings(seeds):
    for number, texts in enumerate(SETTINGS):
        for text in texts:
            save(seeds / "settings", bytes([number]) + text.encode())


def main(seeds):
    with tempfile.TemporaryDirectory() as scratch:
        tests = [f"tests/e2e/test_{name}.py" for name in TESTS]
        subprocess.run(
            [sys.executable, "-B", "-m", "pytest", f"--basetemp={scratch}", "-k", OWN_FILES, *tests], cwd=ROOT
        )
        harvest(Path(scratch), seeds)
        save_programs(Path(scratch), seeds)
    harvest(ROOT / "tests/data", seeds)
    save_hip_code(seeds)
    save_service_replies(seeds)
    for text in TYPED:
        save(seeds / "typed", text.encode())
    save_settings(seeds)
    for name in ("addmm", "add_", "cudnn_convolution", "convolution_backward", "_flash_attention_forward"):
        lists = [[[2, 4, 4, 4]] * 3 + [[]] * 8, ["float"] * 11, [""] * 2 + ["[1, 1]"] * 5 + ["False"] * 3 + ["[True]"]]
        save(seeds / "operator_inputs", "\n".join([f"aten::{name}", *map(json.dumps, lists)]).encode())
    save(seeds / "declaration", b"void (anonymous namespace)::k<float, a<2>>(float const*, s<int, 2>, uint4*)")
    save(seeds / "declaration", b'[[8, 16], [], [[4], [4]]]\n["c10::Half", "Scalar", "TensorList"]')
    save(seeds / "source_types", b"a\ntypedef struct t a; struct t { const float2 x[2 * 3]; /* */ REAL y; }; // z")
    save(seeds / "source_types", b"b\ntypedef half h; typedef struct __attribute__((packed)) { h x; union {} u; } b;")
    save(seeds / "rank_states", struct.pack("<BHBBHB", 0, 5070, 9, 2, 16888, 1))
    save(seeds / "nvtx_payload", bytes([2, 0, 5, 0, 0, 0xB0, 75, 0, 0, 4, 0, 0, 0]) + b"name")
    save(seeds / "nvtx_payload", bytes([1, 0xA0, 77, 0, 0]) + "name\0".encode("utf-16-le"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
