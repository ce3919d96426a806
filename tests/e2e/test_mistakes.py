"""The mistakes that people make on the command line get their remedy, and cost no file."""

import resource
import shlex

import pytest
from harness import gputape
from made_traces import Trace


@pytest.fixture
def folder(tmp_path):
    for rank in (0, 1):
        Trace(rank).kernel(f"work{rank}", 10, 5, launch=1).save(tmp_path / f"rank{rank}.json")
    (tmp_path / "runs").mkdir()
    gputape("export", "rank0.json", "-o", "runs/app.tape", cwd=tmp_path)
    return tmp_path


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("typed", "status", "remedy"),
    [
        ("merge -o rank0.json rank1.json", 1, "is named like the input rank1.json"),
        ("export -o rank0.json rank1.json", 1, "is named like the input rank1.json"),
        ("export rank0.json -o page.html", 1, "'gputape report --html OUT'"),
        ("export rank0.json -o --format=csv", 1, "-o needs OUT"),
        ("trace -o -- true", 1, "-o needs OUT"),
        ("trace -o - -- true", 1, "cannot go to standard output"),
        ("trace --from-launch 3 -- true", 1, "it is for 'gputape record'"),
        ("record --ring 1M -- true", 1, "it is for 'gputape trace'"),
        ("trace -- 'true now'", 127, "as separate words"),
        ("trace -- DEBUG=1 true", 127, "begin with 'env'"),
        ("trace -- rank0.json", 127, "begin with ./"),
        ("report -o out.txt rank0.json", 1, "redirect standard output"),
        ("report runs", 1, "is a directory of tapes"),
        ("report runs/app", 1, "did you mean runs/app.tape?"),
        ("replay runs/app", 1, "did you mean runs/app.tape?"),
        ("report rank0.json ./rank0.json", 0, "warning: ./rank0.json: is named more than once"),
        ("rank0.json", 1, "to read it: gputape report rank0.json"),
        ("python3 train.py", 1, "to trace it: gputape trace -- python3"),
        ("--json report rank0.json", 1, "a command comes before '--json'"),
    ],
)
def test_a_mistake_gets_its_remedy_and_changes_no_file(folder, typed, status, remedy):
    before = contents(folder)

    assert remedy in gputape(*shlex.split(typed), status=status, cwd=folder).stderr
    assert contents(folder) == before


def test_a_result_replaces_an_earlier_result_and_with_force_a_file_named_like_an_input(folder):
    for output in ("all.json", "all.json", "rank2.json"):
        gputape("export", "-o", output, "rank1.json", cwd=folder)
    gputape("export", "--force", "-o", "rank0.json", "rank1.json", cwd=folder)

    assert "work1" in (folder / "rank0.json").read_text()


@pytest.mark.parametrize(
    ("typed", "note"),
    [
        ("-q -o out.json -- true", "out.json will be a tape, whatever its name"),
        ("-q true -o out.tape", "'-o out.tape' goes to true"),
        ("-- true", "no CUDA, HIP or OpenCL call and no marker was seen"),
        ("-q -o out.tape -- true -o other.tape", None),
        ("-q -- true -o result.json", None),
    ],
)
def test_a_doubtful_trace_runs_with_a_note(tmp_path, typed, note):
    said = gputape("trace", *typed.split(), cwd=tmp_path).stderr

    assert note in said if note else said == ""


def test_a_page_that_cannot_be_written_leaves_the_earlier_one(folder):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    gputape("report", "--html", "page.html", "rank0.json", cwd=folder)
    before = contents(folder)
    result = gputape("report", "--html", "page.html", "rank1.json", cwd=folder, status=1, preexec_fn=limit_file_size)

    assert "page.html: cannot write" in result.stderr
    assert contents(folder) == before
