// RUN: npuc-opt %s --split-input-file --verify-diagnostics

// The families of functions, reductions, resizing, indexing and foreign operators.

graph.model do {
  %x = graph.constant 1 : tensor<4xf32>
  // expected-error {{unknown function 'sigmod'; did you mean 'sigmoid'?}}
  %y = graph.unary %x {function = "sigmod"} : tensor<4xf32>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<4xf32>
  // expected-error {{not cannot take float32}}
  %y = graph.unary %x {function = "not"} : tensor<4xf32>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<4xi32>
  // expected-error {{it takes real numbers, not int32}}
  %y = graph.unary %x {function = "exp"} : tensor<4xi32>
}

// -----

graph.model do {
  %x = graph.constant true : tensor<4xi1>
  // expected-error {{bool cannot be clamped}}
  %y = graph.unary %x {function = "not", clamp = [0, 1]} : tensor<4xi1>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
!rows = !graph.quant<i8, [0.5, 0.25], 0, axis 0>
graph.model do {
  %x = graph.constant 1 : tensor<2x!rows>
  // expected-error {{the operand must have a single scale}}
  %y = graph.unary %x {function = "exp", arithmetic = "real"} : tensor<2x!q>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.constant 1 : tensor<4x!q>
  // expected-error {{sin has no fixed-point form; give it arithmetic = "real"}}
  %y = graph.unary %x {function = "sin"} : tensor<4x!q>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
!u = !graph.quant<ui8, 0.5, 128>
graph.model do {
  %x = graph.constant 1 : tensor<4x!q>
  // expected-error {{it cannot mix int8 and uint8}}
  %y = graph.unary %x {function = "tanh"} : tensor<4x!u>
}

// -----

!wide = !graph.quant<i16, 0.5, 0>
graph.model do {
  %x = graph.constant 1 : tensor<4x!wide>
  // expected-error {{with 16 bits, the result's scale must be 1/32768 and both zero points 0}}
  %y = graph.unary %x {function = "tanh"} : tensor<4x!wide>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<4x!graph.quant<i16, 4.0, 0>>
  // expected-error {{the input's scale, 4, is too large}}
  %y = graph.unary %x {function = "tanh"} : tensor<4x!graph.quant<i16, 0.000030517578125, 0>>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.constant 1 : tensor<4x!q>
  // expected-error {{the result's scale, 0.001, is too small for hard_swish}}
  %y = graph.unary %x {function = "hard_swish"} : tensor<4x!graph.quant<i8, 0.001, 0>>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<4xf32>
  // expected-error {{unknown function 'power'; did you mean 'pow'?}}
  %y = graph.binary %x, %x {function = "power"} : tensor<4xf32>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<4xf32>
  // expected-error {{write it as graph.add}}
  %y = graph.binary %x, %x {function = "add"} : tensor<4xf32>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<4xf32>
  %a = graph.constant 1 : tensor<4xi32>
  // expected-error {{it cannot mix float32 and int32}}
  %y = graph.binary %x, %a {function = "div"} : tensor<4xf32>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<4xf32>
  // expected-error {{the output must be bool[4], not float32[4]}}
  %y = graph.binary %x, %x {function = "less"} : tensor<4xf32>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<4xi8>
  // expected-error {{and cannot take int8}}
  %y = graph.binary %x, %x {function = "and"} : tensor<4xi8>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.constant 1 : tensor<4x!q>
  // expected-error {{div has no fixed-point form; give it arithmetic = "real"}}
  %y = graph.binary %x, %x {function = "div"} : tensor<4x!q>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<4xf32>
  %a = graph.constant 1 : tensor<4xi32>
  %b = graph.constant true : tensor<4xi1>
  // expected-error {{an operand is int32, but the result is float32}}
  %y = graph.select %x, %a, %b : tensor<4xf32>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<4xf32>
  %a = graph.constant 1 : tensor<4xi8>
  // expected-error {{the condition must be bool, not int8}}
  %y = graph.select %x, %x, %a : tensor<4xf32>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.constant 1 : tensor<4x!q>
  // expected-error {{it takes no quantised tensors}}
  %y = graph.cast %x : tensor<4xf32>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<4xi8>
  // expected-error {{the output must be int8[1], not int32[1]}}
  %y = graph.reduce %x {function = "sum", axes = [0]} : tensor<1xi32>
}

// -----

graph.model do {
  %x = graph.constant true : tensor<4xi1>
  // expected-error {{sum cannot take bool}}
  %y = graph.reduce %x {function = "sum", axes = [0]} : tensor<1xi1>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<2x3xf32>
  // expected-error {{it takes one axis}}
  %y = graph.arg_extreme %x {function = "max", axes = [0, 1]} : tensor<1x1xi64>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<4xf32>
  // expected-error {{the output must be int64[2], not int32[2]}}
  %y = graph.top_k %x {count = 2} : tensor<2xi32>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<4xf32>
  // expected-error {{it cannot pick 5 of 4 values}}
  %y = graph.top_k %x {count = 5} : tensor<5xi64>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<4xf32>
  // expected-error {{an index cannot be int8}}
  %y = graph.arg_extreme %x {function = "max", axes = [0]} : tensor<1xi8>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<4xi32>
  // expected-error {{it takes real numbers, not int32}}
  %y = graph.normalize %x {norm = "rms", axes = [0]} : tensor<4xi32>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<4xf32>
  // expected-error {{[1] are not distinct axes of a tensor of rank 1}}
  %y = graph.normalize %x {norm = "rms", axes = [1]} : tensor<4xf32>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.constant 1 : tensor<4x!q>
  // expected-error {{the result must have scale 1/128}}
  %y = graph.normalize %x {norm = "l2", axes = [0]} : tensor<4x!q>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<4xf32>
  // expected-error {{the window is negative}}
  %y = graph.local_response %x {before = -1, after = 1, bias = 1, alpha = 1, beta = 0.5} : tensor<4xf32>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<2x2xi8>
  // expected-error {{the input must have rank 4, not 2}}
  %y = graph.resize_nearest %x : tensor<1x4x4x1xi8>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<1x2x2x1xi8>
  // expected-error {{the result must have rank 4, not 2}}
  %y = graph.resize_nearest %x : tensor<4x4xi8>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<1x2x2x1xi8>
  // expected-error {{the factors must be positive}}
  %y = graph.resize_nearest %x {factors = [2, 0]} : tensor<1x4x4x1xi8>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<1x2x2x1xi32>
  // expected-error {{it takes real numbers, not int32}}
  %y = graph.resize_linear %x : tensor<1x4x4x1xi32>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
!r = !graph.quant<i8, 0.25, -128>
graph.model do {
  %x = graph.constant 1 : tensor<1x2x2x1x!q>
  // expected-error {{an operand is int8 (scale 0.5, zero point 0), but the result is int8 (scale 0.25, zero point -128)}}
  %y = graph.resize_linear %x {stepped = true} : tensor<1x4x4x1x!r>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<2x3xi8>
  // expected-error {{the output must be int8[2x3], not int8[2x1]}}
  %y = graph.broadcast %x : tensor<2x1xi8>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<4xi8>
  %a = graph.constant 1 : tensor<2xi32>
  // expected-error {{an operand is int8, but the result is uint8}}
  %y = graph.gather %x, %a {axis = 0} : tensor<2xui8>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<4xi8>
  %a = graph.constant 1 : tensor<2xf32>
  // expected-error {{the indices must be int32 or int64, not float32}}
  %y = graph.gather %x, %a {axis = 0} : tensor<2xi8>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<4xi8>
  %a = graph.constant 1 : tensor<2xi32>
  // expected-error {{[-1] are not distinct axes of a tensor of rank 1}}
  %y = graph.gather %x, %a {axis = -1} : tensor<2xi8>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<4x4xi8>
  %a = graph.constant 1 : tensor<2x3xi32>
  // expected-error {{indices of shape 2x3 do not fit 4x4}}
  %y = graph.gather_nd %x, %a : tensor<2xi8>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<4x4xi8>
  // expected-error {{the input must have rank 4, not 2}}
  %y = graph.blocks %x {direction = "space_to_depth", block = [2, 2]} : tensor<2x2xi8>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<1x4x4x1xi8>
  // expected-error {{the block must have a positive size}}
  %y = graph.blocks %x {direction = "space_to_depth", block = [0, 2]} : tensor<1x2x2x4xi8>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<1x4x5x1xi8>
  // expected-error {{1x4x5x1 does not divide into blocks of 2x2}}
  %y = graph.blocks %x {direction = "space_to_depth", block = [2, 2]} : tensor<1x2x2x4xi8>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<4xf32>
  // expected-error {{it needs an output}}
  graph.foreign %x {operator = "Unique", runtime = "onnxruntime", model = blob<"0123456789abcdef">}
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<4xf32>
  // expected-error {{result 0 has no sizes}}
  %y = graph.foreign %x {operator = "Unique", runtime = "onnxruntime", model = blob<"0123456789abcdef">, open_results = [0]} : tensor<4xf32>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<4xf32>
  // expected-error {{it takes plain integers of one type, not float32}}
  %y = graph.bitwise_xor %x, %x : tensor<4xf32>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<3xf32>
  // expected-error {{a row of 3 does not divide into pairs}}
  %y = graph.rotary %x, %x, %x : tensor<3xf32>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<4xf32>
  // expected-error {{beta is -1.0; it must be positive and finite}}
  %y = graph.masked_softmax %x, %x {beta = -1} : tensor<4xf32>
}
