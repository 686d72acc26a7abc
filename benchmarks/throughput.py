"""`npuc bench` on two single PEs at batch 8, beside FuriosaAI's MLPerf v2.0 Offline results."""

import subprocess
import sys
import tempfile
from pathlib import Path

import networks

NPUC = Path(sys.executable).with_name("npuc")
PUBLISHED = {"resnet50": 2758, "ssd_mobilenet_v1": 8762}

with tempfile.TemporaryDirectory() as folder:
    for name, rate in PUBLISHED.items():
        model = networks.write(name, Path(folder))[0]
        flags = f"--workload T -d warboy*2 -b 8 --reference {rate} --no-values"
        print(f"\n$ npuc bench {model.name} {flags}", flush=True)
        subprocess.run([NPUC, "bench", model, *flags.split()], check=True)
