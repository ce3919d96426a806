"""The edges of the OpenCL specification, on PoCL beneath a layer that forgives less."""

import pytest
from harness import gputape, program
from scenes import alone, assert_replays, record, replay, scene, trace


@pytest.fixture(autouse=True)
def strict_layer(monkeypatch):
    monkeypatch.setenv("OPENCL_LAYERS", str(program("libopencl_strict_layer.so")))


@pytest.mark.parametrize("how", ["trace", "record"])
@pytest.mark.parametrize("name", ["profile_in_callback", "properties_in_callback"])
def test_a_callback_gets_the_same_answers(tape, name, how):
    assert trace(tape, scene(name), how=how).stdout == alone(name).stdout


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("svm_in_callback", "SVM could not be zeroed"),
        ("image_fill_in_callback", "its colour cannot be converted"),
        ("imported_memory", "an extension's properties"),
        ("refused_svm_free", "clEnqueueSVMFree failed"),
    ],
)
def test_the_recorder_breaks_no_rule_and_says_what_that_costs(tape, name, said):
    assert record(tape, scene(name)).stdout == alone(name).stdout
    shown = gputape("info", tape)
    assert said in shown.stdout + shown.stderr


@pytest.mark.parametrize(
    ("name", "launches"),
    [("built_in_callbacks", 2), ("empty_launches", 3), ("copy_between_parts", 0), ("read_into_freed_svm", 0)],
)
def test_replays(tmp_path, name, launches):
    assert_replays(tmp_path, [name], launches, 1)


def test_a_1_2_platform_gets_no_newer_call(tmp_path, monkeypatch):
    monkeypatch.setenv("STRICT_LAYER_1_2", "1")
    assert_replays(tmp_path, ["extensions_of_1_2"], 1, 1)


def test_a_1_2_platform_cannot_replay_svm(tape):
    record(tape, scene("coarse_svm"))
    assert replay(tape)["verdict"] == "match"
    refused = gputape("replay", tape, env={"STRICT_LAYER_1_2": "1"}, status=1)
    assert "SVM needs a device with OpenCL 2.0" in refused.stderr
