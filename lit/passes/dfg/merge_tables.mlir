// RUN: npuc-opt %s --split-input-file --verify-diagnostics -p dfg-merge-tables | filecheck %s

// A table and the product with its own input become one table, here of x * 3.
dfg.model "warboy" do {
  %x = dfg.input "gate" : tensor<4xi8>
  %y = dfg.region "npu" : tensor<4xi8> do {
    %table = dfg.constant 3 : tensor<256xi8>
    %gate = dfg.kernel lookup %x, %table {operator = "sigmoid"} : tensor<4xi8> from "a"
    %product = dfg.kernel mul<input_zeros = [0, 0], multiplier = [1073741824, 1]> %x, %gate : tensor<4xi8> from "b"
    dfg.yield %product
  }
}
// CHECK-LABEL: "gate"
// CHECK-NEXT: dfg.region
// CHECK-NEXT: dfg.constant
// CHECK-NEXT: dfg.kernel lookup %x, %{{.*}} {operator = "sigmoid+mul"} : tensor<4xi8> from "a;b"
// CHECK-NEXT: dfg.yield

// -----

// Two tables in a row.
dfg.model "warboy" do {
  %x = dfg.input "twice" : tensor<4xi8>
  %y = dfg.region "npu" : tensor<4xui8> do {
    %first = dfg.constant 3 : tensor<256xi8>
    %second = dfg.constant 200 : tensor<256xui8>
    %a = dfg.kernel lookup %x, %first : tensor<4xi8>
    %b = dfg.kernel lookup %a, %second : tensor<4xui8>
    dfg.yield %b
  }
}
// CHECK-LABEL: "twice"
// CHECK-NEXT: dfg.region
// CHECK-NEXT: dfg.constant 200 : tensor<256xui8>
// CHECK-NEXT: dfg.kernel lookup %x
// CHECK-NEXT: dfg.yield

// -----

// MUST NOT FIRE: the product reads a second tensor, or a constant that varies, or the table has
// another reader.
dfg.model "warboy" do {
  %x = dfg.input "others" : tensor<4xi8>
  %z = dfg.input "z" : tensor<4xi8>
  %y:4 = dfg.region "npu" : tensor<4xi8>, tensor<4xi8>, tensor<4xi8>, tensor<4xi8> do {
    %table = dfg.constant 3 : tensor<256xi8>
    %ramp = dfg.constant [1, 2, 3, 4] : tensor<4xi8>
    %a = dfg.kernel lookup %x, %table : tensor<4xi8>
    %b = dfg.kernel mul<input_zeros = [0, 0], multiplier = [1073741824, 1]> %z, %a : tensor<4xi8>
    %c = dfg.kernel lookup %x, %table : tensor<4xi8>
    %d = dfg.kernel mul<input_zeros = [0, 0], multiplier = [1073741824, 1]> %c, %ramp : tensor<4xi8>
    %e = dfg.kernel lookup %x, %table : tensor<4xi8>
    %f = dfg.kernel mul<input_zeros = [0, 0], multiplier = [1073741824, 1]> %x, %e : tensor<4xi8>
    dfg.yield %b, %d, %e, %f
  }
}
// CHECK-LABEL: "others"
// CHECK: %b = dfg.kernel mul
// CHECK: %d = dfg.kernel mul
// CHECK: %f = dfg.kernel mul
