// RUN: npuc-opt %s --split-input-file -p graph-legalize --check-values | filecheck %s --check-prefix WARBOY
// RUN: npuc-opt %s --split-input-file -p 'graph-legalize{target=axon}' --check-values | filecheck %s --check-prefix AXON
// RUN: npuc-opt %s --split-input-file -p 'graph-legalize{target=axon inexact}' | filecheck %s --check-prefix INEXACT

// MUST NOT FIRE on Axon, whose route to dilation this is.
// WARBOY-LABEL: "dilated"
// WARBOY-NOT: graph.blocks
// WARBOY: graph.conv %x, %w, %b {dilation = [2, 2], padding = [2, 2, 2, 2]} : tensor<1x5x5x1x
// WARBOY-NEXT: graph.output
// AXON-LABEL: "dilated"
// AXON: "space_to_batch"
!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "dilated" : tensor<1x5x5x1x!q>
  %w = graph.constant 1 : tensor<1x3x3x1x!q>
  %b = graph.constant 0 : tensor<1xi32>
  %0 = graph.pad %x {before = [0, 2, 2, 0], after = [0, 3, 3, 0]} : tensor<1x10x10x1x!q>
  %1 = graph.blocks %0 {direction = "space_to_batch", block = [2, 2]} : tensor<4x5x5x1x!q>
  %2 = graph.conv %1, %w, %b : tensor<4x3x3x1x!q>
  %3 = graph.blocks %2 {direction = "batch_to_space", block = [2, 2]} : tensor<1x6x6x1x!q>
  %4 = graph.slice %3 {start = [0, 0, 0, 0], step = [1, 1, 1, 1]} : tensor<1x5x5x1x!q>
  graph.output "y" %4
}

// -----

// MUST NOT FIRE: with a stride between the two moves, the result is no dilated convolution.
// WARBOY-LABEL: "strided"
// WARBOY: "space_to_batch"
// WARBOY: "batch_to_space"
!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "strided" : tensor<1x10x10x1x!q>
  %w = graph.constant 1 : tensor<1x3x3x1x!q>
  %b = graph.constant 0 : tensor<1xi32>
  %1 = graph.blocks %x {direction = "space_to_batch", block = [2, 2]} : tensor<4x5x5x1x!q>
  %2 = graph.conv %1, %w, %b {stride = [2, 2]} : tensor<4x2x2x1x!q>
  %3 = graph.blocks %2 {direction = "batch_to_space", block = [2, 2]} : tensor<1x4x4x1x!q>
  graph.output "y" %3
}

// -----

// TFLite's dense layer rounds otherwise than its convolution.
// AXON-LABEL: "long"
// AXON: graph.dense
// INEXACT-LABEL: "long"
// INEXACT: graph.conv {{.*}} : tensor<1x1x1x2x
!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "long" : tensor<1x4000x!q>
  %w = graph.constant 1 : tensor<2x4000x!q>
  %b = graph.constant 0 : tensor<2xi32>
  %y = graph.dense %x, %w, %b {rounding = "away"} : tensor<1x2x!q>
  graph.output "y" %y
}

// -----

// MUST NOT FIRE: the stride would keep each group from the NPU, so nothing of the attempt stays.
// AXON-LABEL: "hopeless"
// AXON-NOT: graph.slice
// AXON: graph.conv %x, %w, %b {stride = [40, 40], groups = 2}
!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "hopeless" : tensor<1x41x41x4x!q>
  %w = graph.constant 1 : tensor<4x1x1x2x!q>
  %b = graph.constant 0 : tensor<4xi32>
  %y = graph.conv %x, %w, %b {stride = [40, 40], groups = 2} : tensor<1x2x2x4x!q>
  graph.output "y" %y
}
