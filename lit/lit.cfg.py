"""The lit suite. Run it with `.venv/bin/lit lit`, or name one folder or file."""

import os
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

config.substitutions.append(
    ("%roundtrip", "npuc-opt %s --split-input-file | npuc-opt --split-input-file | filecheck %s")
)
