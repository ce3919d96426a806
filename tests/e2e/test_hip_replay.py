"""Recording HIP programs and replaying them, on the simulated device."""

import hashlib
import re
import struct
import zlib
from collections import Counter

import pytest
from harness import gputape, program
from hip_device import Hip
from scenes import size
from skips import Skip

SCENES = """basic pointers copies symbols streams host_memory callbacks pool modules module_in_memory other_launches
    captured_graph built_graph nested_graph graph_memory threads per_thread looked_up two_devices errors""".split()
SINCE_HIP_6 = ["cooperative", "virtual_memory"]
TWO_GPUS = {"SIMULATED_HSA_GPUS": 2}
SAXPY = "_Z5saxpyifPKfPf"


@pytest.fixture(scope="module")
def recorded(hip, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hip")
    scenes = SCENES + ([] if hip.is_old else SINCE_HIP_6)
    env = {**TWO_GPUS, "SIMULATED_HSA_LOG": folder / "recorded.log"}
    assert hip.under("record", folder / "run.tape", scenes, env=env).stdout == hip.alone(*scenes, env=TWO_GPUS).stdout
    return folder / "run.tape"


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """Recorded on HIP 6 with a compressed bundle."""
    folder = tmp_path_factory.mktemp("hip")
    plain = program("module.co").read_bytes()
    data = zlib.compress(plain)
    header = struct.pack("<4sHHII8s", b"CCOB", 2, 0, 24 + len(data), len(plain), hashlib.md5(plain).digest())
    (folder / "packed.co").write_bytes(header + data)
    Hip("6").under("record", folder / "run.tape", ["module_in_memory", "basic"], env={"MODULE": folder / "packed.co"})
    return folder / "run.tape"


def without_page(word):
    """Keeps the last 12 bits of a little-endian word that is an address among the process's mappings."""
    value = int.from_bytes(bytes.fromhex(word[0]), "little")
    return f"<in page at {value & 0xFFF:03x}>" if value >> 44 == 7 else word[0]


def dispatches(log, with_addresses):
    """What the device was sent. A translated pointer keeps its place within a page."""
    text = log.read_text()
    if not with_addresses:
        text = re.sub(r"[0-9a-f]{16}(?=[0-9a-f]*$)", without_page, text, flags=re.M)
    # No replay can choose where a variable is, and one launch has a pointer to one.
    return Counter(re.sub(rf"({SAXPY} 1,1,1 1,1,1 0 .{{16}}).{{16}}", r"\1<variable>", text).splitlines())


def assert_matches(result):
    assert (result["verdict"], result["complete"], result["readbacks"]["different"]) == ("match", True, 0), result


def test_a_replay_sends_the_same_dispatches_and_every_read_back_matches(hip, recorded):
    log = recorded.with_name("replayed.log")
    result = hip.replay(recorded, env={**TWO_GPUS, "SIMULATED_HSA_LOG": log})
    assert_matches(result)
    assert result["launches"] == (48 if hip.is_old else 50)
    assert result["readbacks"]["compared"] >= 35
    translated = "pointers are translated" in result["stderr"]
    assert translated == hip.is_old
    assert ("warning" in result["stderr"]) == translated
    assert dispatches(log, not translated) == dispatches(recorded.with_name("recorded.log"), not translated)


@pytest.mark.parametrize("scenes", size([SCENES[:-2]], [SCENES[:end] for end in range(1, len(SCENES))]))
def test_the_last_moments_replay(hip, scenes, tmp_path):
    recorded = hip.under("record", tmp_path / "t", scenes, "--last", "1us", "--pool-dir", tmp_path, env=TWO_GPUS)
    assert recorded.stdout == hip.alone(*scenes, env=TWO_GPUS).stdout
    result = hip.replay(tmp_path / "t", env=TWO_GPUS)
    assert_matches(result)
    assert result["readbacks"]["compared"] and result["launches"] < 20


@pytest.mark.parametrize(
    "flags", ["--multi-thread --repeat 2 --pad-factor 2", "--timing --sync-after-launch", "--find-nondeterminism"]
)
def test_replay_options(hip, recorded, flags):
    assert_matches(hip.replay(recorded, *flags.split(), env=TWO_GPUS))


@pytest.mark.parametrize(
    ("scenes", "flags", "warning"),
    [
        ("unmapped_while_registered kept_pointers pointers_in_large_upload pointers_in_halves", [], ""),
        ("kept_pointers", ["--from-launch", 2], ""),
        ("writer_beside_kernel", [], "other threads ran"),
        ("c11_writer_beside_kernel", [], "other threads ran"),
        ("much_managed", [], "only a sample"),
    ],
)
def test_what_the_host_writes_is_seen_though_no_argument_shows_it(tmp_path, scenes, flags, warning):
    hip = Hip("6")
    assert "gputape:" not in hip.under("record", tmp_path / "t", scenes.split(), *flags).stderr
    result = hip.replay(tmp_path / "t")
    assert_matches(result)
    assert warning in result["stderr"] and ("warning" in result["stderr"]) == bool(warning)


@pytest.mark.parametrize(
    ("scene", "cause"),
    [("lone_pointer_in_large_upload", "pinned memory that"), ("timer_beside_kernel", "what another process")],
)
def test_a_write_that_is_missed_is_named_when_the_replay_goes_wrong(tmp_path, scene, cause):
    hip = Hip("6")
    hip.under("record", tmp_path / "t", [scene])
    result = hip.replay(tmp_path / "t", status=None)
    assert result["verdict"] in ("different", "fault")
    assert f"the recording may lack {cause}" in result["stderr"]


def test_a_replay_fits_where_the_program_did(tmp_path):
    hip, room = Hip("6"), 2 << 20
    hip.under("record", tmp_path / "t", ["sliding_mappings"], env={"SIMULATED_HSA_VIRTUAL_BYTES": room})
    plain_allocation = 4096
    assert_matches(hip.replay(tmp_path / "t", env={"SIMULATED_HSA_VIRTUAL_BYTES": room + plain_allocation}))
    refused = hip.replay(tmp_path / "t", env={"SIMULATED_HSA_VIRTUAL_BYTES": room}, status=1)
    assert re.search(r"needs 2.* of GPU memory at its peak and 1.* more now", refused["stderr"])


def test_allocations_may_share_a_page_in_a_replay(hip, recorded):
    result = hip.replay(recorded, env={**TWO_GPUS, "SIMULATED_HSA_GRANULE": 16384})
    assert_matches(result)
    assert ("pointers are translated" in result["stderr"]) == hip.is_old


@pytest.mark.parametrize(("runtime", "flags"), [("system", []), ("6", []), ("6", ["--from-launch", 1])])
def test_arrays_textures_and_surfaces(tmp_path, runtime, flags):
    hip, images = Hip(runtime), {"SIMULATED_HSA_IMAGES": 1}
    scenes, compared = (["textures"], 3) if hip.is_old else (["array_copies", "textures"], 8)
    scenes.sort(reverse=bool(flags))
    assert "gputape:" not in hip.under("record", tmp_path / "t", scenes, *flags, env=images).stderr
    result = hip.replay(tmp_path / "t", "--repeat", 2, env=images)
    assert_matches(result)
    assert result["readbacks"]["compared"] == 2 * compared


def test_memory_operations_in_a_graph(tmp_path):
    hip = Hip("6")
    Skip.UNPACKAGED.when(hip.library.name.endswith(".6"), "HIP 7, which scripts/test-hip-7 gets")
    assert "cannot be replayed" not in hip.under("record", tmp_path / "t", ["values_in_graph"]).stderr
    result = hip.replay(tmp_path / "t")
    assert (result["verdict"], result["readbacks"]["compared"]) == ("match", 1)


def test_too_few_gpus_or_none(hip, recorded):
    assert "recorded on 2 GPUs, and this machine has 1" in hip.replay(recorded, status=1)["stderr"]
    none = hip.replay(recorded, status=1, env={"LD_PRELOAD": "", "ROCR_VISIBLE_DEVICES": "-1"})
    assert re.search(r"Simulated device \(gfx90a.*no AMD GPU", none["stderr"])


def test_a_snapshot_and_an_extracted_launch(tmp_path):
    hip, tape = Hip("6"), tmp_path / "run.tape"
    hip.under("record", tape, ["symbols", "pointers", "captured_graph"], "--from-launch", "1")
    result = hip.replay(tape)
    assert_matches(result)
    assert result["launches"] == 6
    gputape("extract", tape, "--launch", "3", "-o", tmp_path / "one.tape", **hip.options())
    result = hip.replay(tmp_path / "one.tape")
    assert_matches(result)
    assert result["launches"] == 1


@pytest.mark.parametrize(
    ("runtime", "env"), [("6", {}), ("6", {"SIMULATED_HSA_GRANULE": 2 << 20}), ("system", {})], ids=str
)
def test_virtual_memory_keeps_its_bytes_between_mappings(tmp_path, runtime, env):
    Hip("6").under("record", tmp_path / "t", ["mapped_again", "mapped_elsewhere"])
    result = Hip(runtime).replay(tmp_path / "t", "--repeat", 2, env=env)
    assert_matches(result)
    assert "more than once" not in result["stderr"]


@pytest.mark.parametrize("runtime", ["6", "system"])
def test_two_mappings_share_their_bytes_where_hip_can_map(tmp_path, runtime):
    Hip("6").under("record", tmp_path / "t", ["mapped_twice"])
    hip = Hip(runtime)
    result = hip.replay(tmp_path / "t", status=None)
    assert ("bytes of its own" in result["stderr"]) == hip.is_old
    assert result["verdict"] == ("different" if hip.is_old else "match")


@pytest.mark.parametrize(("first", "is_lost"), [(1, True), (2, False)])
def test_memory_that_is_unmapped_during_a_snapshot_is_named(tmp_path, first, is_lost):
    hip = Hip("6")
    hip.under("record", tmp_path / "t", ["mapped_again"], "--from-launch", first)
    result = hip.replay(tmp_path / "t", status=None)
    assert ("lacks memory that was unmapped" in result["stderr"]) == is_lost
    assert (result["verdict"] == "match") != is_lost


@pytest.mark.parametrize(("module", "is_hidden"), [("module.co", False), ("module_counting.co", True)])
def test_a_static_variable_that_a_snapshot_lacks_is_named(tmp_path, module, is_hidden):
    hip, env = Hip("6"), {"MODULE": program(module)}
    hip.under("record", tmp_path / "t", ["modules"], "--from-launch", 1, env=env)
    said = "kernels wrote to the static variable '_ZZ7advanceE8launches'"
    assert (said in hip.replay(tmp_path / "t")["stderr"]) == is_hidden
    extracted = gputape("extract", tmp_path / "t", "--launch", 2, "-o", tmp_path / "one.tape", **hip.options())
    assert (f"the extracted launch lacks what earlier {said}" in extracted.stderr) == is_hidden


def test_an_older_hip_replays_a_compressed_bundle(small):
    assert_matches(Hip("system").replay(small, "--kernel-filter", "saxpy"))


def test_a_replaced_kernel_runs_and_is_blamed(small):
    result = Hip("system").replay(small, "--replace-kernel", f"advance={program('module_step_2.hsaco')}", status=2)
    assert (result["culprit"]["launch"], result["culprit"]["kernel"]) == (0, "advance")


@pytest.mark.parametrize(
    ("kernel", "change", "message"),
    [
        ("advance", lambda code: code[:-100], "cut off or damaged"),
        ("advance", lambda code: code.replace(b"gfx90a", b"gfx942"), "the code is for amdgcn-amd-amdhsa--gfx942"),
        ("advance", lambda code: code.replace(b".args\x92", b".args\xc1"), "metadata is damaged"),
        (SAXPY, lambda code: code, f"no kernel named '{SAXPY}'"),
    ],
)
def test_an_unfit_replacement_gets_a_clear_error(small, tmp_path, kernel, change, message):
    path = tmp_path / "new.hsaco"
    path.write_bytes(change(program("module_step_2.hsaco").read_bytes()))
    stderr = Hip("system").replay(small, "--replace-kernel", f"{kernel}={path}", status=1)["stderr"]
    assert message in stderr and str(path) in stderr


def test_the_kernel_that_killed_the_program_is_found(tmp_path):
    hip, tape = Hip("6"), tmp_path / "run.tape"
    assert "Memory access fault" in hip.under("record", tape, ["fault"], status=None).stderr
    culprit = hip.replay(tape, "--find-fault", status=1)["culprit"]
    assert (culprit["launch"], culprit["kernel"]) == (1, "add_bias(float*, int)")


def test_the_watchdog_names_a_hung_kernel(tmp_path):
    hip, tape = Hip("system"), tmp_path / "run.tape"
    hip.under("record", tape, ["hang"])
    assert hip.replay(tape, "--sync-after-launch", "--sync-watchdog-ms", "1500", status=124)["culprit"]["launch"] == 1
