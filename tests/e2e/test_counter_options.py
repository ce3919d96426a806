"""Choosing counters, and every refusal that comes before a program runs. CUPTI knows chips without a GPU."""

import gzip
import json
import shutil

import pytest
from harness import SANITIZED, cuda_program, gputape, program
from skips import Skip

NAMES = ["memory_read", "occupancy", "sm__cycles_active.avg"]
without_gpu = Skip.GPU.mark(shutil.which("nvidia-smi"), "it has an NVIDIA driver")


@pytest.fixture(scope="session")
def ask():
    """ask(*OPTIONS) is the JSON of `counters` for a chip."""
    Skip.SANITIZED.when(SANITIZED, "CUPTI loads a library with RTLD_DEEPBIND, which ASan refuses")
    probe = gputape("counters", "--chip", "GH100", status=None)
    if probe.returncode:
        assert "libcupti was not found" in probe.stderr or "without the CUDA toolkit" in probe.stderr
    Skip.NO_CUDA.when(probe.returncode, "CUPTI is not installed")
    return lambda *options, chip="GH100": json.loads(gputape("counters", "--json", "--chip", chip, *options).stdout)


def names(answer):
    return [row["name"] for row in answer["counters"]]


def passed_on(tmp_path, *options):
    """Runs a program that prints the names that it is given, with a driver and no CUPTI to check them."""
    env = {"LD_LIBRARY_PATH": cuda_program("simulated_denial/libcuda.so.1").parent, "GPUTAPE_CUPTI": "absent"}
    return gputape("trace", *options, "--", "printenv", "GPUTAPE_COUNTERS", cwd=tmp_path, env=env)


def refusal(tmp_path, *options, **settings):
    result = gputape("trace", *options, "--", "touch", "ran", status=1, cwd=tmp_path, **settings)
    assert not (tmp_path / "ran").exists()
    assert not list(tmp_path.glob("*.tape"))
    return result.stderr


@pytest.mark.parametrize("chip", ["TU104", "GA100", "AD102", "gh100", "GB100", "GB202"])
def test_every_portable_counter_can_be_scheduled(ask, chip):
    portable = names(ask())
    answer = ask("--counters", ",".join(portable), chip=chip)

    assert len(portable) == 24
    assert names(answer) == portable
    assert all(row["made_of"] for row in answer["counters"])
    assert 2 <= answer["passes"] <= 12


def test_counters_share_passes(ask):
    assert [ask("--counters", name)["passes"] for name in ("basic", "memory_read,memory_written", "memory")] == [
        1,
        1,
        2,
    ]


def test_names_take_any_case_and_the_usual_suffix(ask):
    answer = ask("--counters", "DRAM__Bytes, lts__t_sector_hit_rate", "--counters", "dram__bytes.sum,Warps")

    assert [(row["name"], row["unit"]) for row in answer["counters"][1:]] == [
        ("dram__bytes.sum", "bytes"),
        ("lts__t_sector_hit_rate.pct", "%"),
        ("warps", "warps"),
    ]


def test_words_search_the_vendors_counters(ask):
    found = names(ask("dram__", "WRITTEN"))

    assert "dram__bytes_write.sum" in found
    assert "dram__bytes_read.sum" not in found
    assert len(names(ask("--all"))) > 1000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--chip", "GH100", "--counters", "dram__bytes_raed.sum"], "the nearest is 'dram__bytes_read.sum'"),
        (["--chip", "GH100", "--counters", "dram_bytes.sum"], "the nearest is 'dram__bytes.sum'"),
        (["--chip", "GH100", "--counters", "dram__bytes.summ"], "the nearest is 'dram__bytes.sum'"),
        (["--chip", "GH100", "--counters", "."], "has no counter '.'"),
        (["--chip", "GA10B", "--counters", "memory_read"], "the GA10B chip cannot count memory_read"),
        (["--chip", "H100"], "knows no chip 'H100'; it knows GV100"),
        (["--chip", "GH100", "zebra"], "no counter has those words"),
    ],
)
def test_what_a_chip_lacks_is_named(ask, options, message):
    assert message in gputape("counters", *options, status=1).stderr


LINES = "memory_read\noccupancy\nsm__cycles_active.avg\n"
FILES = {
    "plain": LINES.encode(),
    "notepad": b"\xef\xbb\xbf" + LINES.upper().replace("\n", " \r\n\r\n").encode(),
    "powershell": LINES.replace("\n", "\r\n").encode("utf-16"),
    "old mac": LINES.replace("\n", "\r").encode(),
    "joined": b"".join(line.encode("utf-8-sig") for line in LINES.splitlines(keepends=True)),
    "gzip": gzip.compress(LINES.encode()),
    "one line": "memory_read, occupancy;\u00a0'sm__cycles_active.avg' memory_read".encode(),
    "comments": b'# memory, and more\nmemory_read # bytes, "all\noccupancy\n#warps\nsm__cycles_active.avg',
    "rocprof": b"# pass 1\npmc: memory_read occupancy\nrange: 1:4\ngpu: 0\nkernel:\nPMC : sm__cycles_active.avg\n",
    "spreadsheet": b'sep=;\r\nWhy;Counter\r\n"a; b";memory_read\r\n;\r\nc;"occupancy"\r\n;sm__cycles_active.avg\r\n',
    "title": b"Memory study\nMarch\n\nname;why\nmemory_read;a\noccupancy;b\nsm__cycles_active.avg;c\n",
    "tabs": b"Metric Name\tNote\nmemory_read\tin bytes\noccupancy\t\nsm__cycles_active.avg\tx\n",
}


@pytest.mark.parametrize("form", FILES)
def test_files_are_read_as_people_save_them(tmp_path, form):
    (tmp_path / "wanted").write_bytes(FILES[form])

    assert passed_on(tmp_path, "--counter-file", "wanted").stdout.lower().split() == NAMES


def test_the_list_as_csv_is_a_counter_file(ask, tmp_path):
    (tmp_path / "all.csv").write_text(gputape("counters", "--chip", "GH100", "--csv", "--counters", "memory").stdout)

    assert ask("--counter-file", tmp_path / "all.csv") == ask("--counters", "memory")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"warps\n\nocupancy\n", "wanted:3: there is no counter 'ocupancy'; the nearest is 'occupancy'"),
        (b"pmc: SQ_WAVES\n", "wanted:1: 'SQ_WAVES' is one of AMD's own counters; the nearest portable one is 'warps'"),
        (b"# nothing\n", "wanted: names no counter"),
        (b"", "wanted: names no counter"),
        (b'{"jobs": [{"pmc": ["warps"]}]}', "JSON and YAML are not read"),
        (b"PK\3\4\x14\0", "save a spreadsheet as CSV"),
        (b"x" * 300, "a name is longer than 255 bytes"),
        (b" ".join(b"a__%d" % number for number in range(600)), "at most 512 counters"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_file_is_refused_with_its_line(tmp_path, content, message):
    (tmp_path / "wanted").write_bytes(content)

    assert message in refusal(tmp_path, "--counter-file", "wanted")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--counters bandwidth", "the nearest is 'memory_bandwidth'"),
        ("--counters ,", "--counters names no counter"),
        ("--counter-file absent", "absent"),
        ("--counters warps --pc-sampling", "either counters or PC samples"),
        ("--kernels gemm", "add one of those"),
        ("--counters warps --kernels (", "--kernels: '(' is no regular expression"),
        ("--counters warps --launches 5-2", "--launches takes numbers from 0 and rising ranges"),
        ("--pc-sampling --kernel-launches 99999999999999999999", "--kernel-launches takes numbers"),
        ("--pc-sampling --pc-sampling-period 1000", "a power of two"),
        ("--pc-sampling --calls-only", "leave it out"),
    ],
)
def test_bad_options_stop_the_run(tmp_path, options, message):
    assert message in refusal(tmp_path, *options.split())


@without_gpu
@pytest.mark.parametrize("option", ["--counters=basic", "--pc-sampling"])
def test_machine_without_counters_says_so_first(tmp_path, option):
    message = refusal(tmp_path, option)

    assert "PoCL and other OpenCL devices have none" in message or "without the CUDA toolkit" in message


@without_gpu
def test_portable_names_are_listed_without_a_gpu():
    result = gputape("counters")

    assert "memory_bandwidth" in result.stdout
    assert "These are the portable names" in result.stderr


@pytest.mark.parametrize("option", ["--counters=basic", "--pc-sampling"])
def test_simulated_denial_gives_the_remedy(tmp_path, option):
    double = cuda_program("simulated_denial/libcuda.so.1")
    message = refusal(tmp_path, option, env={"LD_LIBRARY_PATH": double.parent, "GPUTAPE_CUPTI": double})

    assert "only administrators" in message
    assert "NVreg_RestrictProfilingToAdminUsers=0" in message


def test_program_runs_when_it_may_bring_its_own_cupti(tmp_path):
    result = passed_on(tmp_path, "--counters", "Warps,memory_read")

    assert result.stdout == "warps\nmemory_read\n"
    assert "the GPU was not checked before the run: libcupti was not found" in result.stderr


def test_opencl_program_is_told_that_it_has_no_counters(tmp_path):
    command = [program("opencl_scenes"), "launches", "1"]
    result = gputape("trace", "--", "env", "GPUTAPE_COUNTERS=warps", *command, cwd=tmp_path)

    assert "opencl kernels have no hardware counters" in result.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--counters warps --find-fault", "go with no search"),
        ("-o out.tape", "--output goes with --counters"),
        ("--counters warps -f -o run.tape", "run.tape is the recording"),
        ("--counters warp", "the nearest is 'warps'"),
    ],
)
def test_replay_checks_before_it_starts(tmp_path, options, message):
    gputape("record", "-o", "run.tape", "--", program("opencl_scenes"), "launches", "1", cwd=tmp_path)

    assert message in gputape("replay", *options.split(), "run.tape", status=1, cwd=tmp_path).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["run.tape"]
