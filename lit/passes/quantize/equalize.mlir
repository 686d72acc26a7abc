// RUN: npuc-opt %s --split-input-file -p 'graph-equalize{strength=1}' | filecheck %s

// CHECK-LABEL: "uneven"
// CHECK: graph.constant [2.0, 4.0] : tensor<2x1xf32>
// CHECK-NEXT: graph.constant [0.5, 4.0] : tensor<2xf32>
// CHECK: graph.constant [2.0, 4.0] : tensor<1x2xf32>
graph.model do {
  %x = graph.input "uneven" : tensor<1x1xf32>
  %w = graph.constant [4, 1] : tensor<2x1xf32>
  %b = graph.constant 1 : tensor<2xf32>
  %0 = graph.dense %x, %w, %b {clamp = [0, inf]} : tensor<1x2xf32>
  %v = graph.constant [1, 16] : tensor<1x2xf32>
  %c = graph.constant 0 : tensor<1xf32>
  %1 = graph.dense %0, %v, %c : tensor<1x1xf32>
  graph.output "y" %1
}

// -----

// MUST NOT FIRE: tanh does not scale with its input.
// CHECK-LABEL: "curved"
// CHECK-NEXT: graph.constant [4.0, 1.0]
graph.model do {
  %x = graph.input "curved" : tensor<1x1xf32>
  %w = graph.constant [4, 1] : tensor<2x1xf32>
  %b = graph.constant 1 : tensor<2xf32>
  %0 = graph.dense %x, %w, %b : tensor<1x2xf32>
  %t = graph.unary %0 {function = "tanh"} : tensor<1x2xf32>
  %v = graph.constant [1, 16] : tensor<1x2xf32>
  %c = graph.constant 0 : tensor<1xf32>
  %1 = graph.dense %t, %v, %c : tensor<1x1xf32>
  graph.output "y" %1
}
