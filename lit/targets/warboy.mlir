// RUN: npuc-opt %s --split-input-file -p 'dfg-partition{target=warboy}' | filecheck %s

// Where a case has layers on both sides of a rule, they are independent, so the NPU's come first.

// Concatenation is along height or channels. The rule is for images only.
graph.model do {
  %x = graph.input "concat" : tensor<1x2x2x2xi8>
  %m = graph.input "matrix" : tensor<2x2xi8>
  %a = graph.concat %x, %x {axis = 1} : tensor<1x4x2x2xi8> from "height"
  %b = graph.concat %x, %x {axis = 3} : tensor<1x2x2x4xi8> from "channels"
  %c = graph.concat %m, %m {axis = 0} : tensor<4x2xi8> from "rows"
  %d = graph.concat %x, %x {axis = 0} : tensor<2x2x2x2xi8> from "batch"
  %e = graph.concat %x, %x {axis = 2} : tensor<1x2x4x2xi8> from "width"
}
// CHECK-LABEL: dfg.input "concat"
// CHECK: dfg.region "npu"
// CHECK: from "height"
// CHECK: from "channels"
// CHECK: from "rows"
// CHECK: dfg.region "host"
// CHECK: "Warboy concatenates along height or channels, not along the batch axis"{{.*}} from "batch"
// CHECK: "Warboy concatenates along height or channels, not along the width axis"{{.*}} from "width"

// -----

// So is slicing. A reversal counts, although it keeps the size.
graph.model do {
  %x = graph.input "slice" : tensor<1x2x2x2xi8>
  %a = graph.slice %x {start = [0, 1, 0, 1], step = [1, 1, 1, 1]} : tensor<1x1x2x1xi8> from "allowed"
  %b = graph.slice %x {start = [0, 0, 1, 0], step = [1, 1, 1, 1]} : tensor<1x2x1x2xi8> from "cut"
  %c = graph.slice %x {start = [0, 0, 1, 0], step = [1, 1, -1, 1]} : tensor<1x2x2x2xi8> from "mirror"
}
// CHECK-LABEL: dfg.input "slice"
// CHECK: dfg.region "npu"
// CHECK: from "allowed"
// CHECK: dfg.region "host"
// CHECK: "Warboy slices along height or channels, not along the width axis"{{.*}} from "cut"
// CHECK: "Warboy slices along height or channels, not along the width axis"{{.*}} from "mirror"

// -----

// Any axis but the batch may be padded.
graph.model do {
  %x = graph.input "pad" : tensor<1x2x2x2xi8>
  %a = graph.pad %x {before = [0, 1, 1, 1], after = [0, 0, 0, 0]} : tensor<1x3x3x3xi8> from "allowed"
  %b = graph.pad %x {before = [1, 0, 0, 0], after = [2, 0, 0, 0]} : tensor<4x2x2x2xi8>
}
// CHECK-LABEL: dfg.input "pad"
// CHECK: dfg.region "npu"
// CHECK: from "allowed"
// CHECK: dfg.region "host"
// CHECK: reason = "Warboy does not pad the batch axis, here by 3"

// -----

// At most 128 groups, except in a depthwise convolution.
!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x128 = graph.input "groups" : tensor<1x1x1x128x!q>
  %w128 = graph.constant 1 : tensor<128x1x1x1x!q>
  %b128 = graph.constant 0 : tensor<128xi32>
  %x129 = graph.input "more" : tensor<1x1x1x129x!q>
  %w129 = graph.constant 1 : tensor<129x1x1x1x!q>
  %b129 = graph.constant 0 : tensor<129xi32>
  %dw = graph.constant 1 : tensor<1x1x1x129x!q>
  %a = graph.conv %x128, %w128, %b128 {groups = 128} : tensor<1x1x1x128x!q> from "at the limit"
  %b = graph.depthwise_conv %x129, %dw, %b129 : tensor<1x1x1x129x!q> from "depthwise"
  %c = graph.conv %x129, %w129, %b129 {groups = 129} : tensor<1x1x1x129x!q>
}
// CHECK-LABEL: dfg.input "groups"
// CHECK: dfg.region "npu"
// CHECK: from "at the limit"
// CHECK: from "depthwise"
// CHECK: dfg.region "host"
// CHECK: reason = "group count 129 is above Warboy's limit of 128"

// -----

!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "dilation" : tensor<1x14x1x1x!q>
  %w = graph.constant 1 : tensor<1x2x1x1x!q>
  %b = graph.constant 0 : tensor<1xi32>
  %c = graph.conv %x, %w, %b {dilation = [12, 1]} : tensor<1x2x1x1x!q> from "at the limit"
  %d = graph.conv %x, %w, %b {dilation = [13, 1]} : tensor<1x1x1x1x!q>
  %e = graph.depthwise_conv %x, %w, %b {dilation = [13, 1]} : tensor<1x1x1x1x!q>
}
// CHECK-LABEL: dfg.input "dilation"
// CHECK: dfg.region "npu"
// CHECK: from "at the limit"
// CHECK: dfg.region "host"
// CHECK: dfg.kernel conv{{.*}} "dilation 13 is above Warboy's limit of 12"
// CHECK: dfg.kernel depthwise_conv{{.*}} "dilation 13 is above Warboy's limit of 12"

// -----

!q = !graph.quant<i8, 0.5, 0>
!p = !graph.quant<i8, 0.00390625, -128>
graph.model do {
  %two = graph.input "softmax" : tensor<2x4x!q>
  %three = graph.input "three" : tensor<3x4x!q>
  %a = graph.softmax %two : tensor<2x4x!p> from "at the limit"
  %b = graph.softmax %three : tensor<3x4x!p>
}
// CHECK-LABEL: dfg.input "softmax"
// CHECK: dfg.region "npu"
// CHECK: from "at the limit"
// CHECK: dfg.region "host"
// CHECK: reason = "batch 3 is above Warboy's limit of 2"

// -----

// Eight bits, signed or not.
!u = !graph.quant<ui8, 0.5, 128>
graph.model do {
  %x = graph.input "types" : tensor<4x!u>
  %wide = graph.input "wide" : tensor<4x!graph.quant<i16, 0.5, 0>>
  %a = graph.add %x, %x : tensor<4x!u> from "unsigned"
  %b = graph.add %wide, %wide : tensor<4x!graph.quant<i16, 0.5, 0>>
  %c = graph.dequantize %x : tensor<4xf32>
}
// CHECK-LABEL: dfg.input "types"
// CHECK: dfg.region "npu"
// CHECK: from "unsigned"
// CHECK: dfg.region "host"
// CHECK: reason = "Warboy computes in int8 and uint8, not int16"
// CHECK: reason = "Warboy has no unit for dequantize"

// -----

// Any function of one code is a table. Other operators must be on the vendor's list.
!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "list" : tensor<1x2x2x4x!q>
  %m = graph.input "matrix" : tensor<3x3x!q>
  %a = graph.unary %x {function = "hard_swish"} : tensor<1x2x2x4x!q>
  %b = graph.binary %x, %x {function = "prelu", arithmetic = "real"} : tensor<1x2x2x4x!q>
  %c = graph.reduce %x {function = "l2", axes = [3], arithmetic = "real"} : tensor<1x2x2x1x!q>
  %d = graph.normalize %x {norm = "l2", axes = [3], arithmetic = "real"} : tensor<1x2x2x4x!q>
  %e = graph.resize_linear %x {arithmetic = "real"} : tensor<1x4x4x4x!q>
  %f = graph.blocks %x {direction = "depth_to_space", block = [2, 2]} : tensor<1x4x4x1x!q>
  %g = graph.matmul %m, %m : tensor<3x3x!q>
  %h = graph.binary %x, %x {function = "div", arithmetic = "real"} : tensor<1x2x2x4x!q>
  %i = graph.normalize %x {norm = "l1", axes = [3], arithmetic = "real"} : tensor<1x2x2x4x!q>
  %j = graph.normalize %m {norm = "l2", axes = [1], arithmetic = "real"} : tensor<3x3x!q>
  %k = graph.blocks %x {direction = "space_to_batch", block = [2, 2]} : tensor<4x1x1x4x!q>
}
// CHECK-LABEL: dfg.input "list"
// CHECK: dfg.region "npu"
// CHECK: dfg.kernel lookup
// CHECK: dfg.kernel binary
// CHECK: dfg.kernel reduce
// CHECK: dfg.kernel normalize
// CHECK: dfg.kernel resize_linear
// CHECK: dfg.kernel blocks
// CHECK: dfg.kernel matmul
// CHECK: dfg.region "host"
// CHECK: reason = "div is not among Warboy's operators"
// CHECK: reason = "l1_normalize is not among Warboy's operators"
// CHECK: reason = "batch 3 is above Warboy's limit of 2"
// CHECK: reason = "space_to_batch is not among Warboy's operators"

// -----

// A float layer is told only that, whatever else is wrong with it. Both operands' types count.
!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "float" : tensor<1x2x2x2xf32>
  %codes = graph.input "codes" : tensor<4x!q>
  %wide = graph.input "wide" : tensor<4x!graph.quant<i16, 0.5, 0>>
  %a = graph.concat %x, %x {axis = 2} : tensor<1x2x4x2xf32>
  %b = graph.add %codes, %wide {arithmetic = "real"} : tensor<4x!q>
}
// CHECK-LABEL: dfg.input "float"
// CHECK: dfg.region "host"
// CHECK-NEXT: reason = "it is float, and must be quantised"
// CHECK-NEXT: reason = "Warboy computes in int8 and uint8, not int16"
