// RUN: npuc-opt %s --split-input-file -p ethos-u-assign-layouts --print-style flat | filecheck %s

// Between two operations a tensor of whole bricks is NHCWB16. The caller's tensors are NHWC.
dfg.model "ethos-u55-128" do {
  %x = dfg.input "bricks" : tensor<1x2x3x32xi8>
  %y = dfg.region "npu" : tensor<1x2x3x32xi8> do {
    %a = dfg.kernel ethos_u.elementwise<mode = "abs"> %x : tensor<1x2x3x32xi8>
    %b = dfg.kernel ethos_u.elementwise<mode = "mul"> %a, %a : tensor<1x2x3x32xi8>
    dfg.yield %b
  }
  dfg.output "y" %y
}
// CHECK-LABEL: "bricks"
// CHECK: %a = {{.*}} #dfg.strides<[192, 96, 16, [16, 1, 48]]>>
// CHECK: %b = {{.*}} #dfg.strides<[192, 96, 32, 1]>>

// -----

// A slice is a view. A result is computed into its concatenation, and an input is copied there.
dfg.model "ethos-u55-128" do {
  %x = dfg.input "join" : tensor<1x2x3x4xi8>
  %y = dfg.region "npu" : tensor<1x2x3x6xi8> do {
    %s = dfg.kernel slice<start = [0, 0, 0, 1], step = [1, 1, 1, 1]> %x : tensor<1x2x3x2xi8>
    %a = dfg.kernel ethos_u.elementwise<mode = "abs"> %s : tensor<1x2x3x2xi8>
    %c = dfg.kernel concat<axis = 3> %a, %x : tensor<1x2x3x6xi8>
    dfg.yield %c
  }
  dfg.output "y" %y
}
// CHECK-LABEL: "join"
// CHECK: %s = dfg.view %x {offset = 1} : tensor<1x2x3x2xi8, #dfg.strides<[24, 12, 4, 1]>>
// CHECK-NEXT: %a = {{.*}} #dfg.strides<[36, 18, 6, 1]>>
// CHECK-NEXT: %0 = dfg.kernel ethos_u.pool<{{.*}}> %x {{.*}} #dfg.strides<[36, 18, 6, 1]>>
// CHECK-NEXT: concat<axis = 3> %a, %0 {{.*}} joined = [0, 1]

// -----

// Flattened results are contiguous pieces, so they need no copies whatever their shapes.
dfg.model "ethos-u55-128" do {
  %x = dfg.input "heads" : tensor<1x2x3x4xi8>
  %z = dfg.input "z" : tensor<1x1x2x5xi8>
  %y = dfg.region "npu" : tensor<34xi8> do {
    %a = dfg.kernel ethos_u.elementwise<mode = "abs"> %x : tensor<1x2x3x4xi8>
    %b = dfg.kernel ethos_u.elementwise<mode = "abs"> %z : tensor<1x1x2x5xi8>
    %flat_a = dfg.kernel copy %a : tensor<24xi8>
    %flat_b = dfg.kernel copy %b : tensor<10xi8>
    %c = dfg.kernel concat<axis = 0> %flat_a, %flat_b : tensor<34xi8>
    dfg.yield %c
  }
  dfg.output "y" %y
}
// CHECK-LABEL: "heads"
// CHECK-NOT: ethos_u.pool
// CHECK: %0 = dfg.view %a : tensor<1x1x1x24xi8
// CHECK-NEXT: %1 = dfg.view %b : tensor<1x1x1x10xi8
// CHECK-NEXT: concat<axis = 3> %0, %1 {{.*}} joined = [0, 1]

// -----

// MUST NOT FIRE: between the channels of a concatenation, the result could not be reshaped.
dfg.model "ethos-u55-128" do {
  %x = dfg.input "reshaped" : tensor<1x2x3x4xi8>
  %y:2 = dfg.region "npu" : tensor<1x2x3x8xi8>, tensor<1x1x1x24xi8> do {
    %a = dfg.kernel ethos_u.elementwise<mode = "abs"> %x : tensor<1x2x3x4xi8>
    %b = dfg.kernel ethos_u.elementwise<mode = "mul"> %x, %x : tensor<1x2x3x4xi8>
    %c = dfg.kernel concat<axis = 3> %a, %b : tensor<1x2x3x8xi8>
    %flat = dfg.kernel copy %a : tensor<1x1x1x24xi8>
    %d = dfg.kernel ethos_u.elementwise<mode = "abs"> %flat : tensor<1x1x1x24xi8>
    dfg.yield %c, %d
  }
  dfg.output "c" %y#0
  dfg.output "d" %y#1
}
// CHECK-LABEL: "reshaped"
// CHECK: %0 = dfg.kernel ethos_u.pool<{{.*}}> %a
// CHECK-NEXT: concat<axis = 3> %0, %b

// -----

// An operation reads swapped rows and columns as they lie, but its channels must be adjacent.
dfg.model "ethos-u55-128" do {
  %x = dfg.input "transposes" : tensor<1x3x3x3xi8>
  %y = dfg.region "npu" : tensor<1x3x3x3xi8> do {
    %a = dfg.kernel transpose<permutation = [0, 2, 1, 3]> %x : tensor<1x3x3x3xi8>
    %b = dfg.kernel transpose<permutation = [0, 3, 1, 2]> %x : tensor<1x3x3x3xi8>
    %c = dfg.kernel ethos_u.elementwise<mode = "mul"> %a, %b : tensor<1x3x3x3xi8>
    dfg.yield %c
  }
  dfg.output "y" %y
}
// CHECK-LABEL: "transposes"
// CHECK: %a = dfg.view %x : tensor<1x3x3x3xi8, #dfg.strides<[27, 3, 9, 1]>>
// CHECK-NEXT: %0 = dfg.view %x : tensor<1x3x9x1xi8
// CHECK-NEXT: %1 = dfg.kernel ethos_u.pool<{{.*}}> %0
// CHECK-NEXT: %2 = dfg.view %1
// CHECK-NEXT: ethos_u.elementwise<mode = "mul"> %a, %2

// -----

// A copy that is longer than the registers hold is cut.
dfg.model "ethos-u55-128" do {
  %x = dfg.input "long" : tensor<70000xi8>
  %y = dfg.region "npu" : tensor<65537xi8> do {
    %s = dfg.kernel slice<start = [1], step = [1]> %x : tensor<65537xi8>
    dfg.yield %s
  }
  dfg.output "y" %y
}
// CHECK-LABEL: "long"
// CHECK: dfg.view %x {offset = 1} : tensor<1x1x1x65536xi8
// CHECK: dfg.view %x {offset = 65537} : tensor<1x1x1x1xi8
// CHECK: concat<axis = 3> {{.*}} joined = [0, 1]
