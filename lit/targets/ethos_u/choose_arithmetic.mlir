// RUN: npuc-opt %s --split-input-file -p ethos-u-choose-arithmetic | filecheck %s

// MUST NOT FIRE: natural rounding equals this layer's.
!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "exact" : tensor<1x4x!q>
  %w = graph.constant 1 : tensor<4x4x!q>
  %bias = graph.constant 0 : tensor<4xi32>
  %y = graph.dense %x, %w, %bias {rounding = "away"} : tensor<1x4x!q>
  graph.output "y" %y
}
// CHECK-LABEL: "exact"
// CHECK: graph.dense %x, %w, %bias {rounding = "away"}

// -----

// The chip has no average in float32. The exact layer after it stays as it is.
!q = !graph.quant<i8, 0.5, 0>
!r = !graph.quant<i8, 0.25, 0>
graph.model do {
  %x = graph.input "nearest" : tensor<1x3x3x4x!q>
  %a = graph.average_pool %x {size = [2, 2], arithmetic = "real"} : tensor<1x2x2x4x!r>
  %b = graph.average_pool %a {size = [2, 2], arithmetic = "real"} : tensor<1x1x1x4x!q>
  %w = graph.constant 1 : tensor<4x4x!q>
  %bias = graph.constant 0 : tensor<4xi32>
  %c = graph.dense %b, %w, %bias {rounding = "away"} : tensor<1x4x!q>
  %y = graph.dense %c, %w, %bias {rounding = "even"} : tensor<1x4x!q>
  graph.output "y" %y
}
// CHECK-LABEL: "nearest"
// CHECK-NEXT: graph.requantize %x {{.*}}i16
// CHECK-NEXT: graph.average_pool %{{.*}} {size = [2, 2]} :
// CHECK-NEXT: graph.requantize
// CHECK-NEXT: graph.mean {{.*}}round_once
// CHECK: {rounding = "away"}
// CHECK-NEXT: {rounding = "up"}
