import json
import os
import signal
import subprocess
import sys

import pytest

from helpers.graphs import ECHO, program
from helpers.paths import command
from helpers.servers import running
from npuc.runtime import DeviceBusy, IncompatibleModel, InvalidSessionOption, sync


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("warboy(2)*1", "npu:0:0-1"),
        ("warboy*1", "npu:0:0"),
        ("warboy(1)*3", "npu:0:0 npu:0:1 npu:1:0"),
        ("warboy(2)*2", "npu:0:0-1 npu:1:0-1"),
        ("npu:1:1", "npu:1:1"),
        ("npu:1", "npu:1:0-1"),
        ("npu0pe0-1, npu1pe1", "npu:0:0-1 npu:1:1"),
        ("warboy*1,npu:0:0", "npu:0:0 npu:0:1"),
        ("axon*1", "npu:2:0"),
    ],
)
def test_device_strings(text, names, monkeypatch):
    monkeypatch.setenv("NPUC_CARDS", "warboy*2, axon")
    with sync.create_runner(ECHO, device=text) as runner:
        assert runner.devices == names.split()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "names no device"),
        ("gpu0", "names no device"),
        ("warboy-2pe", r"claim warboy\(2\)\*1, or .* target_npu"),
        ("warboi*1", "did you mean 'warboy'"),
        ("warboy(3)*1", "has 1 or 2 PEs"),
        ("warboy(2)*2", "1 such device; set NPUC_CARDS"),
        ("npu:1:0", "none is 1; set NPUC_CARDS"),
        ("npu:0:1-0", "that card has npu:0:0, npu:0:1, npu:0:0-1"),
        ("npu:0:0,npu:0:0-1", "asks for a PE twice"),
    ],
)
def test_wrong_device_strings(text, message):
    with pytest.raises(InvalidSessionOption, match=message):
        sync.Runtime(text)


def test_the_argument_comes_before_each_variable(monkeypatch):
    def chosen(**options):
        with sync.create_runner(ECHO, **options) as runner:
            return runner.devices, runner.estimate().target

    assert chosen() == (["npu:0:0-1"], "warboy-2pe")
    monkeypatch.setenv("NPU_DEVNAME", "npu0pe1")
    assert chosen() == (["npu:0:1"], "warboy")
    monkeypatch.setenv("FURIOSA_DEVICES", "npu:0:0")
    assert chosen() == (["npu:0:0"], "warboy")
    assert chosen(device="npu:0:0-1") == (["npu:0:0-1"], "warboy-2pe")


def test_only_a_named_device_is_claimed():
    with sync.create_runner(ECHO, device="warboy*1") as first, sync.create_runner(ECHO):
        with pytest.raises(DeviceBusy, match="this process holds npu:0:0"):
            sync.Runtime("warboy(2)*1")
        with sync.create_runner(ECHO, device="warboy*1") as second:
            assert first.devices + second.devices == ["npu:0:0", "npu:0:1"]
    with pytest.raises(IncompatibleModel, match=r"is for warboy-2pe.*warboy\(2\)\*1") as kept:
        sync.create_runner(program(ECHO), device="npu:0:0")
    with sync.Runtime("npu:0:0-1") as runtime:
        assert runtime.create_runner(ECHO).devices == runtime.create_runner(ECHO).devices
    assert kept


def test_a_claim_holds_across_processes_and_dies_with_its_owner():
    script = (
        "import os, time; from npuc.runtime import sync; held = sync.Runtime('npu:0:1')\n"
        "if not os.fork(): print(os.getpid(), flush=True)\n"
        "time.sleep(100)"
    )
    with running(sys.executable, "-c", script, stdout=subprocess.PIPE) as owner:
        child = int(owner.stdout.readline())
        try:
            with pytest.raises(DeviceBusy, match=f"process {owner.pid} holds npu:0:1"):
                sync.Runtime("warboy*2")
            free, held = json.loads(command("npuc", "devices", "--json").stdout)
            assert (free["holder"], held["holder"]["pid"]) == (None, owner.pid)
            owner.kill()
            owner.wait()
            assert sync.Runtime("warboy*2").close()  # Although its forked child lives.
        finally:
            os.kill(child, signal.SIGKILL)
