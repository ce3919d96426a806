"""What every end-to-end test needs: the built programs, the public files and the real Perfetto."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("GPUTAPE_BUILD", ROOT / "build")).resolve()
GPUTAPE = BUILD / "bin" / "gputape"
SHARED = Path(os.environ.get("GPUTAPE_SHARED", ROOT.parent / "shared"))
SANITIZED = os.environ.get("GPUTAPE_SANITIZED") == "1"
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


def counts(section):
    """Maps each name in a section of a report to its count."""
    return {row["name"]: row["count"] for row in section["by_name"]}


def program(name):
    """A program built from tests/programs."""
    path = BUILD / "tests" / name
    if not path.exists():
        pytest.skip(f"{name} was not built")
    return path


def shared(relative):
    """A public file that is kept outside the repository."""
    path = SHARED / relative
    if not path.exists():
        pytest.skip(f"../shared/{relative} is absent")
    return path


def perfetto(trace, sql):
    """Runs SQL in Perfetto's own trace processor, and returns the rows as lists of strings."""
    if not shutil.which("node"):
        pytest.skip("Perfetto's trace processor needs node")
    result = run(ROOT / "tests/tools/perfetto-query", trace, sql, status=None, timeout=600)
    if result.returncode == 3 and not os.environ.get("CI"):
        pytest.skip(result.stderr.strip().splitlines()[-1])
    assert result.returncode == 0, result.stderr
    return [line.split("\t") for line in result.stdout.split("\n")[1:-1]]
