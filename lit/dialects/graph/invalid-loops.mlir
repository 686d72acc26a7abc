// RUN: npuc-opt %s --split-input-file --verify-diagnostics

graph.model do {
  %x = graph.input "x" : tensor<1x5x4xf32>
  // expected-error {{it cannot take 0 steps}}
  %s = graph.loop %x {steps = 0} : tensor<1x4xf32>
  %y = graph.end_loop %s {steps = 5} : tensor<1x5x4xf32>
}

// -----

graph.model do {
  %x = graph.input "x" : tensor<1x5x4xf32>
  // expected-error {{it needs an operand for each state, and a result for each operand}}
  %s = graph.loop %x {steps = 5, states = 2} : tensor<1x4xf32>
  %y = graph.end_loop %s {steps = 5} : tensor<1x5x4xf32>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<1x2x!graph.quant<i8, [0.5, 0.25], 0, axis 1>>
  // expected-error {{result 0 must have a single scale}}
  %s = graph.loop %x {steps = 5, states = 1} : tensor<1x2x!graph.quant<i8, [0.5, 0.25], 0, axis 1>>
}

// -----

graph.model do {
  %x = graph.input "x" : tensor<1x5x4xf32>
  // expected-error {{result 0 must be float32[1x5x4], not float32[1x4]}}
  %s = graph.loop %x {steps = 5, states = 1} : tensor<1x4xf32>
  %y = graph.end_loop %s {steps = 5} : tensor<1x5x4xf32>
}

// -----

graph.model do {
  %x = graph.input "x" : tensor<1x5x4xf32>
  // expected-error {{operand 0 must be float32[1x6x4], not float32[1x5x4]}}
  %s = graph.loop %x {steps = 6} : tensor<1x4xf32>
  %y = graph.end_loop %s {steps = 5} : tensor<1x5x4xf32>
}

// -----

graph.model do {
  %x = graph.input "x" : tensor<1x5x4xf32>
  %s = graph.loop %x {steps = 5} : tensor<1x4xf32>
  // expected-error {{result 0 must be float32[1x5x4], not float32[5x1x4]}}
  %y = graph.end_loop %s {steps = 5} : tensor<5x1x4xf32>
}

// -----

graph.model do {
  %x = graph.input "x" : tensor<5xf32>
  // expected-error {{a step of a sequence needs a batch}}
  %s = graph.loop %x {steps = 5} : tensor<f32>
}

// -----

graph.model do {
  %x = graph.input "x" : tensor<1x5x4xf32>
  // expected-error {{the loop has no end}}
  %s = graph.loop %x {steps = 5} : tensor<1x4xf32>
}

// -----

graph.model do {
  %x = graph.input "x" : tensor<1x5x4xf32>
  %s = graph.loop %x {steps = 5} : tensor<1x4xf32>
  // expected-error {{its steps or the types of its states differ from its loop's}}
  %y = graph.end_loop %s {steps = 3} : tensor<1x3x4xf32>
}

// -----

graph.model do {
  %x = graph.input "x" : tensor<1x5x4xf32>
  %s = graph.loop %x {steps = 5} : tensor<1x4xf32>
  %t = graph.loop %x {steps = 5} : tensor<1x4xf32>
  // expected-error {{it reads the steps of two loops}}
  %y = graph.add %s, %t : tensor<1x4xf32>
}

// -----

graph.model do {
  %x = graph.input "x" : tensor<1x5x4xf32>
  %s = graph.loop %x {steps = 5} : tensor<1x4xf32>
  %y = graph.end_loop %s {steps = 5} : tensor<1x5x4xf32>
  // expected-error {{it reads a value of a step outside that step's loop}}
  %z = graph.add %s, %s : tensor<1x4xf32>
}

// -----

graph.model do {
  %x = graph.input "x" : tensor<1x5x4xf32>
  %s = graph.loop %x {steps = 5} : tensor<1x4xf32>
  // expected-error {{it reads a value of a step outside that step's loop}}
  graph.output "s" %s
  %y = graph.end_loop %s {steps = 5} : tensor<1x5x4xf32>
}

// -----

graph.model do {
  %s = graph.input "s" : tensor<1x4xf32>
  // expected-error {{none of its operands depends on the start of a loop}}
  %y = graph.end_loop %s {steps = 5} : tensor<1x5x4xf32>
}

// -----

graph.model do {
  %x = graph.input "x" : tensor<1x5x4xf32>
  %s = graph.loop %x {steps = 5} : tensor<1x4xf32>
  // expected-error {{loops do not nest}}
  %t = graph.loop %s {steps = 4} : tensor<1xf32>
}
