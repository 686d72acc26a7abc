"""Candidates that never end, and a real Dask scheduler that freezes or dies."""

import csv
import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from helpers.graphs import TALL
from helpers.paths import command
from helpers.servers import eventually, free_port, listens, running

PLUGIN = '''
import os, pathlib, time
from dataclasses import dataclass
from xdsl.passes import ModulePass
from npuc import plugins

@dataclass(frozen=True)
class Stall(ModulePass):
    """It waits for as long as the file exists."""
    name = "stall"

    def apply(self, ctx, op):
        folder = pathlib.Path({folder!r})
        print("stalling")
        (folder / "pid.new").write_text(str(os.getpid()))
        (folder / "pid.new").replace(folder / "pid")
        while (folder / "hold").exists():
            time.sleep(0.05)

edit = plugins.inserting(lambda _: Stall(), after="graph-fuse")
plugins.add_option(
    plugins.Option(name="stall", default=False, doc="", edit=edit, evidence=lambda _: "it may")
)
'''
SWEEP = "sweep tall.mlir --load stall.py --vary stall=0,1 -o s.csv -j1"


@pytest.fixture
def work(tmp_path):
    (tmp_path / "tall.mlir").write_bytes(TALL)
    (tmp_path / "stall.py").write_text(PLUGIN.format(folder=str(tmp_path)))
    (tmp_path / "hold").touch()
    yield tmp_path
    (tmp_path / "hold").unlink(missing_ok=True)


@contextmanager
def cluster(folder):
    port, dask = free_port(), Path(sys.executable).with_name("dask")
    private = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    quiet = {"stderr": subprocess.DEVNULL, "cwd": folder}
    worker = [dask, "worker", f"127.0.0.1:{port}", "--no-nanny", "--nthreads=1", *private]
    with (
        running(dask, "scheduler", f"--port={port}", *private, **quiet) as scheduler,
        running(*worker, **quiet),
    ):
        eventually(lambda: listens(port))
        yield scheduler, f"--scheduler=tcp://127.0.0.1:{port}"


def rows(work):
    return list(csv.DictReader((work / "s.csv").read_text().splitlines()))


def assert_stalled_process_ended(work):
    with pytest.raises(ProcessLookupError):
        os.kill(int((work / "pid").read_text()), 0)


def check_time_limit(work, *flags):
    line = SWEEP.replace("0,1", "1,0").split()
    done = command("npuc", *line, "--candidate-timeout=4", *flags, cwd=work)
    assert done.returncode == 0, done.stderr
    found = [(row["status"], row["message"]) for row in rows(work)]
    assert found == [("failed", "it exceeded the time limit of 4 s"), ("compiled", "")]
    assert_stalled_process_ended(work)


def test_a_sweep_goes_on_after_a_candidate_that_never_ends(work):
    check_time_limit(work)


def test_a_cluster_stops_a_candidate_that_never_ends(work):
    with cluster(work) as (_, flag):
        check_time_limit(work, flag)


def test_the_tuner_goes_on_after_a_candidate_that_never_ends(work):
    line = "tune --model tall.mlir --device warboy --load stall.py --json --patience 9"
    done = command("npuc", *line.split(), "--candidate-timeout=4", cwd=work)
    assert json.loads(done.stdout)["best"]["options"] == {"preferred_data_storage": "vectorized"}
    why = command("npuc", "tune", "--why", "stall", cwd=work).stdout
    assert "exceeded the time limit of 4 s" in why
    assert_stalled_process_ended(work)
    (work / "hold").unlink()
    assert command("npuc", *line.split(), cwd=work).returncode == 0
    why = command("npuc", "tune", "--why", "stall", cwd=work).stdout
    assert "was tried" in why and "time limit" not in why


@pytest.mark.parametrize("seconds", ["0", "nan"])
def test_a_time_limit_must_be_positive(seconds, work):
    done = command("npuc", *SWEEP.split(), "--candidate-timeout", seconds, cwd=work)
    assert done.returncode == 2 and "it must be above 0" in done.stderr


@pytest.mark.parametrize(
    ("fault", "message"),
    [(signal.SIGSTOP, "has not answered for 5 s"), (signal.SIGKILL, "was lost")],
)
def test_a_sweep_resumes_after_its_scheduler_fails(fault, message, work):
    npuc, journal = Path(sys.executable).with_name("npuc"), work / "s.csv.journal"
    environment = os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "5s"}
    options = {"cwd": work, "env": environment, "stderr": subprocess.PIPE, "text": True}
    with (
        cluster(work) as (scheduler, flag),
        running(npuc, *SWEEP.split(), flag, **options) as sweep,
    ):
        eventually(lambda: (work / "pid").exists() and journal.read_text().count("compiled") == 2)
        scheduler.send_signal(fault)
        lines = sweep.communicate(timeout=60)[1].splitlines()
    told = [line for line in lines if not line.startswith("sweeping")]
    assert sweep.returncode == 1 and len(told) == 2, told
    assert "run it again to resume" in told[0]
    assert "Dask scheduler at tcp://127.0.0.1" in told[1] and message in told[1]

    # A figure that only the journal has shows that the point is not compiled again.
    marked = journal.read_text().replace('"host_ops": ', '"host_ops": 77')
    journal.write_text(f'{marked}\n["cut short')
    (work / "hold").unlink()
    assert command("npuc", *SWEEP.split(), cwd=work).returncode == 0
    assert [row["host_ops"].startswith("77") for row in rows(work)] == [True, False]
    assert [path.name for path in work.glob("s.csv*")] == ["s.csv"]


def test_a_resumed_sweep_equals_a_whole_one_and_follows_a_changed_model(work):
    npuc, journal = Path(sys.executable).with_name("npuc"), work / "s.csv.journal"
    with running(npuc, *SWEEP.split(), cwd=work):
        eventually((work / "pid").exists)
    (work / "hold").unlink()
    kept = journal.read_text()
    assert "resuming from" in command("npuc", *SWEEP.split(), cwd=work).stderr
    resumed = rows(work)
    assert resumed[0]["on_chip_us"]
    journal.write_text(kept.replace('"host_ops": ', '"host_ops": 77'))
    (work / "tall.mlir").write_bytes(TALL + b"\n// edited\n")
    command("npuc", *SWEEP.split(), cwd=work)
    assert rows(work) == resumed


def test_a_resumed_sweep_follows_an_edited_installed_plugin(work, monkeypatch):
    about = work / "site" / "extra-1.dist-info"
    about.mkdir(parents=True)
    (about / "METADATA").write_text("Metadata-Version: 2.1\nName: extra\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[npuc.targets]\nextra = extra:TARGET\n")
    (source := work / "site" / "extra.py").write_text("TARGET = 1\n")
    monkeypatch.setenv("PYTHONPATH", str(work / "site"))
    npuc, journal = Path(sys.executable).with_name("npuc"), work / "s.csv.journal"
    with running(npuc, *SWEEP.split(), cwd=work):
        eventually((work / "pid").exists)
    (work / "hold").unlink()
    marked = journal.read_text().replace('"host_ops": ', '"host_ops": 77')
    for text, reused in (("TARGET = 1\n", True), ("TARGET = 2\n", False)):
        journal.write_text(marked)
        source.write_text(text)
        assert command("npuc", *SWEEP.split(), cwd=work).returncode == 0
        assert rows(work)[0]["host_ops"].startswith("77") == reused
