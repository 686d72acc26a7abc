// RUN: npuc-opt %s --split-input-file -p graph-quantized-ports | filecheck %s

!q = !graph.quant<i8, 0.5, 3>
graph.model do {
  %x = graph.input "x" : tensor<2x4xf32>
  %t = graph.transpose %x {permutation = [1, 0]} : tensor<4x2xf32>
  %q = graph.quantize %t : tensor<4x2x!q>
  %s = graph.add %q, %q : tensor<4x2x!q>
  %d = graph.dequantize %s : tensor<4x2xf32>
  %r = graph.reshape %d : tensor<8xf32>
  graph.output "y" %r
}
// CHECK-LABEL: graph.input "x"
// CHECK-NOT: f32

// -----

// MUST NOT FIRE: other operators need the floats.
!q = !graph.quant<i8, 0.5, 3>
graph.model do {
  %x = graph.input "shared" : tensor<4xf32>
  %q = graph.quantize %x : tensor<4x!q>
  %d = graph.dequantize %q : tensor<4xf32>
  %s = graph.add %x, %d : tensor<4xf32>
  graph.output "y" %s
  graph.output "z" %d
}
// CHECK-LABEL: graph.input "shared"
// CHECK-NEXT: graph.quantize
// CHECK-NEXT: graph.dequantize
