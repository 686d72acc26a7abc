// RUN: npuc-opt %s --split-input-file -p graph-fuse | filecheck %s

// CHECK-LABEL: "dilated"
// CHECK-NOT: graph.blocks
// CHECK: graph.conv %x, %w, %b {dilation = [2, 2], padding = [2, 2, 2, 2]} : tensor<1x5x5x1xf32>
// CHECK-NEXT: graph.output
graph.model do {
  %x = graph.input "dilated" : tensor<1x5x5x1xf32>
  %w = graph.constant 1 : tensor<1x3x3x1xf32>
  %b = graph.constant 0 : tensor<1xf32>
  %0 = graph.pad %x {before = [0, 2, 2, 0], after = [0, 3, 3, 0]} : tensor<1x10x10x1xf32>
  %1 = graph.blocks %0 {direction = "space_to_batch", block = [2, 2]} : tensor<4x5x5x1xf32>
  %2 = graph.conv %1, %w, %b : tensor<4x3x3x1xf32>
  %3 = graph.blocks %2 {direction = "batch_to_space", block = [2, 2]} : tensor<1x6x6x1xf32>
  %4 = graph.slice %3 {start = [0, 0, 0, 0], step = [1, 1, 1, 1]} : tensor<1x5x5x1xf32>
  graph.output "y" %4
}

// -----

// With a stride between the two moves, the result is no dilated convolution.
// CHECK-LABEL: "strided"
// CHECK: "space_to_batch"
// CHECK: "batch_to_space"
graph.model do {
  %x = graph.input "strided" : tensor<1x10x10x1xf32>
  %w = graph.constant 1 : tensor<1x3x3x1xf32>
  %b = graph.constant 0 : tensor<1xf32>
  %1 = graph.blocks %x {direction = "space_to_batch", block = [2, 2]} : tensor<4x5x5x1xf32>
  %2 = graph.conv %1, %w, %b {stride = [2, 2]} : tensor<4x2x2x1xf32>
  %3 = graph.blocks %2 {direction = "batch_to_space", block = [2, 2]} : tensor<1x4x4x1xf32>
  graph.output "y" %3
}
