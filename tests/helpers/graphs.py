"""Tiny models as IR, for tests of what lies around a program."""

from functools import cache

from .reference import build

IDENTITY = b"""graph.model do {
  %x = graph.input "x" : tensor<1x4xi8>
  graph.output "y" %x
}"""
ECHO = b"""
graph.model do {
  %x = graph.input "x" : tensor<1x2xi32>
  %y = graph.concat %x, %x {axis = 1} : tensor<1x4xi32>
  graph.output "y" %y
}
"""
DELAY = b"""
graph.model do {
  %x = graph.input "x" : tensor<1x2xi32>
  %last = graph.state "last" 0 : tensor<1x2xi32>
  graph.update %last, %x
  graph.output "y" %last
}
"""
"""Each answer is the request before it."""

program = cache(build)

ISLANDS = b"""
!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "x" : tensor<1x256x!q>
  %w = graph.constant 1 : tensor<256x256x!q>
  %bias = graph.constant 0 : tensor<256xi32>
  %a = graph.dense %x, %w, %bias {layer = "main"} : tensor<1x256x!q>
  %b = graph.binary %a, %x {function = "max", layer = "gate"} : tensor<1x256x!q>
  %c = graph.add %b, %b {layer = "minor"} : tensor<1x256x!q>
  graph.output "y" %c
}
"""
"""Warboy refuses the gate, and hands the small addition after it to the host."""
TALL = b"""
!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %real = graph.input "x" : tensor<1x96x64x8xf32>
  %x = graph.quantize %real {layer = "in"} : tensor<1x96x64x8x!q>
  %w = graph.constant 1 : tensor<8x3x3x8x!q>
  %bias = graph.constant 0 : tensor<8xi32>
  %y = graph.conv %x, %w, %bias {padding = [1, 1, 1, 1], layer = "conv"} : tensor<1x96x64x8x!q>
  %z = graph.dequantize %y {layer = "out"} : tensor<1x96x64x8xf32>
  graph.output "y" %z
}
"""
"""Its 96 rows take two turns on Warboy's 64 slices, and its columns would take one."""
