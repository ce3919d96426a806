"""The tree is held to the table in docs/architecture.md."""

import re
from collections import defaultdict

from harness import ROOT

SOURCE = ROOT / "src"
VENDOR_HEADER = re.compile(r"#include [<\"](cuda|cupti|CL/|hip/|hsa/|\w+_api\.h)")
TYPE_DEFINITION = re.compile(r"\b(?:struct|enum|union) (\w+) \{|^typedef [^;(]*\b(\w+_fn)\(", re.M)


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


def test_a_shared_type_s_name_means_one_thing():
    """A type that is private to one C file may have the name of another such."""
    places = defaultdict(list)
    for path in sources():
        for tag, function in TYPE_DEFINITION.findall(path.read_text()):
            places[tag or function].append(str(path.relative_to(SOURCE)))
    shared = {name: files for name, files in places.items() if any(file.endswith(".h") for file in files)}

    assert {"gt_event", "gt_service_fn"} <= set(shared)
    assert {name: files for name, files in shared.items() if len(files) > 1} == {}
