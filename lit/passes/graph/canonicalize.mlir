// RUN: npuc-opt %s --split-input-file -p graph-canonicalize | filecheck %s

// RemoveIdentity.
graph.model do {
  %x = graph.input "identities" : tensor<4x!graph.quant<i8, 0.5, 0>>
  %a = graph.reshape %x : tensor<4x!graph.quant<i8, 0.5, 0>>
  %b = graph.reinterpret %a : tensor<4x!graph.quant<i8, 0.5, 0>>
  %c = graph.pad %b {before = [0], after = [0]} : tensor<4x!graph.quant<i8, 0.5, 0>>
  %d = graph.concat %c {axis = 0} : tensor<4x!graph.quant<i8, 0.5, 0>>
  %e = graph.slice %d {start = [0], step = [1]} : tensor<4x!graph.quant<i8, 0.5, 0>>
  %f = graph.clamp %e : tensor<4x!graph.quant<i8, 0.5, 0>>
  %g = graph.requantize %f : tensor<4x!graph.quant<i8, 0.5, 0>>
  graph.output "y" %g
}
// CHECK-LABEL: "identities"
// CHECK-NEXT: graph.output "y" %x

// -----

// MUST NOT FIRE: a reversal and a real clamp change the values, and the last two change the type.
!q = !graph.quant<i8, 0.5, 0>
!r = !graph.quant<i8, 0.25, -128>
graph.model do {
  %x = graph.input "not identities" : tensor<4x!q>
  %a = graph.slice %x {start = [3], step = [-1]} : tensor<4x!q>
  %b = graph.clamp %a {clamp = [0, inf]} : tensor<4x!q>
  %c = graph.requantize %b : tensor<4x!r>
  %d = graph.reinterpret %c : tensor<4x!q>
  graph.output "y" %d
}
// CHECK-LABEL: "not identities"
// CHECK-NEXT: graph.slice %x
// CHECK-NEXT: graph.clamp %a
// CHECK-NEXT: graph.requantize %b
// CHECK-NEXT: graph.reinterpret %c

// -----

// DropRedundantClamp: only a clamp that no code can exceed.
!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "idle clamp" : tensor<4x!q>
  %a = graph.add %x, %x {clamp = [-128, 127]} : tensor<4x!q>
  %b = graph.add %a, %a {clamp = [-128, 126]} : tensor<4x!q>
  graph.output "y" %b
}
// CHECK-LABEL: "idle clamp"
// CHECK-NEXT: graph.add %x, %x :
// CHECK-NEXT: graph.add %a, %a {clamp = [-128, 126]} :

// -----

// MergeReshapes keeps both layers' names.
graph.model do {
  %x = graph.input "reshapes" : tensor<12xi8>
  %a = graph.reshape %x : tensor<3x4xi8> from "first"
  %b = graph.reshape %a : tensor<2x6xi8> from "second"
  graph.output "y" %b
}
// CHECK-LABEL: "reshapes"
// CHECK-NEXT: graph.reshape %x : tensor<2x6xi8> from "first;second"
// CHECK-NEXT: graph.output

// -----

// A reshape that has another user stays for it.
graph.model do {
  %x = graph.input "shared reshape" : tensor<12xi8>
  %a = graph.reshape %x : tensor<3x4xi8>
  %b = graph.reshape %a : tensor<12xi8>
  graph.output "a" %a
  graph.output "b" %b
}
// CHECK-LABEL: "shared reshape"
// CHECK-NEXT: %a = graph.reshape %x
// CHECK-NEXT: graph.output "a" %a
// CHECK-NEXT: graph.output "b" %x

// -----

// MergeTransposes. On a cube, only the permutation shows the order of composition.
graph.model do {
  %x = graph.input "transposes" : tensor<2x2x2xi8>
  %a = graph.transpose %x {permutation = [1, 0, 2]} : tensor<2x2x2xi8> from "first"
  %b = graph.transpose %a {permutation = [0, 2, 1]} : tensor<2x2x2xi8> from "second"
  graph.output "y" %b
}
// CHECK-LABEL: "transposes"
// CHECK-NEXT: graph.transpose %x {permutation = [1, 2, 0]} : tensor<2x2x2xi8> from "first;second"
// CHECK-NEXT: graph.output

// -----

// Inverse transposes vanish.
graph.model do {
  %x = graph.input "inverses" : tensor<2x3x4xi8>
  %a = graph.transpose %x {permutation = [1, 2, 0]} : tensor<3x4x2xi8>
  %b = graph.transpose %a {permutation = [2, 0, 1]} : tensor<2x3x4xi8>
  graph.output "y" %b
}
// CHECK-LABEL: "inverses"
// CHECK-NEXT: graph.output "y" %x

// -----

// TurnTransposeIntoReshape: only if the longer axes keep their order.
graph.model do {
  %x = graph.input "unit axes" : tensor<2x1x3xi8>
  %a = graph.transpose %x {permutation = [1, 0, 2]} : tensor<1x2x3xi8> from "free"
  %b = graph.transpose %x {permutation = [2, 1, 0]} : tensor<3x1x2xi8>
  graph.output "a" %a
  graph.output "b" %b
}
// CHECK-LABEL: "unit axes"
// CHECK-NEXT: graph.reshape %x : tensor<1x2x3xi8> from "free"
// CHECK-NEXT: graph.transpose %x {permutation = [2, 1, 0]}

// -----

// MergePads: only pads of one value.
graph.model do {
  %x = graph.input "pads" : tensor<4xi8>
  %a = graph.pad %x {before = [1], after = [0], value = 7} : tensor<5xi8>
  %b = graph.pad %a {before = [2], after = [4], value = 7} : tensor<11xi8>
  %c = graph.pad %b {before = [1], after = [0], value = 8} : tensor<12xi8>
  graph.output "y" %c
}
// CHECK-LABEL: "pads"
// CHECK-NEXT: %b = graph.pad %x {before = [3], after = [4], value = 7}
// CHECK-NEXT: %c = graph.pad %b {before = [1], after = [0], value = 8}

// -----

// Equal constants merge, and then their users, whatever their names. Another clamp, result type
!q = !graph.quant<i8, 0.5, 0>
!r = !graph.quant<i8, 0.25, -128>
graph.model do {
  // or order of operands makes another operator.
  %x = graph.input "duplicates" : tensor<4x!q>
  %one = graph.constant 1 : tensor<4x!q>
  %again = graph.constant 1 : tensor<4x!q>
  %a = graph.sub %x, %one : tensor<4x!q> from "a"
  %b = graph.sub %x, %again : tensor<4x!q> from "b"
  %c = graph.sub %x, %one {clamp = [0, 6]} : tensor<4x!q>
  %d = graph.sub %one, %x : tensor<4x!q>
  %e = graph.sub %x, %one : tensor<4x!r>
  %y = graph.concat %a, %b, %c, %d {axis = 0} : tensor<16x!q>
  graph.output "y" %y
  graph.output "e" %e
}
// CHECK-LABEL: "duplicates"
// CHECK-NEXT: %one = graph.constant
// CHECK-NEXT: %a = graph.sub
// CHECK: graph.concat %a, %a, %c, %d
// CHECK: graph.output "e" %e

// -----

// Constants fold and dead operators go. An unused input and a state's update stay.
graph.model do {
  %x = graph.input "dead" : tensor<2xi8>
  %s = graph.state "s" 0 : tensor<2xi8>
  %dead = graph.reshape %x : tensor<1x2xi8>
  %c = graph.constant [1, 2] : tensor<2xi8>
  %next = graph.slice %c {start = [1], step = [-1]} : tensor<2xi8>
  graph.update %s, %next
}
// CHECK-LABEL: "dead"
// CHECK-NEXT: graph.state "s"
// CHECK-NEXT: %next = graph.constant [2, 1]
// CHECK-NEXT: graph.update %s, %next

// -----

!q = !graph.quant<i8, 0.5, 0>
// A gather from 256 constants is a lookup, but only where the least code picks the first.
// CHECK-LABEL: "table"
// CHECK: graph.lookup
// CHECK: graph.gather
graph.model do {
  %x = graph.input "table" : tensor<2x!q>
  %table = graph.constant 7 : tensor<256x!q>
  %least = graph.constant -128 : tensor<i32>
  %other = graph.constant -100 : tensor<i32>
  %0 = graph.reinterpret %x : tensor<2xi8>
  %1 = graph.cast %0 : tensor<2xi32>
  %2 = graph.sub %1, %least : tensor<2xi32>
  %3 = graph.gather %table, %2 {axis = 0} : tensor<2x!q>
  %4 = graph.sub %1, %other : tensor<2xi32>
  %5 = graph.gather %table, %4 {axis = 0} : tensor<2x!q>
  graph.output "lookup" %3
  graph.output "gather" %5
}
