// RUN: npuc-opt %s --split-input-file --verify-diagnostics -p graph-prepare-quantize | filecheck %s

// CHECK-LABEL: "written out"
// CHECK-NEXT: graph.unary %x {function = "hard_swish"}
// CHECK-NEXT: graph.mean
// CHECK-NEXT: graph.constant 0.25
// CHECK-NEXT: graph.mul
graph.model do {
  %x = graph.input "written out" : tensor<1x2x2x1xf32>
  %three = graph.constant 3 : tensor<f32>
  %six = graph.constant 6 : tensor<f32>
  %four = graph.constant 4 : tensor<f32>
  %0 = graph.add %x, %three : tensor<1x2x2x1xf32>
  %1 = graph.clamp %0 {clamp = [0, 6]} : tensor<1x2x2x1xf32>
  %2 = graph.mul %x, %1 : tensor<1x2x2x1xf32>
  %3 = graph.binary %2, %six {function = "div"} : tensor<1x2x2x1xf32>
  %4 = graph.average_pool %3 {size = [2, 2]} : tensor<1x1x1x1xf32>
  %5 = graph.binary %4, %four {function = "div"} : tensor<1x1x1x1xf32>
  graph.output "y" %5
}

// -----

// CHECK-LABEL: "batch norm"
// CHECK: graph.depthwise_conv %x, {{.*}} {clamp = [0, 1]}
// CHECK-NEXT: graph.output
graph.model do {
  %x = graph.input "batch norm" : tensor<1x2x2x2xf32>
  %c = graph.constant [2, 3] : tensor<2xf32>
  %0 = graph.mul %x, %c : tensor<1x2x2x2xf32>
  %1 = graph.add %0, %c : tensor<1x2x2x2xf32>
  %2 = graph.unary %1 {function = "hard_sigmoid", alpha = 0.2, beta = 0.5} : tensor<1x2x2x2xf32>
  graph.output "y" %2
}

// -----

// MUST NOT FIRE: a tanh gate is near a hard swish, but is none.
// CHECK-LABEL: "tanh gate"
// CHECK-NEXT: "tanh"
graph.model do {
  %x = graph.input "tanh gate" : tensor<4xf32>
  %0 = graph.unary %x {function = "tanh"} : tensor<4xf32>
  %1 = graph.mul %x, %0 : tensor<4xf32>
  graph.output "y" %1
}

// -----

// CHECK-LABEL: "silu"
// CHECK-NEXT: {function = "silu"}
graph.model do {
  %x = graph.input "silu" : tensor<4xf32>
  %0 = graph.unary %x {function = "sigmoid"} : tensor<4xf32>
  %1 = graph.mul %x, %0 : tensor<4xf32>
  graph.output "y" %1
}

// -----

// expected-error {{the model is quantised already, from layer 'q' on}}
graph.model do {
  %x = graph.input "x" : tensor<4xf32>
  %0 = graph.quantize %x : tensor<4x!graph.quant<i8, 0.5, 0>> from "q"
  graph.output "y" %0
}

// -----

// CHECK-LABEL: "half"
// CHECK-NEXT: graph.cast %x : tensor<1x2xf32>
// CHECK-NEXT: graph.mul {{.*}} : tensor<1x2xf32>
// CHECK-NEXT: "tanh"} : tensor<1x2xf32>
// CHECK-NEXT: graph.cast {{.*}} : tensor<1x2xf16>
// CHECK-NEXT: graph.output
graph.model do {
  %x = graph.input "half" : tensor<1x2xf16>
  %0 = graph.cast %x : tensor<1x2xf32>
  %1 = graph.mul %0, %0 : tensor<1x2xf32>
  %2 = graph.cast %1 : tensor<1x2xf16>
  %3 = graph.cast %2 : tensor<1x2xf32>
  %4 = graph.unary %3 {function = "tanh"} : tensor<1x2xf32>
  %5 = graph.cast %4 : tensor<1x2xf16>
  graph.output "y" %5
}
