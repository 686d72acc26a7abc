// RUN: npuc-opt %s --split-input-file --verify-diagnostics -p 'graph-batch{size=2}' | filecheck %s
// RUN: not npuc-opt %s --split-input-file -p 'graph-batch{size=0}' 2>&1 | filecheck %s --check-prefix=ZERO

// ZERO: the batch size is 0; it must be from 1 to 4096

// What keeps samples apart is only widened, even a reshape that has the batch written in.
graph.model do {
  %x = graph.input "widened" : tensor<1x6xf32>
  %k = graph.constant 1.0 : tensor<3xf32>
  %a = graph.reshape %x : tensor<2x3xf32>
  %b = graph.add %a, %k : tensor<2x3xf32>
  graph.output "y" %b
}
// CHECK-LABEL: graph.input "widened" : tensor<2x6xf32>
// CHECK-NEXT: graph.constant 1.0 : tensor<3xf32>
// CHECK-NEXT: graph.reshape %x : tensor<4x3xf32>
// CHECK-NEXT: graph.add %a, %k : tensor<4x3xf32>
// CHECK-NEXT: graph.output

// -----

// Work across the first axis goes sample by sample, and a run of it is cut and joined once.
graph.model do {
  %x = graph.input "repeated" : tensor<2x3xf32>
  %a = graph.transpose %x {permutation = [1, 0]} : tensor<3x2xf32>
  %b = graph.mean %a {axes = [0]} : tensor<1x2xf32>
  graph.output "y" %b
}
// CHECK-LABEL: graph.input "repeated" : tensor<4x3xf32>
// CHECK-NEXT: %0 = graph.slice %x {start = [0, 0], step = [1, 1]} : tensor<2x3xf32>
// CHECK-NEXT: %1 = graph.slice %x {start = [2, 0], step = [1, 1]} : tensor<2x3xf32>
// CHECK-NEXT: %2 = graph.transpose %0
// CHECK-NEXT: %3 = graph.transpose %1
// CHECK-NEXT: %4 = graph.mean %2
// CHECK-NEXT: %5 = graph.mean %3
// CHECK-NEXT: graph.concat %4, %5 {axis = 0} : tensor<2x2xf32>

// -----

// Each sample has its own state.
graph.model do {
  %x = graph.input "state" : tensor<2xi8>
  %s = graph.state "last" [1, 2] : tensor<2xi8>
  graph.update %s, %x
  graph.output "y" %s
}
// CHECK-LABEL: graph.input "state" : tensor<4xi8>
// CHECK-NEXT: graph.state "last" [1, 2, 1, 2] : tensor<4xi8>

// -----

// expected-error {{the shape of an output depends on values, so its samples cannot be joined}}
graph.model do {
  %x = graph.input "x" : tensor<4xf32>
  %sizes = graph.input "sizes" : tensor<9xi64>
  graph.output "y" %x
  graph.output "y sizes" %sizes {sizes = true}
}

// -----

// MUST NOT FIRE {size=1}: one sample is no batch. At any size, nothing here depends on a sample.
graph.model do {
  %k = graph.constant [1.0, 2.0, 3.0] : tensor<1x3xf32>
  %twice = graph.add %k, %k : tensor<1x3xf32>
}
