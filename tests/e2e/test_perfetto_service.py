"""The producer for Perfetto's system service, against a double. test_system.py has the real one."""

import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from functions import plain_environment
from harness import BUILD, perfetto, program, run
from imported import Imported, message
from perfetto_service import INSTANCE, Service, flush, start, stop, transcript


def produce(folder, name):
    environment = plain_environment(HOSTTRACE_BACKEND_SYSTEM=1, PERFETTO_PRODUCER_SOCK_NAME=name)
    command = ["-I", "^tiny$", "^repeat$", "--", program("functions_scenes"), "threads"]
    return run(BUILD / "compat/hosttrace", *command, cwd=folder, env=environment).stderr


def produce_for(service, folder):
    name = f"gputape-test-{os.urandom(8).hex()}"
    with socket.socket(socket.AF_UNIX) as listener, ThreadPoolExecutor() as pool:
        listener.bind(f"\0{name}")
        listener.listen()
        listener.settimeout(60)
        served = pool.submit(service.serve, listener)
        stderr = produce(folder, f"@{name}")
        served.result()
    return stderr


def test_every_event_arrives_through_flushes_and_other_sessions(tmp_path):
    service = Service(start(INSTANCE + 1, 9) + flush(77) + stop(INSTANCE + 1))
    assert "warning" not in produce_for(service, tmp_path)
    assert service.flushed == [77] and service.chunks > 2
    (tmp_path / "system").write_bytes(service.trace())
    columns = "name thread duration_ns"
    assert Imported(tmp_path / "system").rows(columns) == Imported(tmp_path / "hosttrace.perfetto-trace").rows(columns)

    # A session on the monotonic clock, on a machine that has been suspended for a microsecond.
    clocks = [(1, message((1, clock), (2, time))) for clock, time in ((3, 5), (6, 1005))]
    (tmp_path / "later").write_bytes(message((1, message((6, message(*clocks, (2, 3)))))) + service.trace())
    first = [int(perfetto(tmp_path / name, "select min(ts) from slice")[0][0]) for name in ("system", "later")]
    assert first[0] - first[1] == 1000


def test_a_session_that_ends_early(tmp_path):
    assert "ended before it had all the events" in produce_for(Service(stop(INSTANCE)), tmp_path)


def test_a_network_address_is_refused(tmp_path):
    assert "only a local socket" in produce(tmp_path, "127.0.0.1:0")


@pytest.mark.parametrize("page_kb, outcome", [(4, "sent"), (32, "sent"), (1, "no memory"), (64, "no memory")])
def test_page_sizes_and_cut_off_replies(tmp_path, page_kb, outcome):
    whole = transcript(page_kb)
    files = [tmp_path / str(size) for size in range(len(whole), -1, -1)]
    for path in files:
        path.write_bytes(whole[: int(path.name)])
    outcomes = run(program("fuzz_perfetto_service"), *files, env={"VERBOSE": 1}).stdout.splitlines()
    assert len(outcomes) == len(files) and outcome in outcomes[0] and "does not answer" in outcomes[-1]
