// RUN: npuc-opt %s --split-input-file -p ethos-u-assign-layouts,ethos-u-plan,dfg-lower,ethos-u-load-constants,lir-canonicalize --print-style flat | filecheck %s

// Scales, padded to 16 bytes, and compressed weights become one constant.
dfg.model "ethos-u55-128" do {
  %x = dfg.input "weights" : tensor<1x4x4x64xi8>
  %y = dfg.region "npu" : tensor<1x4x4x5xi8> do {
    %w = dfg.constant 77 : tensor<5x1x1x64xi8>
    %r = dfg.constant 1 : tensor<5x10xui8>
    %a = dfg.kernel ethos_u.conv %x, %w, %r : tensor<1x4x4x5xi8>
    dfg.yield %a
  }
  dfg.output "y" %y
}
// CHECK: %0 = lir.buffer "flash" {{[0-9]+}} {role = "resident"
// CHECK-NOT: "flash"
// CHECK: lir.input "weights"
// CHECK: ethos_u.conv<{{.*}}> (%1 1x4x4x64xi8, %0[64] {{[0-9]+}}xui8, %0 5x10xui8)

// -----

// A table is loaded once, at a multiple of its size.
dfg.model "ethos-u55-128" do {
  %x = dfg.input "tables" : tensor<1x2x2x8xi8>
  %y = dfg.region "npu" : tensor<1x2x2x8xi32> do {
    %small = dfg.constant 1 : tensor<256xi8>
    %large = dfg.constant 2 : tensor<256xi32>
    %a = dfg.kernel ethos_u.pool<mode = "average", activation = "table"> %x, %small : tensor<1x2x2x8xi8>
    %b = dfg.kernel ethos_u.pool<mode = "average", activation = "table"> %a, %small : tensor<1x2x2x8xi8>
    %c = dfg.kernel ethos_u.pool<mode = "average", activation = "table", clip = "int8"> %b, %large : tensor<1x2x2x8xi32>
    dfg.yield %c
  }
  dfg.output "y" %y
}
// CHECK: %0 = lir.buffer "shram" 2048
// CHECK: lir.input "tables"
// CHECK: lir.transfer "dma" copy (%2 256xui8) -> (%0 256xui8)
// CHECK-NEXT: lir.vector {{.*}}, %0 256xi8)
// CHECK-NEXT: lir.vector {{.*}}, %0 256xi8)
// CHECK-NEXT: lir.transfer "dma" copy (%5 1024xui8) -> (%0[1024] 1024xui8)
// CHECK-NEXT: lir.vector {{.*}}, %0[1024] 256xi32)

// -----

// Weights with two sets of scales are stored once, apart from those.
dfg.model "ethos-u55-128" do {
  %x = dfg.input "shared" : tensor<1x1x1x2xi8>
  %y = dfg.region "npu" : tensor<1x1x1x2xi8> do {
    %w = dfg.constant [11, -90, 73, 5, 127, -64, 33, 19, -7, 101, 58, -120, 2, 47, -85, 66, 9, -31, 114, -52, 80, 27, -103, 39, -16, 95, 61, -77, 14, -44, 123, -69, 51, -24, 88, -111] : tensor<2x3x3x2xi8>
    %r1 = dfg.constant 1 : tensor<2x10xui8>
    %r2 = dfg.constant 2 : tensor<2x10xui8>
    %a = dfg.kernel ethos_u.conv<size = [3, 3], padding = [1, 1, 1, 1]> %x, %w, %r1 : tensor<1x1x1x2xi8>
    %b = dfg.kernel ethos_u.conv<size = [3, 3], padding = [1, 1, 1, 1]> %a, %w, %r2 : tensor<1x1x1x2xi8>
    dfg.yield %b
  }
  dfg.output "y" %y
}
// CHECK: lir.input "shared"
// CHECK: lir.mac {{.*}}, %0 {{[0-9]+}}xui8, %2 2x10xui8)
// CHECK-NEXT: lir.mac {{.*}}, %0 {{[0-9]+}}xui8, %1 2x10xui8)

// -----

// A state is updated by an operation, as a transfer would round its 3 bytes up.
dfg.model "ethos-u55-128" do {
  %x = dfg.input "state" : tensor<3xi8>
  %s = dfg.state "s" 0 : tensor<3xi8>
  dfg.update %s, %x
}
// CHECK: lir.input "state"
// CHECK: lir.part "run"
// CHECK-NEXT: lir.vector "npu" ethos_u.pool<{{.*}}> (%0 1x1x1x3xi8) -> (%1 1x1x1x3xi8)
