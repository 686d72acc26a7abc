"""Refit both chips to their published times, and store the fits, the table and the plots.

The fitting is `npuc calibrate --from-priors` on the files in published/.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from statistics import mean

import networks

ROOT = Path(__file__).parents[1]
NPUC = Path(sys.executable).with_name("npuc")
NOTES = {
    "axon": "they also shaped the cost model, so expect more",
    "warboy": "left out by family, and mostly of the NPU's time alone",
}


def refit(chip: str) -> dict:
    times, plot = ROOT / f"benchmarks/published/{chip}.csv", ROOT / f"docs/calibration-{chip}.svg"
    flags = ["--from-priors", "--json", "--plot", plot, "--note", NOTES[chip]]
    done = subprocess.run([NPUC, "calibrate", times, *flags], stdout=subprocess.PIPE)
    if done.returncode:
        raise SystemExit(done.returncode)
    fit = json.loads(done.stdout)
    stored = {
        "parameters": {x["name"]: x["value"] for x in fit["parameters"]},
        "calibrations": list(fit["calibrations"].values()),
    }
    (ROOT / f"targets/{chip}/fitted.json").write_text(f"{json.dumps(stored, indent=2)}\n")
    return fit


def tables(fit: dict) -> str:
    lines = ["| Parameter | Meaning | Prior | Fitted |", "|---|---|--:|--:|"]
    for x in fit["parameters"]:
        lines.append(f"| `{x['name']}` | {x['meaning']} | {x['start']:,.6g} | {x['value']:,.6g} |")
    lines += [
        "",
        "| Model | Target | Scope | Use | Measured, ms | Predicted, ms | Error | Line in MACs |",
        "|---|---|---|---|--:|--:|--:|--:|",
    ]
    groups: dict[str, list[dict]] = {}
    for x in fit["predictions"]:
        for key in (x["group"], f"on {x['target']}") if x["use"] != "check" else ():
            groups.setdefault(key, []).append(x)
        batch = f", batch {x['batch']}" * (x["batch"] > 1)
        lines.append(
            f"| {Path(x['model']).stem}{batch} | {x['target']} | {x['scope']} "
            f"| {x['use']} "
            f"| {x['measured_us'] / 1e3:.4g} | {x['predicted_us'] / 1e3:.4g} "
            f"| {x['error']:+.1%} | {x['line_error']:+.1%} |"
        )
    for name, rows in sorted(groups.items()):
        errors = (f"{mean(abs(x[key]) for x in rows):.1%}" for key in ("error", "line_error"))
        lines += [f"| Mean absolute, {name} | | | | | | {' | '.join(errors)} |"] * (
            1 < len(rows) < len(fit["predictions"])
        )
    totals = f"**{fit['mean_error']:.1%}** | {fit['line_error']:.1%}"
    return "\n".join([*lines, f"| **Mean absolute, all but checks** | | | | | | {totals} |"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=NOTES)
    only = parser.parse_args().only
    for chip in [only] if only else NOTES:
        for name in networks.NETWORKS if chip == "warboy" else ():
            networks.write(name, ROOT / "build/networks")
        text, page = tables(refit(chip)), ROOT / "docs/figures.md"
        before, marker, rest = page.read_text().partition(f"<!-- {chip} -->\n")
        page.write_text(f"{before}{marker}{text}\n{rest[rest.index('<!-- end -->') :]}")
        print(text)


if __name__ == "__main__":
    main()
