// RUN: npuc-opt %s --split-input-file -p 'graph-quantize{ranges="%S/ranges.json"}' | filecheck %s

// The multiplier is 4 / 253, the next with an odd denominator above 2 / 127.
// CHECK: graph.quantize %x {ties = "even"} : tensor<1x2x!graph.quant<i8, 1.0, 0>>
// CHECK-NEXT: graph.constant [126, -32] : tensor<1x2x!graph.quant<i8, 0.007905139, 0>>
// CHECK-NEXT: graph.constant 253 : tensor<1xi32>
// CHECK-NEXT: graph.dense {{.*}} {rounding = "even"} : tensor<1x1x!graph.quant<i8, 0.5, -128>>
// CHECK-NEXT: graph.dequantize
graph.model do {
  %x = graph.input "x" : tensor<1x2xf32>
  %w = graph.constant [1, -0.25] : tensor<1x2xf32>
  %b = graph.constant 2 : tensor<1xf32>
  %0 = graph.dense %x, %w, %b {clamp = [0, inf]} : tensor<1x1xf32>
  graph.output "y" %0
}

// -----

// MUST NOT FIRE: the tensor between these has no range.
// CHECK: from "first"
// CHECK-NEXT: tensor<1x2xf32> from "second"
graph.model do {
  %x = graph.input "x" : tensor<1x2xf32>
  %0 = graph.mul %x, %x : tensor<1x2xf32> from "first"
  %1 = graph.add %0, %0 : tensor<1x2xf32> from "second"
  graph.output "y" %1
}
