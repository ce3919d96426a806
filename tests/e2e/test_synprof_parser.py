"""The stand-in for Gaudi's parser. The .hltv files are made here: no real one is public."""

import tarfile
import zipfile

import pytest
from export_support import US, ask_perfetto, call, kernel, marker, starts, write
from harness import BUILD, gputape, run

BOOTED = 5000 * 10**9


def synprof_parser(folder, *arguments, status=0):
    return run(BUILD / "compat/synprof_parser", *arguments, cwd=folder, status=status)


@pytest.fixture
def capture(tmp_path):
    events = []
    for i in range(140):
        now = BOOTED + i * 100 * US
        events += [call(now, US, i + 1, "cudaGraphLaunch"), kernel(f"recipe {i}", now + 2 * US, 50 * US, i + 1)]
    return write(tmp_path / "capture.json", events)


def recipes(names):
    return sorted(int(name.split()[1]) for name in names if name.startswith("recipe "))


def test_ls_recipes_lists_the_steps_and_writes_nothing(capture, tmp_path):
    result = synprof_parser(tmp_path, capture, "-gaudi2", "--ls-recipes")
    assert result.stdout == gputape("steps", capture).stdout and "140 steps" in result.stdout
    assert list(tmp_path.iterdir()) == [capture]


def test_a_range_with_a_system_trace_opens_in_perfetto(capture, tmp_path):
    system = write(tmp_path / "system.json", [marker("interrupt", BOOTED + 11_000 * US, US)])
    result = synprof_parser(
        tmp_path, capture, "-gaudi2", "-hltv", "-recipe-ranges", "100-130", "--system-trace", system
    )
    assert "wrote capture_parsed.hltv" in result.stderr
    names = [name for (name,) in ask_perfetto(tmp_path / "capture_parsed.hltv", all="select name from slice")["all"]]
    assert recipes(names) == list(range(100, 131)) and "interrupt" in names


def test_an_offset_places_a_system_trace_with_no_clock(capture, tmp_path):
    write(tmp_path / "system.json", [marker("interrupt", 0, US)])
    assert "--offset" in synprof_parser(tmp_path, capture, "--system-trace=system.json", status=1).stderr
    synprof_parser(tmp_path, capture, "--system-trace=system.json", "-offset", "system.json=5000")
    assert starts(tmp_path / "capture_parsed.hltv")["interrupt"] == BOOTED


@pytest.mark.parametrize("container", ["zip", "tar"])
def test_an_hltv_is_read_and_its_raw_data_is_said_not_to_be(capture, tmp_path, container):
    raw, archive = tmp_path / "raw.bin", tmp_path / "default_profiling_7.hltv"
    raw.write_bytes(bytes(range(256)))
    with zipfile.ZipFile(archive, "w") if container == "zip" else tarfile.open(archive, "w:gz") as members:
        add = members.write if container == "zip" else members.add
        add(raw, "prof-data/bin/trace.bin")
        add(capture, "prof-data/host/host_trace.json")
    (tmp_path / "out").mkdir()
    result = synprof_parser(tmp_path, archive, "--gaudi3", "-hltv", "-csv", "--recipe-ranges=1,4-5", "--outdir", "out")
    assert "no public spec" in result.stderr
    assert recipes(starts(tmp_path / "out/default_profiling_7_parsed.hltv")) == [1, 4, 5]
    assert (tmp_path / "out/default_profiling_7_parsed.csv").read_text().count('"recipe ') == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name a trace"),
        (["capture.json", "-bogus"], "unknown option '-bogus'"),
        (["capture.json", "-recipe-ranges"], "needs a value"),
        (["capture.json", "-recipe-ranges", "500-600"], "500"),
        (["capture.json", "other.json"], "second file"),
        (["capture.json", "--time-ranges", "1-2"], "gputape export --time"),
    ],
)
def test_a_mistake_is_named(capture, tmp_path, arguments, message):
    assert message in synprof_parser(tmp_path, *arguments, status=1).stderr
    assert list(tmp_path.iterdir()) == [capture]


def test_help_says_what_is_not_read(tmp_path):
    assert "no real .hltv was available" in synprof_parser(tmp_path, "-h").stdout
