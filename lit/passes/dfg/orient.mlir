// RUN: npuc-opt %s --split-input-file -p dfg-orient,dfg-assign-layouts | filecheck %s

// Rows of 1 would each be padded to 4 bytes, so the height goes along them.
dfg.model "axon" do {
  %x = dfg.input "tall" : tensor<1x32x1x4xi8>
  dfg.region "npu" do {
    %y = dfg.kernel max_pool<size = [1, 1]> %x : tensor<1x32x1x4xi8>
    dfg.yield
  }
}
// CHECK: dfg.model "axon" {version = 2, turned = true}
// CHECK-NEXT: "tall" {{.*}} #dfg.strides<[128, 1, 32, 32]>

// -----

// MUST NOT FIRE: the image is wide already.
dfg.model "axon" do {
  %x = dfg.input "wide" : tensor<1x1x32x4xi8>
  dfg.region "npu" do {
    %y = dfg.kernel max_pool<size = [1, 1]> %x : tensor<1x1x32x4xi8>
    dfg.yield
  }
}
// CHECK: dfg.model "axon" {version = 2}
// CHECK-NEXT: "wide"

// -----

// Warboy does not turn.
dfg.model "warboy" do {
  %x = dfg.input "fixed" : tensor<1x32x1x4xi8>
  dfg.region "npu" do {
    %y = dfg.kernel max_pool<size = [1, 1]> %x : tensor<1x32x1x4xi8>
    dfg.yield
  }
}
// CHECK: dfg.model "warboy" {version = 2}
