"""The lit suite. Run it with `.venv/bin/lit lit`, or name one folder or file."""

import os
import shlex
import sysconfig
from pathlib import Path

from lit.formats import ShTest

config = globals()["config"]  # lit supplies it.
root = Path(__file__).resolve().parent

config.name = "npuc"
config.test_format = ShTest()
config.suffixes = [".mlir"]
config.test_source_root = str(root)
config.test_exec_root = str(root.parent / "build" / "lit")

# The tools of the environment that runs lit, whether or not it is activated.
config.environment["PATH"] = os.pathsep.join(
    [sysconfig.get_path("scripts"), config.environment["PATH"]]
)

ROUNDTRIP = (
    "npuc-opt {0} %s --split-input-file"
    " | npuc-opt {0} --split-input-file --print-style flat | filecheck %s"
)
CUSTOM = f"--load {shlex.quote(str(root / 'custom_operators.py'))}"

config.environment["FC_CACHE_ENABLED"] = "0"
config.substitutions += [
    ("%roundtrip_custom", ROUNDTRIP.format(CUSTOM)),
    ("%roundtrip", ROUNDTRIP.format("")),
    ("%custom", CUSTOM),
]
