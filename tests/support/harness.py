"""What every end-to-end test needs: the built programs, the public files and the real Perfetto."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from skips import Skip, optional

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("GPUTAPE_BUILD", ROOT / "build")).resolve()
GPUTAPE = BUILD / "bin" / "gputape"
SHARED = Path(os.environ.get("GPUTAPE_SHARED", ROOT.parent / "shared"))
SANITIZED = os.environ.get("GPUTAPE_SANITIZED") == "1"
STRESS = os.environ.get("GPUTAPE_STRESS") == "1"
COMMANDS = re.findall(r"^GT_COMMAND\((\w+)\)", (ROOT / "src/cli/commands.def").read_text(), re.M)


def run(*command, status=0, env=None, timeout=120, **options):
    """Runs a command and checks its exit status, unless `status` is None."""
    options.setdefault("errors", "replace")
    result = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
        timeout=timeout,
        **options,
    )
    for sign in ("ERROR: AddressSanitizer", "ERROR: LeakSanitizer", ": runtime error: "):
        assert sign not in str(result.stderr), result.stderr
    if status is not None:
        assert result.returncode == status, f"{command} exited {result.returncode}\n{result.stdout}\n{result.stderr}"
    return result


def gputape(*arguments, **options):
    return run(GPUTAPE, *arguments, **options)


def report(*arguments):
    return json.loads(gputape("report", "--json", *arguments).stdout)


def info(*arguments):
    return json.loads(gputape("info", "--json", *arguments).stdout)


def steps(*arguments):
    return json.loads(gputape("steps", "--json", *arguments).stdout)


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def counts(section):
    """Maps each name in a section of a report to its count."""
    return {row["name"]: row["count"] for row in section["by_name"]}


def program(name):
    """A program built from tests/programs. Outside CI, the system may lack what building it needs."""
    return optional(BUILD / "tests" / name)


def cuda_program(name):
    """One that is built only with the CUDA toolkit's headers."""
    Skip.NO_CUDA.when(not (BUILD / "tests" / name).exists() and not cuda_tool("nvcc"), f"{name} was not built")
    return program(name)


def cuda_tool(name):
    return shutil.which(name, path=os.environ["PATH"] + ":/usr/local/cuda/bin")


def compile_c(path, source, *flags):
    """Compiles C text that may include gputape's public headers."""
    run("cc", "-O1", "-I", ROOT / "include", "-x", "c", "-", "-x", "none", "-o", path, *flags, input=source)
    return path


def need_mounts(folder):
    """Skips the test unless `unshare -rm` lets it mount a file system of its own there."""
    result = run("unshare", "-rm", "mount", "-t", "tmpfs", "small", folder, status=None)
    Skip.DENIED.when(result.returncode, "mounting a file system")


def shared(relative):
    """A public file that is kept outside the repository."""
    path = SHARED / relative
    Skip.NO_SHARED.when(not path.exists(), relative)
    return path


def perfetto(trace, sql):
    """Runs SQL in Perfetto's own trace processor, and returns the rows as lists of strings."""
    result = run(ROOT / "tests/tools/perfetto-query", trace, sql, status=None, timeout=600)
    if result.returncode == 3:  # It could not be installed.
        pytest.skip(result.stderr.strip().splitlines()[-1])
    assert result.returncode == 0, result.stderr
    return [line.split("\t") for line in result.stdout.split("\n")[1:-1]]
