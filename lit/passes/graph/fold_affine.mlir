// RUN: npuc-opt %s --split-input-file -p graph-fold-affine | filecheck %s

// CHECK-LABEL: "batch norm"
// CHECK-DAG: [[W:%.*]] = graph.constant [2.0, 4.0, -3.0, -4.0] : tensor<2x2xf32>
// CHECK-DAG: [[B:%.*]] = graph.constant [2.5, -0.5] : tensor<2xf32>
// CHECK: [[Y:%.*]] = graph.dense %{{.*}}, [[W]], [[B]] {clamp = [0, 6]} : tensor<1x2xf32> from "fc;bn"
// CHECK-NEXT: graph.output "y" [[Y]]
graph.model do {
  %x = graph.input "batch norm" : tensor<1x2xf32>
  %w = graph.constant [1, 2, 3, 4] : tensor<2x2xf32>
  %b = graph.constant 1 : tensor<2xf32>
  %gain = graph.constant [2, -1] : tensor<2xf32>
  %shift = graph.constant 0.5 : tensor<f32>
  %0 = graph.dense %x, %w, %b : tensor<1x2xf32> from "fc"
  %1 = graph.mul %gain, %0 : tensor<1x2xf32> from "bn"
  %2 = graph.add %1, %shift {clamp = [0, 6]} : tensor<1x2xf32> from "bn"
  graph.output "y" %2
}

// -----

// CHECK-LABEL: "quantised weights"
// CHECK: graph.constant [1, 2, -3, -4] : tensor<2x2x!graph.quant<i8, [1.0, 0.5], 0, axis 0>>
// CHECK-NOT: graph.mul
graph.model do {
  %x = graph.input "quantised weights" : tensor<1x2xf32>
  %codes = graph.constant [1, 2, 3, 4] : tensor<2x2x!graph.quant<i8, 0.5, 0>>
  %w = graph.dequantize %codes : tensor<2x2xf32>
  %b = graph.constant 1 : tensor<2xf32>
  %gain = graph.constant [2, -1] : tensor<2xf32>
  %0 = graph.dense %x, %w, %b : tensor<1x2xf32>
  %1 = graph.mul %0, %gain : tensor<1x2xf32>
  graph.output "y" %1
}

// -----

// MUST NOT FIRE: an activation in between, a scale by sample, a difference the other way round.
// CHECK-LABEL: "must not fold"
// CHECK: graph.add
// CHECK: graph.mul
// CHECK: graph.sub
graph.model do {
  %x = graph.input "must not fold" : tensor<2x2xf32>
  %w = graph.constant [1, 2, 3, 4] : tensor<2x2xf32>
  %b = graph.constant [1, 2] : tensor<2xf32>
  %rows = graph.constant [2, 3] : tensor<2x1xf32>
  %0 = graph.dense %x, %w, %b {clamp = [0, inf]} : tensor<2x2xf32>
  %1 = graph.add %0, %b : tensor<2x2xf32>
  %2 = graph.dense %1, %w, %b : tensor<2x2xf32>
  %3 = graph.mul %2, %rows : tensor<2x2xf32>
  %4 = graph.dense %3, %w, %b : tensor<2x2xf32>
  %5 = graph.sub %b, %4 : tensor<2x2xf32>
  graph.output "y" %5
}

// -----

// CHECK-LABEL: "divided"
// CHECK: graph.constant 0.25
// CHECK-NOT: graph.binary
graph.model do {
  %x = graph.input "divided" : tensor<1x1xf32>
  %w = graph.constant 1 : tensor<1x1xf32>
  %four = graph.constant 4 : tensor<1xf32>
  %0 = graph.dense %x, %w, %four : tensor<1x1xf32>
  %1 = graph.binary %0, %four {function = "div"} : tensor<1x1xf32>
  graph.output "y" %1
}

// -----

// MUST NOT FIRE: dynamic-range weights are codes.
// CHECK-LABEL: "ranged"
// CHECK: graph.mul
graph.model do {
  %x = graph.input "ranged" : tensor<1x1xf32>
  %w = graph.constant 1 : tensor<1x1x!graph.quant<i8, 0.5, 0>>
  %four = graph.constant 4 : tensor<1xf32>
  %0 = graph.dense %x, %w, %four {ranging = "symmetric"} : tensor<1x1xf32>
  %1 = graph.mul %0, %four : tensor<1x1xf32>
  graph.output "y" %1
}
