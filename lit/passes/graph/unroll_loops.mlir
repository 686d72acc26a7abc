// RUN: npuc-opt %s --split-input-file --verify-diagnostics -p graph-unroll-loops | filecheck %s

// Each step reads its slice of the input, and the state that the step before it left.
graph.model do {
  %x = graph.input "running_sum" : tensor<1x2x4xf32>
  %first = graph.input "first" : tensor<1x4xf32>
  %sum, %term = graph.loop %first, %x {steps = 2, states = 1} : tensor<1x4xf32>, tensor<1x4xf32>
  %next = graph.add %sum, %term : tensor<1x4xf32>
  %total, %sums = graph.end_loop %next, %next {steps = 2, states = 1} : tensor<1x4xf32>, tensor<1x2x4xf32>
  graph.output "sums" %sums
  graph.output "total" %total
}
// CHECK-LABEL: "running_sum"
// CHECK: graph.slice %x {start = [0, 0, 0]
// CHECK: [[ONE:%[\w.]+]] = graph.add %first,
// CHECK: graph.slice %x {start = [0, 1, 0]
// CHECK: [[TWO:%[\w.]+]] = graph.add [[ONE]],
// CHECK: graph.concat {{.*}} {axis = 1} : tensor<1x2x4xf32>
// CHECK: graph.output "total" [[TWO]]

// -----

// MUST NOT FIRE: there is no loop.
graph.model do {
  %x = graph.input "no_loop" : tensor<1x4xf32>
  %y = graph.add %x, %x : tensor<1x4xf32>
  graph.output "y" %y
}
// CHECK-LABEL: "no_loop"
// CHECK-NEXT: graph.add %x, %x

// -----

// expected-error {{its steps unroll to 400,000 operators; the limit is 200,000}}
graph.model do {
  %x = graph.input "too_long" : tensor<1x4xf32>
  %old = graph.loop %x {steps = 100000, states = 1} : tensor<1x4xf32>
  %new = graph.add %old, %old : tensor<1x4xf32>
  %y = graph.end_loop %new {steps = 100000, states = 1} : tensor<1x4xf32>
  graph.output "y" %y
}
