// RUN: npuc-opt %s --split-input-file -p ethos-u-fuse-tables | filecheck %s

// A function of one code, here a magnitude, becomes a table of the operation before it.
dfg.model "ethos-u55-128" do {
  %x = dfg.input "table" : tensor<1x16x8x8xi8>
  %y = dfg.region "npu" : tensor<1x16x8x8xi8> do {
    %a = dfg.kernel ethos_u.elementwise<mode = "mul"> %x, %x : tensor<1x16x8x8xi8> from "a"
    %b = dfg.kernel ethos_u.elementwise<mode = "abs"> %a : tensor<1x16x8x8xi8> from "b"
    dfg.yield %b
  }
}
// CHECK-LABEL: "table"
// CHECK-NEXT: dfg.region
// CHECK-NEXT: dfg.constant {{.*}} : tensor<256xi8>
// CHECK-NEXT: dfg.kernel ethos_u.elementwise<activation = "table", mode = "mul"> {{.*}} from "a;b"
// CHECK-NEXT: dfg.yield

// -----

// From uint8 to int8 moves the convolution's input zero point, and back its output zero point.
dfg.model "ethos-u55-128" do {
  %x = dfg.input "flips" : tensor<1x2x2x8xui8>
  %y = dfg.region "npu" : tensor<1x2x2x8xui8> do {
    %a = dfg.kernel ethos_u.pool<mode = "average", ifm_zero = 128> %x : tensor<1x2x2x8xi8>
    %w = dfg.constant 1 : tensor<8x1x1x8xi8>
    %records = dfg.constant 1 : tensor<8x10xui8>
    %b = dfg.kernel ethos_u.conv<ifm_zero = -3, ofm_zero = 5> %a, %w, %records : tensor<1x2x2x8xi8>
    %c = dfg.kernel ethos_u.pool<mode = "average", ofm_zero = 128> %b : tensor<1x2x2x8xui8>
    dfg.yield %c
  }
}
// CHECK-LABEL: "flips"
// CHECK-NOT: ethos_u.pool
// CHECK: dfg.kernel ethos_u.conv<ifm_zero = 125, ofm_zero = 133> %x, %w, %records : tensor<1x2x2x8xui8>
// CHECK-NEXT: dfg.yield

// -----

// MUST NOT FIRE: the table's input has another reader.
dfg.model "ethos-u55-128" do {
  %x = dfg.input "shared" : tensor<1x2x2x8xi8>
  %y:2 = dfg.region "npu" : tensor<1x2x2x8xi8>, tensor<1x2x2x8xi8> do {
    %a = dfg.kernel ethos_u.elementwise<mode = "mul"> %x, %x : tensor<1x2x2x8xi8>
    %table = dfg.constant 3 : tensor<256xi8>
    %b = dfg.kernel ethos_u.pool<mode = "average", activation = "table"> %a, %table : tensor<1x2x2x8xi8>
    dfg.yield %a, %b
  }
}
// CHECK-LABEL: "shared"
// CHECK: %b = dfg.kernel ethos_u.pool
