"""However a program reaches a vendor's function, the call is traced or the tape says that it is not."""

import pytest
from harness import SANITIZED, counts, cuda_program, info, program, report, run
from scenes import record, trace
from skips import Skip


def host(how, library, function="calls"):
    return [program("loader_host"), how, library, function]


@pytest.mark.parametrize("kind", ["lazy", "now", "bare"])
@pytest.mark.parametrize(("how", "whose"), [("plain", "1\n"), ("deep", "2\n")])
def test_a_plugin_is_traced_and_binds_as_it_does_alone(tape, kind, how, whose):
    Skip.SANITIZED.when(SANITIZED, "it refuses RTLD_DEEPBIND, and hides who calls dlopen")
    # The first is found through the host's RUNPATH.
    command = host(how, f"{'' if kind == 'lazy' else '$ORIGIN/loader/'}libloader_{kind}.so")
    assert trace(tape, command).stdout == run(*command).stdout == whose
    summary = report(tape)
    assert counts(summary["calls"]) == {"clGetPlatformIDs": 5} | ({} if kind == "bare" else {"clUnloadCompiler": 2})
    assert summary["complete"]


def test_a_failed_dlopen_keeps_its_error(tape):
    command = host("plain", "libabsent.so")
    assert trace(tape, command, status=1).stdout == run(*command, status=1).stdout


def test_a_vendors_library_in_another_namespace_is_said(tape):
    trace(tape, host("namespace", program("loader/libloader_helper.so"), "helper"))
    summary = info(tape)
    assert not summary["complete"]
    assert "loaded libOpenCL with dlmopen" in summary["warnings"][0]


def test_another_namespace_with_no_vendors_library_is_no_loss(tape):
    trace(tape, host("namespace", "libc.so.6", "getpagesize"))
    assert info(tape)["complete"]


def test_an_unknown_function_that_is_never_called_is_no_loss(tape):
    assert trace(tape, [cuda_program("loader_future"), "none"], "--calls-only").stdout == "7 140.5\n"
    assert (info(tape)["complete"], info(tape)["warnings"]) == (True, [])
    assert counts(report(tape)["calls"])["cuGraphGetId"] == 1


@pytest.mark.parametrize("way", ["linked", "dlsym", "address"])
def test_an_unknown_function_that_is_called_is_said(tape, way):
    assert record(tape, [cuda_program("loader_future"), way], "--calls-only").stdout == "7 140.5\n"
    summary = info(tape)
    cause = "the program calls cuFutureSum, which this build of gputape cannot trace"
    assert not summary["complete"]
    assert cause in summary["warnings"][-1]
    assert cause in summary["processes"][0]["unreplayable"]
