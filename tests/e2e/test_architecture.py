"""The tree is held to the table in docs/architecture.md."""

import re

from harness import ROOT

SOURCE = ROOT / "src"
VENDOR_HEADER = re.compile(r"#include [<\"](cuda|cupti|CL/|hip/|hsa/|\w+_api\.h)")


def allowed():
    rows = re.findall(r"^\| `src/(\w+)/` \|.*\| (.*) \|$", (ROOT / "docs/architecture.md").read_text(), re.M)
    return {folder: {folder, *re.findall(r"\w+", uses)} for folder, uses in rows}


def sources():
    return [path for path in SOURCE.rglob("*") if path.suffix in (".c", ".h", ".S", ".def")]


def test_every_folder_is_described():
    assert set(allowed()) == {path.name for path in SOURCE.iterdir()}


def test_folders_include_only_what_they_may_use():
    rules, wrong = allowed(), []
    for path in sources():
        may_use = rules[path.relative_to(SOURCE).parts[0]]
        used = set(re.findall(r'^#include "(\w+)/', path.read_text(), re.M)) & set(rules)
        if "all" not in may_use and used - may_use:
            wrong.append(f"{path.relative_to(ROOT)} uses {used - may_use}")
    assert wrong == []


def test_only_back_ends_know_a_vendor():
    knowing = {path.relative_to(SOURCE).parts[0] for path in sources() if VENDOR_HEADER.search(path.read_text())}

    assert knowing == {"backends"}
