"""All that a folder of lit tests needs. Run it with `lit examples/pool_first`."""

import os
import sysconfig
import tempfile

from lit.formats import ShTest

config = globals()["config"]  # lit supplies it.
config.name, config.test_format, config.suffixes = "pool-first", ShTest(), [".mlir"]
config.test_source_root, config.test_exec_root = os.path.dirname(__file__), tempfile.mkdtemp()
config.environment["PATH"] += os.pathsep + sysconfig.get_path("scripts")
