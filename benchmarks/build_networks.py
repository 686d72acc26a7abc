"""Write the published networks into a folder, and check their MACs."""

import argparse
from pathlib import Path

from networks import NETWORKS, write

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NETWORKS))
args = parser.parse_args()
if strangers := set(args.names) - set(NETWORKS):
    parser.error(f"unknown network {min(strangers)!r}")
for name in args.names or NETWORKS:
    path, macs = write(name, args.folder)
    print(f"{name:18}{macs / 1e9:8.3f} GMACs, published {NETWORKS[name].giga_operations / 2:g}")
