// RUN: npuc-opt %s --split-input-file -p dfg-canonicalize --check-values | filecheck %s

// Equal constants merge, and then the kernels that read them, whatever their layers.
dfg.model "warboy" do {
  %x = dfg.input "x" : tensor<4xi8>
  %a, %b = dfg.region "npu" : tensor<4xi8>, tensor<4xi8> do {
    %t = dfg.constant 1 : tensor<256xi8>
    %u = dfg.constant 1 : tensor<256xi8>
    %first = dfg.kernel lookup %x, %t : tensor<4xi8> from "first"
    %second = dfg.kernel lookup %x, %u : tensor<4xi8> from "second"
    dfg.yield %first, %second
  }
  dfg.output "a" %a
  dfg.output "b" %b
}
// CHECK:      %a = dfg.region "npu" : tensor<4xi8> do {
// CHECK-NEXT:   %t = dfg.constant
// CHECK-NEXT:   %first = dfg.kernel lookup %x, %t : tensor<4xi8> from "first"
// CHECK-NEXT:   dfg.yield %first
// CHECK:      dfg.output "a" %a
// CHECK-NEXT: dfg.output "b" %a

// -----

// A dead region goes, and then the kernel that fed it. Unused inputs and states stay.
dfg.model "warboy" do {
  %x = dfg.input "x" : tensor<4xi8>
  %unused = dfg.input "unused" : tensor<4xi8>
  %state = dfg.state "state" 0 : tensor<4xi8>
  %a, %b = dfg.region "npu" : tensor<4xi8>, tensor<4xi8> do {
    %t = dfg.constant 1 : tensor<256xi8>
    %dead = dfg.kernel lookup %x, %t : tensor<4xi8>
    %live = dfg.kernel copy %x : tensor<4xi8>
    dfg.yield %dead, %live
  }
  %c = dfg.region "host" : tensor<4xi8> do {
    %also_dead = dfg.kernel copy %a : tensor<4xi8>
    dfg.yield %also_dead
  }
  dfg.output "b" %b
}
// CHECK:      dfg.input "unused"
// CHECK-NEXT: dfg.state
// CHECK-NEXT: %b = dfg.region "npu" : tensor<4xi8> do {
// CHECK-NEXT:   %live = dfg.kernel copy
// CHECK-NEXT:   dfg.yield %live
// CHECK-NEXT: }
// CHECK-NEXT: dfg.output "b" %b

// -----

// A view of a view is one view, and a view that changes nothing is none.
#row = #dfg.strides<[1]>
dfg.model "warboy" do {
  %x = dfg.input "x" {memory = "host"} : tensor<8xi8, #row>
  %tail = dfg.view %x {offset = 2} : tensor<6xi8, #row> from "tail"
  %middle = dfg.view %tail {offset = 1} : tensor<4xi8, #row> from "middle"
  %pairs = dfg.view %x : tensor<4x2xi8, #dfg.strides<[2, 1]>>
  %back = dfg.view %pairs : tensor<8xi8, #row>
  dfg.output "middle" %middle
  dfg.output "back" %back
}
// CHECK:      dfg.input "x"
// CHECK-NEXT: %middle = dfg.view %x {offset = 3} {{.*}} from "tail;middle"
// CHECK-NEXT: dfg.output "middle" %middle
// CHECK-NEXT: dfg.output "back" %x

// -----

// MUST NOT FIRE: the first result is overwritten, so the second kernel must compute it again.
!t = tensor<4xi8, #dfg.strides<[1]>>
dfg.model "axon" do {
  %x = dfg.input "x" {memory = "interlayer"} : !t
  %a, %b = dfg.region "npu" : !t, !t do {
    %first = dfg.kernel copy %x {memory = "interlayer"} : !t
    %over = dfg.kernel copy %first {memory = "interlayer", overwrites = 0} : !t
    %second = dfg.kernel copy %x {memory = "interlayer"} : !t
    dfg.yield %over, %second
  }
  dfg.output "a" %a
  dfg.output "b" %b
}
// CHECK: dfg.yield %over, %second

// -----

// MUST NOT FIRE: each device keeps its own constants.
dfg.model "warboy" do {
  %x = dfg.input "x" : tensor<4xi8>
  %outer = dfg.constant 1 : tensor<256xi8>
  %y = dfg.region "npu" : tensor<4xi8> do {
    %inner = dfg.constant 1 : tensor<256xi8>
    %looked_up = dfg.kernel lookup %x, %inner : tensor<4xi8>
    dfg.yield %looked_up
  }
  dfg.output "y" %y
  dfg.output "table" %outer
}
// CHECK: dfg.kernel lookup %x, %inner
