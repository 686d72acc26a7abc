// RUN: npuc-opt %s --split-input-file -p graph-recognize | filecheck %s

// CHECK-LABEL: "layer norm"
// CHECK-DAG: [[GAIN:%.*]] = graph.constant [1.0, 2.0, 3.0, 4.0]
// CHECK: [[Y:%.*]] = graph.layer_norm %x, [[GAIN]], {{.*}} {norm = "standard", epsilon = 0.25}
// CHECK-NEXT: graph.output "y" [[Y]]
graph.model do {
  %x = graph.input "layer norm" : tensor<2x4xf32>
  %epsilon = graph.constant 0.25 : tensor<f32>
  %gain = graph.constant [1, 2, 3, 4] : tensor<4xf32>
  %mean = graph.mean %x {axes = [1]} : tensor<2x1xf32>
  %centred = graph.sub %x, %mean : tensor<2x4xf32>
  %squares = graph.mul %centred, %centred : tensor<2x4xf32>
  %variance = graph.mean %squares {axes = [1]} : tensor<2x1xf32>
  %safe = graph.add %variance, %epsilon : tensor<2x1xf32>
  %inverse = graph.unary %safe {function = "rsqrt"} : tensor<2x1xf32>
  %unit = graph.mul %centred, %inverse : tensor<2x4xf32>
  %y = graph.mul %unit, %gain : tensor<2x4xf32>
  graph.output "y" %y
}

// -----

// CHECK-LABEL: "attention"
// CHECK: [[SCORES:%.*]] = graph.matmul
// CHECK-NEXT: [[Y:%.*]] = graph.masked_softmax [[SCORES]], %mask {beta = 0.5, guard = true}
// CHECK-NEXT: graph.output "y" [[Y]]
graph.model do {
  %x = graph.input "attention" : tensor<2x2xf32>
  %mask = graph.input "mask" : tensor<2xf32>
  %half = graph.constant 0.5 : tensor<f32>
  %zero = graph.constant 0 : tensor<f32>
  %scores = graph.matmul %x, %x : tensor<2x2xf32>
  %scaled = graph.mul %scores, %half : tensor<2x2xf32>
  %masked = graph.add %scaled, %mask : tensor<2x2xf32>
  %shares = graph.softmax %masked : tensor<2x2xf32>
  %nan = graph.binary %shares, %shares {function = "not_equal"} : tensor<2x2xi1>
  %y = graph.select %zero, %shares, %nan : tensor<2x2xf32>
  graph.output "y" %y
}

// -----

// MUST NOT FIRE: the mean of the cubes makes no norm, and the gate is not the tensor's own.
// CHECK-LABEL: "look-alikes"
// CHECK-NOT: graph.{{layer_norm|normalize}}
// CHECK-NOT: silu
graph.model do {
  %x = graph.input "look-alikes" : tensor<2x4xf32>
  %other = graph.input "other" : tensor<2x4xf32>
  %squares = graph.mul %x, %x : tensor<2x4xf32>
  %cubes = graph.mul %squares, %x : tensor<2x4xf32>
  %mean = graph.mean %cubes {axes = [1]} : tensor<2x1xf32>
  %y = graph.mul %x, %mean : tensor<2x4xf32>
  %gate = graph.unary %other {function = "sigmoid"} : tensor<2x4xf32>
  %z = graph.mul %x, %gate : tensor<2x4xf32>
  graph.output "y" %y
  graph.output "z" %z
}
