"""What `keep_outputs` keeps of a compilation."""

import json
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...analysis.devices import choose_devices
from ...analysis.islands import island_shares, macs_of
from ...dialects import graph
from ...dialects.structure import container_of
from ...dialects.text import print_module
from ...passes.dfg.partition import Partition, peel_reshapes
from ...passes.target import configured_target
from ...support.files import PathLike, make_folder, remove_file, write_atomically
from ..options import STAGES
from .defaults import stage_of
from .manager import Instrument
from .pipeline import Pipeline

_NAMES = (*(f"{stage}.mlir" for stage in STAGES[:-1]), "partition.json", "memory.json")


class SaveTemps(Instrument):
    def __init__(self, pipeline: Pipeline) -> None:
        self.files: dict[str, str] = {}
        self._ends = pipeline.stage_ends

    def before(self, number: int, step: ModulePass, module: ModuleOp) -> None:
        if isinstance(step, Partition):
            self.files["partition.json"] = json.dumps(_partition(module, step), indent=2)

    def after(self, number: int, step: ModulePass, module: ModuleOp) -> None:
        if number in self._ends:
            self.files[f"{stage_of(module)}.mlir"] = print_module(module)

    def write_beside(self, output: PathLike) -> None:
        if not Path(output).is_file():
            return  # Nothing belongs beside a device or a pipe.
        make_folder(folder := Path(output).with_suffix(".outputs"))
        for name in _NAMES:
            if name in self.files:
                write_atomically(folder / name, self.files[name])
            else:
                remove_file(folder / name)  # It would be of an earlier compilation.


def _partition(module: ModuleOp, step: Partition) -> dict[str, object]:
    model = container_of(module, graph.ModelOp).clone()
    peel_reshapes(model)
    target = configured_target(step.target, step.machine)[0]
    choices = choose_devices(model, target, step.keep_islands, step.threshold)
    every = {op: choice.invocation for op, choice in choices.items()}
    on_npu = {op: call for op, call in every.items() if choices[op].device == "npu"}
    layers = [
        {"name": op.layer, "operator": op.title, "device": device, "macs": macs_of(op, call)}
        | {"reason": refusal.reason if refusal else "", "cause": choices[op].cause}
        for op, (call, device, refusal) in choices.items()
    ]
    islands = [
        {"layers": [op.layer for op in island], "mac_percent": share}
        for island, share in island_shares(on_npu, every)
    ]
    return {"version": 1, "layers": layers, "islands": islands}
