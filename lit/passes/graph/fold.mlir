// RUN: npuc-opt %s --split-input-file --verify-diagnostics -p graph-fold | filecheck %s --check-prefixes=CHECK,DEFAULT
// RUN: npuc-opt %s --split-input-file --verify-diagnostics -p 'graph-fold{max-growth=2}' | filecheck %s --check-prefixes=CHECK,TIGHT

// A chain folds to one constant.
graph.model do {
  %c = graph.constant [1, 2, 3, 4, 5, 6] : tensor<6xi8>
  %grid = graph.reshape %c : tensor<2x3xi8>
  %y = graph.transpose %grid {permutation = [1, 0]} : tensor<3x2xi8>
  graph.output "chain" %y
}
// CHECK: graph.model
// CHECK-NEXT: graph.constant [1, 4, 2, 5, 3, 6] : tensor<3x2xi8>
// CHECK-NEXT: graph.output "chain"

// -----

// Quantised arithmetic: (1, 2, 50) + 15 is (16, 17, 65), and the last saturates.
!q = !graph.quant<i8, 0.5, 0>
!r = !graph.quant<i8, 0.25, -128>
graph.model do {
  %a = graph.constant [2, 4, 100] : tensor<3x!q>
  %b = graph.constant 30 : tensor<1x!q>
  %sum = graph.add %a, %b : tensor<3x!r>
  graph.output "y" %sum
}
// CHECK-LABEL: %sum =
// CHECK-SAME: graph.constant [-64, -60, 127] : tensor<3x!graph.quant<i8, 0.25, -128>>

// -----

// The operator's rounding decides a tie.
!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %real = graph.constant [0.25, 0.75, -0.25] : tensor<3xf32>
  %away = graph.quantize %real : tensor<3x!q>
  %even = graph.quantize %real {ties = "even"} : tensor<3x!q>
  graph.output "away" %away
  graph.output "even" %even
}
// CHECK-LABEL: %away =
// CHECK-SAME: graph.constant [1, 2, -1]
// CHECK-NEXT: %even = graph.constant [0, 2, 0]

// -----

// MUST NOT FIRE: neither an input nor a state is a constant.
graph.model do {
  %x = graph.input "variable" : tensor<2xi8>
  %s = graph.state "s" 0 : tensor<2xi8>
  %c = graph.constant 1 : tensor<2xi8>
  %a = graph.concat %c, %x {axis = 0} : tensor<4xi8>
  %b = graph.concat %c, %s {axis = 0} : tensor<4xi8>
  graph.output "a" %a
  graph.output "b" %b
}
// CHECK-LABEL: "variable"
// CHECK: graph.concat %c, %x
// CHECK: graph.concat %c, %s

// -----

// max-growth counts the elements that a fold adds.
graph.model do {
  %x = graph.input "growth" : tensor<1xi8>
  %c = graph.constant 9 : tensor<1xi8>
  %two = graph.pad %c {before = [2], after = [0]} : tensor<3xi8>
  %three = graph.pad %c {before = [3], after = [0]} : tensor<4xi8>
  %huge = graph.pad %c {before = [2000000], after = [0]} : tensor<2000001xi8>
  graph.output "two" %two
  graph.output "three" %three
  graph.output "huge" %huge
}
// CHECK-LABEL: "growth"
// CHECK: %two = graph.constant [0, 0, 9]
// DEFAULT-NEXT: %three = graph.constant [0, 0, 0, 9]
// TIGHT-NEXT: %three = graph.pad
// CHECK-NEXT: %huge = graph.pad

// -----

graph.model do {
  %c = graph.constant blob<"0123456789abcdef"> : tensor<100xi8>
  // expected-error {{graph-fold: grid: the weights are elided in this dump}}
  %y = graph.reshape %c : tensor<10x10xi8> from "grid"
  graph.output "y" %y
}

// -----

graph.model do {
  %c = graph.constant [1, 2] : tensor<2xi8>
  %at = graph.constant 2 : tensor<1xi32>
  // expected-error {{graph-fold: pick: gather: index 2 is out of bounds}}
  %y = graph.gather %c, %at {axis = 0} : tensor<1xi8> from "pick"
  graph.output "y" %y
}
