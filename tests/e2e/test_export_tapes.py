"""Exports and merges of tapes that the runtime wrote."""

import json
import signal

import pytest
from export_support import ask_perfetto, exported
from harness import gputape, program, report, run

LAUNCHES = 50


@pytest.fixture(scope="module")
def real_run(tmp_path_factory):
    tape = tmp_path_factory.mktemp("opencl") / "run.tape"
    gputape("record", "-o", tape, "--", program("opencl_scenes"), "launches", LAUNCHES)
    return tape


@pytest.fixture
def recording(tmp_path):
    """Two processes with one pid, and with data to replay. One was killed inside a call."""
    folder = tmp_path / "run.tape"
    folder.mkdir()
    run(program("tape_sample"), folder / "1.gtape", "clean")
    run(program("tape_sample"), folder / "2.gtape", "kill", status=-signal.SIGKILL)
    return folder


@pytest.mark.parametrize("extension", ["pftrace", "json"])
def test_a_real_program_has_the_counts_of_report_with_arrows_and_memory(real_run, tmp_path, extension):
    expected = report(real_run)
    seen = ask_perfetto(
        exported(real_run, tmp_path / f"out.{extension}"),
        slices="select category, count(*) from slice group by 1",
        counted="select ifnull(sum(int_value), 0) from slice join args using (arg_set_id) where key glob '*.gt_calls'",
        arrows="select name, count(*) from flow join slice on slice.id = slice_out group by 1",
        memory="select name, cast(max(value) as int) from counter join counter_track t on t.id = track_id group by 1",
    )
    slices, kernels = dict(seen["slices"]), expected["kernels"]["count"]
    assert slices["kernel"] == kernels == LAUNCHES
    assert slices["cuda_runtime"] + seen["counted"][0][0] == expected["calls"]["count"]
    assert dict(seen["arrows"])["clEnqueueNDRangeKernel"] == kernels
    [(series, peak)] = seen["memory"]
    assert series.startswith("GPU 0 memory (bytes)") and peak > 0


@pytest.mark.parametrize("extension", ["pftrace", "json", "tape"])
def test_an_export_of_a_killed_run_still_says_so(recording, tmp_path, extension):
    result = gputape("export", recording, "-o", tmp_path / f"out.{extension}")
    assert "calls in progress: wait" in result.stderr
    before, after = report(recording), report(tmp_path / f"out.{extension}")
    assert (after["complete"], after["processes"]) == (False, 2)
    assert [after[section] for section in ("kernels", "calls", "markers")] == [
        before[section] for section in ("kernels", "calls", "markers")
    ]


def test_merge_packs_a_folder_with_what_replay_needs(recording, tmp_path):
    result = gputape("merge", recording, "-o", tmp_path / "packed")
    assert (tmp_path / "packed").is_file() and "cannot be replayed" not in result.stderr
    assert gputape("info", tmp_path / "packed").stdout.count("200 B in 1 blob") == 2
    assert (tmp_path / "packed").stat().st_mode & 0o077 == 0


def test_a_packed_recording_replays(real_run, tmp_path):
    gputape("merge", real_run, "-o", tmp_path / "packed.tape")
    result = json.loads(gputape("replay", "--json", tmp_path / "packed.tape").stdout)
    assert result["launches"] == LAUNCHES
    assert result["readbacks"]["compared"] > 0 == result["readbacks"]["different"]


def test_a_cut_of_a_recording_says_that_it_cannot_be_replayed(recording, tmp_path):
    result = gputape("merge", recording, "--time", "0-3us", "-o", tmp_path / "cut.tape")
    assert "cut.tape: cannot be replayed" in result.stderr
    assert 0 < report(tmp_path / "cut.tape")["kernels"]["count"] < report(recording)["kernels"]["count"]


def test_nothing_is_written_into_a_tape_that_is_being_read(recording):
    before = sorted(recording.iterdir())
    for name in ["1.gtape", "3.gtape"]:
        assert "is an input" in gputape("merge", recording, "-o", recording / name, "--force", status=1).stderr
    assert sorted(recording.iterdir()) == before
