"""Real programs with every function patched. GPUTAPE_STRESS=1 adds minutes of CPython's own tests."""

import re
import signal
from functools import partial
from pathlib import Path

import pytest
from functions import MODES, listed, plain_environment, traced
from harness import STRESS, counts, gputape, report, run
from skips import Skip

PYTHON = Path("/usr/bin/python3").resolve()
TESTS = """test_array test_asyncgen test_builtin test_class test_coroutines test_ctypes test_dict test_exceptions
test_float test_fork1 test_gc test_generators test_json test_list test_math test_os test_re test_set test_struct
test_thread test_threading_local test_weakref test_zlib""".split()
SQL = """
create table t(n integer primary key, square real, label text);
with recursive c(n) as (select 1 union all select n + 1 from c where n < 2000)
  insert into t select n, n * n / 7.0, printf('row %x', n * 7919 % 1000) from c;
create index by_label on t(label);
select label, count(*), sum(square), group_concat(n) from t group by label order by 3 desc limit 20;
select json_group_array(r) from (select rank() over (order by label) r from t limit 30);
select no_such_column from t;
pragma integrity_check;
"""


def library_of(binary, name):
    return re.search(rf"({name}\S*) => (\S+)", run("ldd", binary).stdout).groups()


def test_nearly_all_of_cpython_is_patched():
    available, patched = listed(PYTHON, "available"), listed(PYTHON, "instrumented", "-I", ".")
    assert len(available) > 3000
    assert len(patched) >= 0.95 * len(available)


@pytest.mark.parametrize("mode", MODES)
def test_cpython_computes_the_same(tmp_path, mode):
    code = "import json, re; print(json.dumps([x ** 0.5 for x in range(50)]), re.findall('a+', 'baab'), 3 ** 200)"
    result, tape = traced(mode, tmp_path, PYTHON, "-S", "-c", code)
    assert result.stdout == run(PYTHON, "-S", "-c", code).stdout
    facts = report(tape)
    assert facts["functions"]["count"] > 100_000 and facts["lost"] == 0
    assert counts(facts["functions"])["Py_BytesMain"] == 1


@pytest.mark.parametrize("mode", MODES)
@Skip.LONG.mark(not STRESS, "CPython's own tests, of libpython3-testsuite")
def test_cpython_passes_its_own_tests(tmp_path, mode):
    # A shell's background jobs ignore SIGINT, which test_generators needs.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    result, tape = traced(mode, tmp_path, PYTHON, "-m", "test", *TESTS, cwd=tmp_path, timeout=3000, preexec_fn=heed)
    assert "Tests result: SUCCESS" in result.stdout or "Result: SUCCESS" in result.stdout
    facts = report(tape)
    assert facts["functions"]["count"] > 1_000_000 and facts["lost"] == 0
    print(f"{facts['functions']['count']:,} calls in {facts['processes']} processes")


def test_sqlite_patched_in_memory_and_rewritten(tmp_path):
    shell = Path("/usr/bin/sqlite3")
    alone = run(shell, input=SQL, status=1)
    patched = gputape("trace", "-q", "-I", ".", "-o", tmp_path / "a", "--", shell, input=SQL, status=1)
    name, library = library_of(shell, "libsqlite3")
    gputape("instrument", "-I", ".", "-o", tmp_path / name, library)
    gputape("instrument", "-I", ".", "-o", tmp_path / "sqlite3", shell)
    environment = plain_environment(LD_LIBRARY_PATH=tmp_path, GPUTAPE_OUTPUT=tmp_path / "b")
    rewritten = run(tmp_path / "sqlite3", input=SQL, status=1, env=environment)

    assert "ok" in alone.stdout
    assert (patched.stdout, patched.stderr) == (rewritten.stdout, rewritten.stderr) == (alone.stdout, alone.stderr)
    in_memory, from_copy = (counts(report(tmp_path / tape)["functions"]) for tape in "ab")
    assert in_memory["sqlite3_step"] == from_copy["sqlite3_step"] > 20
    assert sum(from_copy.values()) > 100_000


def test_a_rewritten_libzstd_compresses_the_same(tmp_path):
    original = Path("/usr/lib/x86_64-linux-gnu/libzstd.so.1")
    code = """
import ctypes, hashlib, sys
zstd, data = ctypes.CDLL(sys.argv[1]), open(sys.executable, "rb").read(1 << 18)
packed, back = ctypes.create_string_buffer(1 << 19), ctypes.create_string_buffer(len(data))
for level in (1, 5, 13, 19):
    size = zstd.ZSTD_compress(packed, len(packed), data, len(data), level)
    assert zstd.ZSTD_decompress(back, len(back), packed, size) == len(data) and back.raw == data
    print(hashlib.sha256(packed[:size]).hexdigest())
"""
    gputape("instrument", "-I", ".", "-o", tmp_path / "libzstd.so.1", original)
    result = run(PYTHON, "-c", code, tmp_path / "libzstd.so.1", env=plain_environment(GPUTAPE_OUTPUT=tmp_path / "t"))
    assert result.stdout == run(PYTHON, "-c", code, original).stdout
    found = counts(report(tmp_path / "t")["functions"])
    assert (found["ZSTD_compress"], found["ZSTD_decompress"]) == (4, 4) and len(found) > 50
