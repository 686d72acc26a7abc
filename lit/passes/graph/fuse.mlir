// RUN: npuc-opt %s --split-input-file -p graph-fuse | filecheck %s

// FoldClampIntoProducer intersects the two ranges.
graph.model do {
  %x = graph.input "clamp" : tensor<4x!graph.quant<i8, 0.5, 0>>
  %a = graph.add %x, %x {clamp = [-10, 20]} : tensor<4x!graph.quant<i8, 0.5, 0>> from "add"
  %y = graph.clamp %a {clamp = [0, 50]} : tensor<4x!graph.quant<i8, 0.5, 0>> from "relu"
  graph.output "y" %y
}
// CHECK-LABEL: "clamp"
// CHECK-NEXT: graph.add %x, %x {clamp = [0, 20]} : {{.*}} from "add;relu"
// CHECK-NEXT: graph.output

// -----

// Of two ranges that do not meet, the later one's nearer end is all that is left.
!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "disjoint" : tensor<4x!q>
  %a = graph.add %x, %x {clamp = [-10, -5]} : tensor<4x!q>
  %y = graph.clamp %a {clamp = [3, 50]} : tensor<4x!q>
  graph.output "y" %y
}
// CHECK-LABEL: "disjoint"
// CHECK-NEXT: graph.add %x, %x {clamp = [3, 3]}
// CHECK-NEXT: graph.output

// -----

// MUST NOT FIRE: the clamp rescales, the producer has another user, or it cannot clamp.
!q = !graph.quant<i8, 0.5, 0>
!r = !graph.quant<i8, 0.25, -128>
graph.model do {
  %x = graph.input "clamps that stay" : tensor<4x!q>
  %a = graph.add %x, %x : tensor<4x!q>
  %rescaled = graph.clamp %a {clamp = [0, 6]} : tensor<4x!r>
  %b = graph.mul %x, %x : tensor<4x!q>
  %shared = graph.clamp %b {clamp = [0, 6]} : tensor<4x!q>
  %c = graph.concat %b, %shared {axis = 0} : tensor<8x!q>
  %moved = graph.clamp %c {clamp = [0, 6]} : tensor<8x!q>
  graph.output "rescaled" %rescaled
  graph.output "moved" %moved
}
// CHECK-LABEL: "clamps that stay"
// CHECK: %rescaled = graph.clamp %a
// CHECK: %shared = graph.clamp %b
// CHECK: %moved = graph.clamp %c

// -----

// FoldPadIntoConv adds to the convolution's own padding. A real zero is the zero point.
!q = !graph.quant<i8, 0.5, 0>
!z = !graph.quant<i8, 0.5, 3>
graph.model do {
  %x = graph.input "pad" : tensor<1x4x4x1x!z>
  %w = graph.constant 1 : tensor<1x1x1x1x!q>
  %b = graph.constant 0 : tensor<1xi32>
  %p = graph.pad %x {before = [0, 1, 3, 0], after = [0, 2, 4, 0], value = 3} : tensor<1x7x11x1x!z> from "border"
  %conv = graph.conv %p, %w, %b {padding = [10, 0, 0, 0]} : tensor<1x17x11x1x!q> from "conv"
  %depth = graph.depthwise_conv %p, %w, %b : tensor<1x7x11x1x!q>
  graph.output "conv" %conv
  graph.output "depth" %depth
}
// CHECK-LABEL: "pad"
// CHECK-NOT: graph.pad
// CHECK: graph.conv %x, %w, %b {padding = [11, 2, 3, 4]} : {{.*}} from "border;conv"
// CHECK-NEXT: graph.depthwise_conv %x, %w, %b {padding = [1, 2, 3, 4]}

// -----

// MUST NOT FIRE: another value, channels, the batch, and a pool, which ignores its padding.
!q = !graph.quant<i8, 0.5, 0>
!z = !graph.quant<i8, 0.5, 3>
graph.model do {
  %x = graph.input "pads that stay" : tensor<1x4x4x1x!z>
  %w = graph.constant 1 : tensor<1x1x1x2x!q>
  %b = graph.constant 0 : tensor<2xi32>
  %code = graph.pad %x {before = [0, 1, 0, 0], after = [0, 0, 0, 0], value = 0} : tensor<1x5x4x1x!z>
  %channel = graph.pad %x {before = [0, 1, 0, 0], after = [0, 0, 0, 1], value = 3} : tensor<1x5x4x2x!z>
  %batch = graph.pad %x {before = [1, 0, 0, 0], after = [0, 0, 0, 0], value = 3} : tensor<2x4x4x1x!z>
  %row = graph.pad %x {before = [0, 1, 0, 0], after = [0, 0, 0, 0], value = 3} : tensor<1x5x4x1x!z>
  %c = graph.depthwise_conv %code, %w, %b : tensor<1x5x4x2x!z>
  %d = graph.depthwise_conv %channel, %w, %b : tensor<1x5x4x2x!z>
  %e = graph.depthwise_conv %batch, %w, %b : tensor<2x4x4x2x!z>
  %f = graph.max_pool %row {size = [2, 2]} : tensor<1x4x3x1x!z>
  graph.output "c" %c
  graph.output "d" %d
  graph.output "e" %e
  graph.output "f" %f
}
// CHECK-LABEL: "pads that stay"
// CHECK: graph.depthwise_conv %code, %w, %b :
// CHECK-NEXT: graph.depthwise_conv %channel, %w, %b :
// CHECK-NEXT: graph.depthwise_conv %batch, %w, %b :
// CHECK-NEXT: graph.max_pool %row

// -----

// FoldFlattenIntoDense: only if the reshape keeps the samples apart.
!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "flatten" : tensor<2x2x3x!q>
  %b = graph.constant 0 : tensor<5xi32>
  %w6 = graph.constant 1 : tensor<5x6x!q>
  %w3 = graph.constant 1 : tensor<5x3x!q>
  %flat = graph.reshape %x : tensor<2x6x!q> from "flat"
  %c = graph.dense %flat, %w6, %b : tensor<2x5x!q> from "dense"
  %rows = graph.reshape %x : tensor<4x3x!q>
  %d = graph.dense %rows, %w3, %b : tensor<4x5x!q>
  graph.output "c" %c
  graph.output "d" %d
}
// CHECK-LABEL: "flatten"
// CHECK: graph.dense %x, %w6, %b : {{.*}} from "flat;dense"
// CHECK: graph.dense %rows, %w3, %b

// -----

// CHECK-LABEL: "transposed features"
// CHECK-NOT: graph.transpose
// CHECK: graph.constant [1.0, 3.0, 5.0, 2.0, 4.0, 6.0] : tensor<1x6xf32>
// CHECK-NEXT: graph.dense %x,
graph.model do {
  %x = graph.input "transposed features" : tensor<1x2x3xf32>
  %w = graph.constant [1, 2, 3, 4, 5, 6] : tensor<1x6xf32>
  %b = graph.constant 0 : tensor<1xf32>
  %0 = graph.transpose %x {permutation = [0, 2, 1]} : tensor<1x3x2xf32>
  %1 = graph.reshape %0 : tensor<1x6xf32>
  %2 = graph.dense %1, %w, %b : tensor<1x1xf32>
  graph.output "y" %2
}

// -----

// MovePadIntoImage and FoldCropIntoConv.
// CHECK-LABEL: "causal"
// CHECK-NOT: graph.pad
// CHECK: graph.conv {{.*}} {padding = [0, 0, 2, 0]} : tensor<1x1x5x1xf32>
// CHECK-NEXT: graph.output
graph.model do {
  %x = graph.input "causal" : tensor<1x5x1xf32>
  %w = graph.constant 1 : tensor<1x1x3x1xf32>
  %b = graph.constant 0 : tensor<1xf32>
  %0 = graph.pad %x {before = [0, 2, 0], after = [0, 1, 0]} : tensor<1x8x1xf32>
  %1 = graph.reshape %0 : tensor<1x1x8x1xf32>
  %2 = graph.conv %1, %w, %b : tensor<1x1x6x1xf32>
  %3 = graph.slice %2 {start = [0, 0, 0, 0], step = [1, 1, 1, 1]} : tensor<1x1x5x1xf32>
  graph.output "y" %3
}

// -----

// CHECK-LABEL: "padded first"
// CHECK-NOT: graph.pad
// CHECK: graph.conv {{.*}} {padding = [1, 0, 0, 2]}
graph.model do {
  %x = graph.input "padded first" : tensor<1x2x3x3xf32>
  %w = graph.constant 1 : tensor<1x1x1x2xf32>
  %b = graph.constant 0 : tensor<1xf32>
  %0 = graph.pad %x {before = [0, 0, 1, 0], after = [0, 0, 0, 2]} : tensor<1x2x4x5xf32>
  %1 = graph.transpose %0 {permutation = [0, 2, 3, 1]} : tensor<1x4x5x2xf32>
  %2 = graph.conv %1, %w, %b : tensor<1x4x5x1xf32>
  graph.output "y" %2
}

// -----

// MUST NOT FIRE: a resize in fixed point has no clamp.
!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "resized" : tensor<1x2x2x1x!q>
  %a = graph.resize_linear %x {stepped = true} : tensor<1x4x4x1x!q>
  %b = graph.clamp %a {clamp = [0, 127]} : tensor<1x4x4x1x!q>
  graph.output "y" %b
}
// CHECK-LABEL: "resized"
// CHECK-NEXT: graph.resize_linear
// CHECK-NEXT: graph.clamp
