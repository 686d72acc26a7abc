// RUN: npuc-opt %s --split-input-file --verify-diagnostics -p dfg-schedule | filecheck %s

// One large tensor is consumed before the next is made. A constant moves with its first reader.
dfg.model "warboy" do {
  %x = dfg.input "branches" : tensor<1xi8>
  %y = dfg.region "npu" : tensor<2xi8> do {
    %a = dfg.kernel pad<before = [99], after = [0]> %x : tensor<100xi8>
    %c = dfg.constant 1 : tensor<99xi8>
    %b = dfg.kernel concat<axis = 0> %x, %c : tensor<100xi8>
    %a_end = dfg.kernel slice<start = [0], step = [1]> %a : tensor<1xi8>
    %b_end = dfg.kernel slice<start = [0], step = [1]> %b : tensor<1xi8>
    %both = dfg.kernel concat<axis = 0> %a_end, %b_end : tensor<2xi8>
    dfg.yield %both
  }
}
// CHECK-LABEL: "branches"
// CHECK: %a =
// CHECK-NEXT: %a_end =
// CHECK-NEXT: %c =
// CHECK-NEXT: %b =
// CHECK-NEXT: %b_end =
// CHECK-NEXT: %both =

// -----

// MUST NOT FIRE: the large tensors outlive the region, so no order is better than the given one.
dfg.model "warboy" do {
  %x = dfg.input "no gain" : tensor<1xi8>
  %y:3 = dfg.region "npu" : tensor<100xi8>, tensor<100xi8>, tensor<2xi8> do {
    %a = dfg.kernel pad<before = [99], after = [0]> %x : tensor<100xi8>
    %b = dfg.kernel pad<before = [0], after = [99]> %x : tensor<100xi8>
    %a_end = dfg.kernel slice<start = [0], step = [1]> %a : tensor<1xi8>
    %b_end = dfg.kernel slice<start = [0], step = [1]> %b : tensor<1xi8>
    %both = dfg.kernel concat<axis = 0> %a_end, %b_end : tensor<2xi8>
    dfg.yield %a, %b, %both
  }
}
// CHECK-LABEL: "no gain"
// CHECK: %a =
// CHECK-NEXT: %b =
// CHECK-NEXT: %a_end =
// CHECK-NEXT: %b_end =

// -----

// A view keeps its source alive until the view's last reader.
dfg.model "warboy" do {
  %x = dfg.input "views" : tensor<1xi8>
  %y = dfg.region "npu" : tensor<2xi8> do {
    %a = dfg.kernel pad<before = [99], after = [0]> %x : tensor<100xi8, #dfg.strides<[1]>>
    %seen = dfg.view %a : tensor<1xi8, #dfg.strides<[1]>>
    %b = dfg.kernel pad<before = [0], after = [99]> %x : tensor<100xi8>
    %b_end = dfg.kernel slice<start = [0], step = [1]> %b : tensor<1xi8>
    %a_end = dfg.kernel copy %seen : tensor<1xi8>
    %both = dfg.kernel concat<axis = 0> %a_end, %b_end : tensor<2xi8>
    dfg.yield %both
  }
}
// CHECK-LABEL: "views"
// CHECK: %a =
// CHECK-NEXT: %seen =
// CHECK-NEXT: %a_end =

// -----

dfg.model "warboy" do {
  %cast = builtin.unrealized_conversion_cast to tensor<4xi8>
  dfg.region "npu" do {
    // expected-error {{a value comes from an operation outside the dfg dialect}}
    %y = dfg.kernel copy %cast : tensor<4xi8>
    dfg.yield
  }
}
