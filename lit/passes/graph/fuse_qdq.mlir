// RUN: npuc-opt %s --split-input-file -p graph-fuse-qdq | filecheck %s

// The bias becomes 1 / (0.5 * 0.25) units, and ReLU a clamp at the zero point.
// CHECK-LABEL: "dense and relu"
// CHECK-NOT: f32>
// CHECK: graph.constant 8 : tensor<2xi32>
// CHECK-NEXT: graph.dense {{.*}} {rounding = "even"} : tensor<1x2x!graph.quant<i8, 2.0, 5>> from "fc"
// CHECK-NEXT: graph.clamp {{.*}} {clamp = [5, 127]}
// CHECK-NEXT: graph.output
graph.model do {
  %x = graph.input "dense and relu" : tensor<1x2x1x!graph.quant<i8, 0.5, 0>>
  %codes = graph.constant [1, 2, 3, 4] : tensor<2x2x!graph.quant<i8, 0.25, 0>>
  %w = graph.dequantize %codes : tensor<2x2xf32>
  %b = graph.constant 1 : tensor<2xf32>
  %0 = graph.dequantize %x : tensor<1x2x1xf32>
  %1 = graph.reshape %0 : tensor<1x2xf32>
  %2 = graph.dense %1, %w, %b : tensor<1x2xf32> from "fc"
  %3 = graph.clamp %2 {clamp = [0, inf]} : tensor<1x2xf32>
  %4 = graph.quantize %3 {ties = "even"} : tensor<1x2x!graph.quant<i8, 2.0, 5>>
  graph.output "y" %4
}

// -----

!a = !graph.quant<ui8, 0.5, 3>
!b = !graph.quant<ui8, 0.25, 0>
// CHECK-LABEL: "add and concat"
// CHECK-NOT: f32>
// CHECK-DAG: [[SUM:%.*]] = graph.add {{.*}} {arithmetic = "real"}
// CHECK-DAG: [[B:%.*]] = graph.requantize {{.*}} {arithmetic = "real"}
// CHECK: graph.concat [[SUM]], %a, [[B]]
graph.model do {
  %a = graph.input "add and concat" : tensor<2x!a>
  %b = graph.input "b" : tensor<2x!b>
  %0 = graph.dequantize %a : tensor<2xf32>
  %1 = graph.dequantize %b : tensor<2xf32>
  %2 = graph.add %0, %1 : tensor<2xf32>
  %3 = graph.concat %2, %0, %1 {axis = 0} : tensor<6xf32>
  %4 = graph.quantize %3 {ties = "even"} : tensor<6x!a>
  graph.output "y" %4
}

// -----

!q = !graph.quant<i8, 0.5, 0>
// MUST NOT FIRE: TFLite's quantise, a float result that is an output too, a pad between two codes.
// CHECK-LABEL: "must not fuse"
// CHECK: graph.unary {{.*}} {function = "exp"} : tensor<2xf32>
// CHECK: graph.unary {{.*}} {function = "tanh"} : tensor<2xf32>
// CHECK: graph.pad {{.*}} : tensor<3xf32>
graph.model do {
  %x = graph.input "must not fuse" : tensor<2x!q>
  %0 = graph.dequantize %x : tensor<2xf32>
  %1 = graph.unary %0 {function = "exp"} : tensor<2xf32>
  %2 = graph.quantize %1 : tensor<2x!q>
  %3 = graph.unary %0 {function = "tanh"} : tensor<2xf32>
  %4 = graph.quantize %3 {ties = "even"} : tensor<2x!q>
  %5 = graph.pad %0 {before = [1], after = [0], value = 0.3} : tensor<3xf32>
  graph.output "exp" %2
  graph.output "real" %3
  graph.output "codes" %4
  graph.output "padded" %5
}

// -----

!q = !graph.quant<i8, 0.5, 3>
!u = !graph.quant<ui8, 0.5, 131>
// The uint8 factors of int8 products become int8, unless a change of scale comes with them.
// CHECK-LABEL: "unsigned factors"
// CHECK: graph.constant {{.*}}-2{{.*}} : tensor<2x2x!graph.quant<i8, 0.25, 0>>
// CHECK: graph.dense
// CHECK-NOT: ui8
// CHECK: graph.matmul
// CHECK: graph.requantize {{.*}}ui8, 0.25, 131
graph.model do {
  %x = graph.input "unsigned factors" : tensor<2x2x!q>
  %w = graph.constant 126 : tensor<2x2x!graph.quant<ui8, 0.25, 128>>
  %b = graph.constant 0 : tensor<2xi32>
  %0 = graph.dense %x, %w, %b {rounding = "even"} : tensor<2x2x!q>
  %1 = graph.requantize %0 {arithmetic = "real"} : tensor<2x2x!u>
  %2 = graph.transpose %1 {permutation = [1, 0]} : tensor<2x2x!u>
  %3 = graph.matmul %x, %2 {rounding = "even"} : tensor<2x2x!q>
  %4 = graph.requantize %3 {arithmetic = "real"} : tensor<2x2x!graph.quant<ui8, 0.25, 131>>
  %5 = graph.matmul %x, %4 {rounding = "even"} : tensor<2x2x!q>
  graph.output "y" %5
}
