"""CI cannot pass by skipping."""

import shutil
import sys

import pytest
from harness import ROOT, run

WAYS = {
    "in the test": "def test_it(): pytest.skip('no node')",
    "by a mark": "@pytest.mark.skipif(True, reason='no node')\ndef test_it(): pass",
    "in a fixture": "@pytest.fixture\ndef node(): pytest.skip('no node')\ndef test_it(node): pass",
    "at import": "pytest.importorskip('no_such_module')",
    "with no cases": "@pytest.mark.parametrize('case', [])\ndef test_it(case): pass",
    "as an expected failure": "@pytest.mark.xfail\ndef test_it(): assert False",
}


def outcome(folder, test, ci):
    shutil.copy(ROOT / "tests/conftest.py", folder)
    (folder / "test_made.py").write_text(f"import pytest\nfrom skips import Skip\n{test}\ndef test_other(): pass\n")
    env = {"CI": ci, "PYTHONPATH": ROOT / "tests/support", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1}
    return run(sys.executable, "-B", "-m", "pytest", "-q", cwd=folder, env=env, status=None)


@pytest.mark.parametrize("way", WAYS)
def test_an_unlisted_skip_fails_in_ci(tmp_path, way):
    result = outcome(tmp_path, WAYS[way], ci="1")
    assert result.returncode and "CI allows only the skips" in result.stdout


@pytest.mark.parametrize(
    ("test", "ci"),
    [
        (WAYS["in the test"], ""),
        ("def test_it(): Skip.GPU.when(True, 'none')", "1"),
        ("@Skip.GPU.mark(True, 'none')\ndef test_it(): pass", "1"),
    ],
)
def test_a_listed_skip_passes_and_any_does_outside_ci(tmp_path, test, ci):
    result = outcome(tmp_path, test, ci)
    assert result.returncode == 0 and "1 passed, 1 skipped" in result.stdout
