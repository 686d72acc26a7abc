"""A quantised model, legalised for a target, as a standard model file."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from xdsl.dialects.builtin import ModuleOp

from ..compiler.driver import Compilation
from ..compiler.options import Options
from ..compiler.pipelines.defaults import parse_passes, require_graph
from ..compiler.pipelines.deviation import Deviation, deviation
from ..compiler.pipelines.manager import PassManager, run_passes
from ..compiler.scan import scan
from ..dialects import graph
from ..dialects.structure import container_of
from ..frontends import Format, read_module, write_model
from ..passes.dfg.partition import Partition
from ..passes.graph.fold import Fold
from ..passes.graph.fuse_qdq import FuseQdq
from ..passes.graph.rewriting import apply_patterns
from ..passes.legalize.legalize import Legalize
from ..passes.legalize.signed import has_unsigned_onnx_product, use_signed_codes
from ..passes.quantize.prepare import RecogniseActivation
from ..quantizer.models import inputs_of
from ..quantizer.samples import Data, Samples
from ..reports.findings import Scan
from ..support.errors import UsageError, error_context
from ..support.files import Source, read_source
from ..support.files.pipes import keeping_pipes

if TYPE_CHECKING:
    from ..frontends.tosa.writing.conformance import Conformance


@dataclass(frozen=True)
class Exported:
    model: bytes
    before: Scan
    after: Scan
    deviation: Deviation
    """Of the written file, read back, from the source."""
    conformance: "Conformance | None" = None
    """Of a TOSA file: its `profiles` and `extensions`, and the `differences` of inexact layers."""


@keeping_pipes()
def export(
    source: Source,
    format: Format,
    *,
    test_data: Data | None = None,
    signed_weights: bool = False,
    mlir_version: int | None = None,
    **options: Any,
) -> Exported:
    """`options` are those of `compile`. Without `test_data`, seeded inputs measure the error.

    `mlir_version` is the release of MLIR that is to read a TOSA file, if that is 21.
    """
    if mlir_version is not None and (format != "tosa" or mlir_version < 21):
        raise UsageError("--mlir-version is for TOSA 1.0, in a .mlir file, and starts at 21")
    name, data = read_source(source)
    compilation = Compilation(name, data, Options.checked(options))
    module, pipeline, passes = compilation.module, compilation.pipeline, compilation.pipeline.passes
    with error_context(name):
        require_graph(module, "export the model or its graph IR")
        split = next((n for n, step in enumerate(passes) if isinstance(step, Legalize)), None)
        if split is None:
            raise UsageError("an export needs graph-legalize in the pipeline")
        end = next((n for n, step in enumerate(passes) if isinstance(step, Partition)), split + 1)
        PassManager(pipeline).run(original := module.clone(), 0, split)
    samples = None if test_data is None else Samples(test_data, inputs_of(original))
    before = scan(name or data, **options)
    judging = {"target_npu": before.target, "machine": compilation.options.machine}
    with error_context(name):
        apply_patterns(module, [RecogniseActivation()])
        # Only TOSA has tables, and weights that are stored small should stay so.
        steps = FuseQdq(tables=format == "tosa"), Fold(dequantize=False)
        kept = {step.name: step for step in steps}
        manager = PassManager(replace(pipeline, passes=[kept.get(x.name, x) for x in passes]))
        manager.run(module, 0, split)
        model = container_of(module, graph.ModelOp)
        if format == "tflite" and has_unsigned_onnx_product(model):
            use_signed_codes(model)
            apply_patterns(module, [])
        manager.run(module, split, end)
        if format == "tosa":
            from ..frontends.tosa.writing import write_tosa

            written, conformance = write_tosa(module, mlir_version)
        else:
            written, conformance = write_model(module, format, signed_weights), None
        with error_context("the written model"):
            after, reread = scan(written, **judging), _compiled_form(written)
    return Exported(written, before, after, deviation(original, reread, samples), conformance)


def _compiled_form(model: bytes) -> ModuleOp:
    module = read_module(model)
    run_passes(module, parse_passes("graph-pipeline"))
    return module
