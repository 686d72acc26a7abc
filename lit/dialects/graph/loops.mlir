// RUN: %roundtrip

// A running sum. The body is what depends on the loop's start.
graph.model do {
  %x = graph.input "running_sum" : tensor<1x5x4xf32>
  %zero = graph.constant 0.0 : tensor<1x4xf32>
  %sum, %term = graph.loop %zero, %x {steps = 5, states = 1} : tensor<1x4xf32>, tensor<1x4xf32>
  %next = graph.add %sum, %term : tensor<1x4xf32>
  %total, %sums = graph.end_loop %next, %next {steps = 5, states = 1} : tensor<1x4xf32>, tensor<1x5x4xf32>
  graph.output "sums" %sums
}
// CHECK: %sum, %term = graph.loop %zero, %x {steps = 5, states = 1} : tensor<1x4xf32>, tensor<1x4xf32>
// CHECK-NEXT: %next = graph.add %sum, %term : tensor<1x4xf32>
// CHECK-NEXT: %total, %sums = graph.end_loop %next, %next {steps = 5, states = 1} : tensor<1x4xf32>, tensor<1x5x4xf32>
