import subprocess
import sys

import pytest
from xdsl.interfaces import HasCanonicalizationPatternsInterface
from xdsl.irdl import irdl_op_definition
from xdsl.pattern_rewriter import RewritePattern

from helpers.paths import DIGITS
from helpers.reference import build
from helpers.tflite_models import branching_network
from npuc.compiler.pipelines.defaults import parse_passes
from npuc.compiler.pipelines.manager import run_passes
from npuc.dialects import dfg, lir
from npuc.dialects.ops import Op
from npuc.dialects.structure import container_of, ops_of
from npuc.dialects.text import parse_module, print_module


def stage(name, target="axon", **options):
    return parse_module(build(branching_network(), target, target_ir=name, **options).decode())


def compiled(module, target="axon", **options):
    return build(print_module(module, weights=True).encode(), target, **options)


@pytest.mark.parametrize("level", [0, 2])
@pytest.mark.parametrize("role", ["working", "resident"])
def test_an_unused_buffer_takes_no_memory(level, role):
    module = stage("gir", optimize_level=level)
    expected, block = compiled(module, optimize_level=level), container_of(module).block
    memory = next(x.memory for x in ops_of(module, lir.BufferOp) if x.role == "working")
    unused = lir.BufferOp.assemble((), [lir.BufferType()], memory=memory, size=1 << 30, role=role)
    block.insert_op_before(unused, block.first_op)
    assert compiled(module, optimize_level=level) == expected


def test_a_dead_kernel_costs_nothing():
    module = stage("dfg")
    expected, kernel = compiled(module), next(ops_of(module, dfg.KernelOp))
    kernel.parent.insert_op_after(kernel.clone(), kernel)
    assert compiled(module) == expected


CASCADE = """
!t = tensor<1x4x4x1xi8, #dfg.strides<[16, 4, 1, 1]>>
dfg.model "axon" do {
  %x = dfg.input "x" {memory = "interlayer"} : !t
  %y = dfg.region "npu" : !t do {
    %a = dfg.kernel copy %x {memory = "interlayer", tile = [1, 2, 4, 1], cascade = [0, 1]} : !t
    %b = dfg.kernel copy %a {memory = "interlayer", tile = [1, 2, 4, 1], cascade = [0, 1]} : !t
    %c = dfg.kernel copy %b {memory = "interlayer"} : !t
    dfg.yield %a
  }
  dfg.output "y" %y
}"""


def test_a_cascade_stays_whole():
    module = parse_module(CASCADE)
    run_passes(module, parse_passes("dfg-canonicalize"))
    assert [op.results[0].name_hint for op in ops_of(module, dfg.KernelOp)] == ["a", "b"]


class EraseRepeatedFence(RewritePattern):
    def match_and_rewrite(self, op, rewriter):
        if isinstance(op.prev_op, FenceOp):
            rewriter.erase(op)


@irdl_op_definition
class FenceOp(Op, HasCanonicalizationPatternsInterface):
    name = "lab.fence"

    @classmethod
    def get_canonicalization_patterns(cls):
        return (EraseRepeatedFence(),)


def test_an_operation_brings_its_own_canonicalisation_and_is_not_dead():
    module = stage("gir")
    next(ops_of(module, lir.PartOp)).block.add_ops([FenceOp.assemble() for _ in range(3)])
    run_passes(module, parse_passes("lir-canonicalize"))
    assert len(list(ops_of(module, FenceOp))) == 1


def test_a_chain_of_layers_compiles_without_importing_networkx():
    script = (
        "import sys; from npuc.compiler import compile\n"
        "for target in ('axon', 'warboy'):\n"
        f"    compile({str(DIGITS)!r}, target_npu=target, no_cache=True)\n"
        "print('networkx' in sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "False\n", result.stderr
