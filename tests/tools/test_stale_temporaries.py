"""The hidden files of atomic writes."""

import subprocess
import sys

from helpers.servers import running
from npuc.support.files import write_atomically

WRITER = """
import sys
from npuc.support.files import write_atomically

class Slow:
    def read(self, size):
        print(flush=True)
        return sys.stdin.buffer.read()

write_atomically(sys.argv[1], Slow())
"""


def test_a_write_clears_what_a_killed_run_left_and_spares_a_live_one(tmp_path):
    (tmp_path / ".npuc-mine.tmp").touch()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    line = sys.executable, "-c", WRITER
    with (
        running(*line, tmp_path / "live", **pipes) as live,
        running(*line, tmp_path / "killed", **pipes) as killed,
    ):
        live.stdout.readline(), killed.stdout.readline()
        killed.kill(), killed.wait()
        assert len(list(tmp_path.glob(".npuc-*.tmp"))) == 3
        write_atomically(tmp_path / "next", "text")
        assert len(list(tmp_path.glob(".npuc-*.tmp"))) == 2
        live.communicate(b"whole")
    assert (tmp_path / "live").read_bytes() == b"whole"
    assert sorted(x.name for x in tmp_path.iterdir()) == [".npuc-mine.tmp", "live", "next"]
