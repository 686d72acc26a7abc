// RUN: npuc-opt %s --split-input-file --verify-diagnostics

!q = !graph.quant<i8, 0.5, []>
// expected-error {{there is no zero point}}
graph.model do {}

// -----

// expected-error {{a single scale has no axis}}
graph.model do {
  %x = graph.input "x" : tensor<4x!graph.quant<i8, 0.5, 0, axis 9>>
}

// -----

// expected-error {{graph.input: another has the name 'x'}}
graph.model do {
  %a = graph.input "x" : tensor<4xi8>
  %b = graph.input "x" : tensor<4xi8>
}

// -----

// expected-error {{dfg.input: it cannot lie in a graph.model}}
graph.model do {
  %x = dfg.input "x" : tensor<4xi8>
}

// -----

// expected-error {{it must lie directly in a module}}
graph.model do {
  graph.model do {}
}

// -----

// expected-error {{the value 0.5 is outside int8}}
graph.model do {
  %x = graph.input "x" : tensor<4xi8>
  %y = graph.pad %x {before = [1], after = [0], value = 0.5} : tensor<5xi8>
}

// -----

// expected-error {{the clamp [0.2, 0.7] lies between values of int8}}
graph.model do {
  %x = graph.input "x" : tensor<4xi8>
  %y = graph.clamp %x {clamp = [0.2, 0.7]} : tensor<4xi8>
}

// -----

// expected-error {{is too small}}
graph.model do {
  %x = graph.input "x" : tensor<4x!graph.quant<i8, 1.0e-12, 0>>
  %y = graph.softmax %x : tensor<4x!graph.quant<i8, 0.00390625, -128>>
}

// -----

// expected-error {{graph.input: Expected 1 result, but got 0}}
graph.model do {
  graph.input "x"
}

// -----

// expected-error {{sizes must follow the output that they belong to}}
graph.model do {
  %x = graph.input "x" : tensor<9xi64>
  graph.output "y" %x {sizes = true}
}

// -----

// expected-error {{did you mean 'sigmoid'?}}
graph.model do {
  %x = graph.input "x" : tensor<4x!graph.quant<i8, 0.5, 0>>
  %y = graph.unary %x {function = "sigmod"} : tensor<4x!graph.quant<i8, 0.5, 0>>
}

// -----

// expected-error {{the input must be quantised to 8 or 16 bits}}
graph.model do {
  %x = graph.input "x" : tensor<1x2x2x2x!graph.quant<i32, 0.5, 0>>
  %y = graph.resize_linear %x {stepped = true} : tensor<1x3x5x2x!graph.quant<i32, 0.5, 0>>
}
