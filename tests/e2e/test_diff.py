"""diff in operators and findings, and as a gate."""

import json
import math
import random

import pytest
from harness import gputape
from made_traces import US, Trace


def training(path, *, gemm=800, pause=0, steps=40, jitter=0.0, seed=0, drift=0.0, marked=True):
    """Steps of two operators that keep the GPU busy, after `pause` in the data loader."""
    trace, chance, now = Trace(), random.Random(seed), 1000
    for step in range(steps):
        slowness = 1 + chance.uniform(-jitter, jitter) + drift * step / steps + 20 * (marked and step == 0)
        begin, length = now, round(gemm * slowness)
        if pause:
            trace.marker("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", now, pause)
        now += pause
        trace.host("cpu_op", "aten::mm", now, 4).kernel("gemm", now + 5, length, launch=now + 1)
        trace.host("cpu_op", "aten::relu", now + 5, 4).kernel("relu", now + 5 + length, 200, launch=now + 6)
        trace.call("cudaDeviceSynchronize", now + 10, length + 196)
        now += length + 208
        if marked:
            trace.marker(f"step {step}", begin, now - begin)
    return trace.save(path)


def diff(*arguments, status=0):
    return json.loads(gputape("diff", "--json", *arguments, status=status).stdout)


def test_operators_and_findings(tmp_path):
    a, b = training(tmp_path / "a.json", steps=10), training(tmp_path / "b.json", steps=10, gemm=900, pause=3000)
    result = diff(a, b)
    rows = [(row["name"], row["change_ns"], row["b_count"]) for row in result["operators"]["by_name"]]
    assert rows == [("aten::mm", 30 * 100 * US, 10), ("aten::relu", 0, 10)]
    finding = result["findings"][0]
    assert (finding["kind"], finding["status"], finding["a_gain_ns"]) == ("data_loading", "new", 0)
    assert finding["b_gain_ns"] == pytest.approx(3000 * US, rel=0.05)
    assert [{row["status"] for row in diff(x, y)["findings"]} for x, y in ((b, a), (b, b))] == [{"gone"}, {"both"}]
    assert "Data loading, new in B" in gputape("diff", a, b).stdout
    assert not result["failed"]


def test_operators_are_not_compared_with_a_run_that_lacks_them(tmp_path):
    a, b = training(tmp_path / "a.json"), Trace().kernel("gemm", 5, 5, launch=1).save(tmp_path / "b.json")
    assert diff(a, b)["operators"]["by_name"] == []
    assert "trace both with --operators" in gputape("diff", a, b).stdout


@pytest.mark.parametrize(
    ("change", "limit", "failed"),
    [
        ({"gemm": 900}, "5", {"step_time", "step_gpu_time", "step_period"}),
        ({"gemm": 900}, "15%", set()),
        ({"gemm": 900, "steps": 12}, "5", {"step_time", "step_gpu_time"}),
        ({"pause": 100}, "5", {"step_time", "step_period"}),
        ({"gemm": 400}, "0", set()),
        ({}, "0", set()),
    ],
)
def test_the_gate(tmp_path, change, limit, failed):
    a, b = training(tmp_path / "a.json"), training(tmp_path / "b.json", **change)
    result = diff("--fail-above", limit, a, b, status=2 if failed else 0)
    assert {row["measure"] for row in result["overall"] if row["failed"]} == failed
    assert result["failed"] == bool(failed)


@pytest.mark.parametrize("shape", [{"steps": 8}, {"steps": 200}, {"steps": 200, "drift": 0.3}])
def test_noise_does_not_trip_the_gate_and_a_regression_does(tmp_path, shape):
    a = training(tmp_path / "a.json", jitter=0.2, **shape)
    for seed in range(1, 11):
        diff("--fail-above", "0", a, training(tmp_path / "b.json", jitter=0.2, seed=seed, **shape))
    slower = 1500 if shape["steps"] == 8 or "drift" in shape else 900
    diff("--fail-above", "5", a, training(tmp_path / "b.json", jitter=0.2, seed=11, gemm=slower, **shape), status=2)


def test_without_steps_the_totals_are_judged(tmp_path):
    def run(name, lengths):
        trace = Trace()
        for place, length in enumerate(lengths):
            trace.kernel(f"kernel {place * place * 7 // 5 % 11}", 9000 * place + 5, length, launch=9000 * place)
        return trace.save(tmp_path / name)

    a = run("a.json", [100] * 12)
    (verdict,) = diff(a, a)["overall"]
    assert (verdict["name"], verdict["a_ns"]) == ("total GPU time", 1200 * US)
    diff("--fail-above", "5", a, run("b.json", [120] * 12), status=2)
    diff("--fail-above", "5", a, run("b.json", [3000] + [100] * 11))


def test_work_that_only_some_steps_do_trips_the_total_and_one_hiccup_does_not(tmp_path):
    def run(name, lengths, extra=()):
        trace = Trace()
        for step, length in enumerate(lengths):
            trace.marker("step", 9000 * step, 8000).kernel("gemm", 9000 * step + 5, length, launch=9000 * step)
            if step in extra:
                trace.kernel("new", 9000 * step + 4000, 300, launch=9000 * step + 2)
        return trace.save(tmp_path / name)

    a = run("a.json", [100] * 20)
    result = diff("--fail-above", "5", a, run("b.json", [100] * 20, extra=(4, 9, 14)), status=2)
    assert [(row["measure"], row["change"]) for row in result["overall"] if row["failed"]] == [("total_gpu_time", 0.45)]
    diff("--fail-above", "5", a, run("b.json", [100] * 19 + [3000]))


@pytest.mark.parametrize(
    ("marker", "pauses", "fails"),
    [
        ("step", dict.fromkeys(range(240), 200), True),
        (None, dict.fromkeys(range(240), 200), True),
        ("step", dict.fromkeys(range(0, 240, 10), 3000), True),
        ("step", dict.fromkeys(range(0, 240, 50), 30_000), True),
        ("step", {3: 900_000, 100: 90_000, 170: 90_000, 230: 90_000}, False),
    ],
    ids=["between markers", "between graphs", "every tenth step", "every fiftieth", "hiccups"],
)
def test_host_time_that_the_median_step_lacks(tmp_path, marker, pauses, fails):
    def run(name, pauses):
        trace, now = Trace(), 0
        for step in range(240):
            trace.call("cudaGraphLaunch", now, 1).gpu("kernel", "work", now + 5, 990)
            if marker:
                trace.marker(marker, now, 1000)
            now += 1000 + pauses.get(step, 0)
        return trace.save(tmp_path / name)

    result = diff("--fail-above", "5", run("a.json", {}), run("b.json", pauses), status=2 * fails)
    assert [row["measure"] for row in result["overall"] if row["failed"]] == ["step_period"] * fails


def test_a_few_slow_steps_at_a_fixed_period_count_on_a_host_whose_pace_drifts(tmp_path):
    def run(name, seed, saving=0, optimizer="SGD"):
        trace, chance, now = Trace(), random.Random(seed), 0
        for step in range(28):
            trace.kernel("gemm", now + 5, 500, launch=now)
            now += round(1000 + 80 * math.sin(seed + step / 3) + chance.uniform(-50, 50)) + saving * (step % 6 == 3)
            trace.marker(f"Optimizer.step#{optimizer}.step", now - 20, 10)
        return trace.save(tmp_path / name)

    for seed in range(1, 7):
        diff("--fail-above", "0", run("a.json", 0, 1500), run("b.json", seed, 1500))
        # Another optimiser ends the same steps.
        result = diff("--fail-above", "10", run("a.json", 0), run("b.json", seed, 1500, "Adam"), status=2)
        assert [row["measure"] for row in result["overall"] if row["failed"]] == ["step_period"]


def test_a_warm_up_that_waits_for_its_kernels_changes_no_other_step(tmp_path):
    def run(name, loading):
        trace = Trace().kernel("early", 1, 1, launch=0).kernel("first", 5 + loading, 10, launch=2)
        for start in range(100_000, 140_000, 1000):
            trace.marker("step", start, 300).kernel("gemm", start + 200, 700, launch=start + 195)
        return trace.save(tmp_path / name)

    rows = diff("--fail-above", "5", run("a.json", 90_000), run("b.json", 0))["overall"]
    assert (rows[0]["measure"], rows[0]["a_ns"], rows[0]["b_ns"]) == ("step_time", 900 * US, 900 * US)


def test_a_gate_with_nothing_to_judge_or_a_bad_limit_is_an_error(tmp_path):
    a, empty = training(tmp_path / "a.json"), Trace().marker("crash", 0, 5).save(tmp_path / "b.json")
    assert "cannot judge" in gputape("diff", "--fail-above", "5", a, empty, status=1).stderr
    for limit in ("-1", "five", "nan"):
        assert "takes a percentage" in gputape("diff", f"--fail-above={limit}", a, a, status=1).stderr


def test_rows_are_in_order_of_change_whatever_their_order_in_the_runs(tmp_path):
    chance, totals = random.Random(5), []
    for name in "ab":
        lengths = {f"k{number}": chance.randrange(1, 70000) for number in chance.sample(range(400), 300)}
        trace = Trace()
        for place, (kernel, length) in enumerate(lengths.items()):
            trace.kernel(kernel, 70000 * place + 1, length)
        totals.append(lengths)
        trace.save(tmp_path / f"{name}.json")
    rows = diff(tmp_path / "a.json", tmp_path / "b.json")["kernels"]["by_name"]
    expected = {name: (totals[1].get(name, 0) - totals[0].get(name, 0)) * US for name in {*totals[0], *totals[1]}}
    assert {row["name"]: row["change_ns"] for row in rows} == expected
    assert [abs(row["change_ns"]) for row in rows] == sorted(map(abs, expected.values()), reverse=True)
