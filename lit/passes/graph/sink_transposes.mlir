// RUN: npuc-opt %s --split-input-file -p graph-canonicalize | filecheck %s

// CHECK-LABEL: "cancels"
// CHECK-NOT: graph.transpose
// CHECK: graph.constant [1.0, 2.0] : tensor<1x1x1x2xf32>
// CHECK: graph.pad {{.*}} {before = [0, 1, 0, 0], after = [0, 0, 0, 0]}
// CHECK: graph.concat {{.*}} {axis = 3}
// CHECK: graph.mean {{.*}} {axes = [2]}
// CHECK-NOT: graph.transpose
graph.model do {
  %x = graph.input "cancels" : tensor<1x3x4x2xf32>
  %c = graph.constant [1, 2] : tensor<2x1x1xf32>
  %0 = graph.transpose %x {permutation = [0, 3, 1, 2]} : tensor<1x2x3x4xf32>
  %1 = graph.mul %0, %c : tensor<1x2x3x4xf32>
  %2 = graph.pad %1 {before = [0, 0, 1, 0], after = [0, 0, 0, 0]} : tensor<1x2x4x4xf32>
  %3 = graph.concat %2, %2 {axis = 1} : tensor<1x4x4x4xf32>
  %4 = graph.mean %3 {axes = [3]} : tensor<1x4x4x1xf32>
  %5 = graph.transpose %4 {permutation = [0, 2, 3, 1]} : tensor<1x4x1x4xf32>
  graph.output "y" %5
}

// -----

// Only the shuffle's own transpose is left, and it works on the channels where they are.
// CHECK-LABEL: "channel shuffle"
// CHECK-NEXT: graph.reshape {{.*}} : tensor<1x3x5x2x4xf32>
// CHECK-NEXT: graph.transpose {{.*}} {permutation = [0, 1, 2, 4, 3]}
// CHECK-NEXT: graph.reshape {{.*}} : tensor<1x3x5x8xf32>
// CHECK-NEXT: graph.output
graph.model do {
  %x = graph.input "channel shuffle" : tensor<1x3x5x8xf32>
  %0 = graph.transpose %x {permutation = [0, 3, 1, 2]} : tensor<1x8x3x5xf32>
  %1 = graph.reshape %0 : tensor<1x2x4x3x5xf32>
  %2 = graph.transpose %1 {permutation = [0, 2, 1, 3, 4]} : tensor<1x4x2x3x5xf32>
  %3 = graph.reshape %2 : tensor<1x8x3x5xf32>
  %4 = graph.transpose %3 {permutation = [0, 2, 3, 1]} : tensor<1x3x5x8xf32>
  graph.output "y" %4
}

// -----

// CHECK-LABEL: "reshape after activation"
// CHECK-NEXT: graph.softmax
// CHECK-NEXT: graph.clamp {{.*}} : tensor<2x3xf32>
// CHECK-NEXT: graph.reshape
graph.model do {
  %x = graph.input "reshape after activation" : tensor<2x3xf32>
  %0 = graph.softmax %x : tensor<2x3xf32>
  %1 = graph.reshape %0 : tensor<6xf32>
  %2 = graph.clamp %1 {clamp = [0, 0.5]} : tensor<6xf32>
  graph.output "y" %2
}

// -----

// Sinking would cost a second transpose, or change the softmax's axis.
// CHECK-LABEL: "must not sink"
// CHECK: [[T:%.*]] = graph.transpose
// CHECK-NEXT: graph.add [[T]], %other
// CHECK-NEXT: graph.softmax [[T]]
graph.model do {
  %x = graph.input "must not sink" : tensor<2x3xf32>
  %other = graph.input "other" : tensor<3x2xf32>
  %0 = graph.transpose %x {permutation = [1, 0]} : tensor<3x2xf32>
  %1 = graph.add %0, %other : tensor<3x2xf32>
  %2 = graph.softmax %0 : tensor<3x2xf32>
  graph.output "sum" %1
  graph.output "softmax" %2
}
