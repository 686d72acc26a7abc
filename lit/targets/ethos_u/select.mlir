// RUN: npuc-opt %s --split-input-file -p ethos-u-select | filecheck %s

// The rows of a dense layer become pixels, and the table after it reads them in that shape.
dfg.model "ethos-u55-128" do {
  %x = dfg.input "dense" : tensor<6x8xi8>
  %y = dfg.region "npu" : tensor<6x4xi8> do {
    %w = dfg.constant 1 : tensor<4x8xi8>
    %bias = dfg.constant 0 : tensor<4xi32>
    %scales = dfg.constant 0.25 : tensor<1xf64>
    %a = dfg.kernel dense<rounding = "away"> %x, %w, %bias, %scales : tensor<6x4xi8> from "fc"
    %b = dfg.kernel unary<function = "abs"> %a : tensor<6x4xi8> from "abs"
    dfg.yield %b
  }
}
// CHECK-LABEL: "dense"
// CHECK: dfg.kernel copy %x {{.*}} : tensor<1x2x3x8xi8> from "fc"
// CHECK: %[[SUMS:.*]] = dfg.kernel ethos_u.conv<rounding = "natural"> {{.*}} from "fc"
// CHECK-NEXT: dfg.constant
// CHECK-NEXT: dfg.kernel ethos_u.pool<activation = "table", mode = "average"> %[[SUMS]],
// CHECK-NEXT: dfg.kernel copy {{.*}} : tensor<6x4xi8> from "abs"

// -----

// A pad with the least code is the pool's own padding. MUST NOT FIRE: on the host.
dfg.model "ethos-u55-128" do {
  %x = dfg.input "pad" : tensor<1x4x4x8xi8>
  %y = dfg.region "npu" : tensor<1x4x4x8xi8> do {
    %a = dfg.kernel pad<before = [0, 1, 1, 0], after = [0, 1, 1, 0], value = -128> %x : tensor<1x6x6x8xi8>
    %b = dfg.kernel max_pool<size = [3, 3]> %a : tensor<1x4x4x8xi8>
    dfg.yield %b
  }
  %z = dfg.region "host" : tensor<1x2x2x8xi8> do {
    %c = dfg.kernel max_pool<size = [3, 3]> %y : tensor<1x2x2x8xi8>
    dfg.yield %c
  }
}
// CHECK-LABEL: "pad"
// CHECK-NEXT: dfg.region "npu"
// CHECK-NEXT: dfg.kernel ethos_u.pool<size = [3, 3], padding = [1, 1, 1, 1], mode = "max"> %x
// CHECK-NEXT: dfg.yield
// CHECK: dfg.kernel max_pool
