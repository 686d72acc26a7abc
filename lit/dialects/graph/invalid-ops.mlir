// RUN: npuc-opt %s --split-input-file --verify-diagnostics

graph.model do {
  %x = graph.input "x" : tensor<2x3x!graph.quant<i8, 0.5, 0>>
  %c = graph.constant 1 : tensor<2x!graph.quant<i8, 0.5, 0>>
  // expected-error {{the shapes 2x3 and 2 do not broadcast}}
  %y = graph.add %x, %c : tensor<2x3x!graph.quant<i8, 0.5, 0>>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "x" : tensor<4x!q>
  %c = graph.constant 1 : tensor<4xi8>
  // expected-error {{the right operand must be quantised to 8 or 16 bits, not int8}}
  %y = graph.sub %x, %c : tensor<4x!q>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
!u = !graph.quant<ui8, 0.5, 128>
graph.model do {
  %x = graph.input "x" : tensor<4x!q>
  %c = graph.constant 1 : tensor<4x!u>
  // expected-error {{it cannot mix int8 and uint8}}
  %y = graph.mul %x, %c : tensor<4x!q>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "x" : tensor<4x!q>
  // expected-error {{the clamp [6, 0] is empty}}
  %y = graph.clamp %x {clamp = [6, 0]} : tensor<4x!q>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "x" : tensor<4x!q>
  // expected-error {{the result must be quantised to 8 or 16 bits, not int8}}
  %y = graph.clamp %x : tensor<4xi8>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "x" : tensor<4xf32>
  // expected-error {{the input must be quantised to 8 or 16 bits, not float32}}
  %y = graph.requantize %x : tensor<4x!q>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "x" : tensor<4x!q>
  %c = graph.constant 1 : tensor<255xi8>
  // expected-error {{the table must be int8[256], not int8[255]}}
  %y = graph.lookup %x, %c : tensor<4x!q>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "x" : tensor<4xi32>
  // expected-error {{the input must be float32, not int32}}
  %y = graph.quantize %x : tensor<4x!q>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "x" : tensor<4x!q>
  // expected-error {{the result is int32, not float32}}
  %y = graph.dequantize %x : tensor<4xi32>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
!r = !graph.quant<i8, 0.25, -128>
graph.model do {
  %x = graph.input "x" : tensor<1x4x4x1x!q>
  // expected-error {{an operand is int8 (scale 0.5, zero point 0), but the result is int8 (scale 0.25, zero point -128)}}
  %y = graph.max_pool %x {size = [2, 2]} : tensor<1x3x3x1x!r>
}

// -----

graph.model do {
  %x = graph.input "x" : tensor<4x4xi8>
  // expected-error {{the input must have rank 4, not 2}}
  %y = graph.max_pool %x {size = [2, 2]} : tensor<3x3xi8>
}

// -----

graph.model do {
  %x = graph.input "x" : tensor<1x4x4x1xi8>
  // expected-error {{a window lies wholly in the padding}}
  %y = graph.average_pool %x {size = [2, 2], padding = [2, 0, 0, 0]} : tensor<1x5x3x1xi8>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "x" : tensor<2x3x!q>
  // expected-error {{[1, 1] are not distinct axes of a tensor of rank 2}}
  %y = graph.mean %x {axes = [1, 1]} : tensor<2x1x!q>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "x" : tensor<2x3x!q>
  // expected-error {{the result must be int8[2x1], not int8[2]}}
  %y = graph.mean %x {axes = [1]} : tensor<2x!q>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
!p = !graph.quant<i8, 0.00390625, -128>
graph.model do {
  %x = graph.input "x" : tensor<!q>
  // expected-error {{it needs an axis}}
  %y = graph.softmax %x : tensor<!p>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
!p = !graph.quant<i8, 0.00390625, -128>
graph.model do {
  %x = graph.input "x" : tensor<4x!q>
  // expected-error {{beta is 0.0; it must be positive and finite}}
  %y = graph.softmax %x {beta = 0} : tensor<4x!p>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "x" : tensor<4x!q>
  // expected-error {{the result must have scale 1/256 and zero point -128}}
  %y = graph.softmax %x : tensor<4x!q>
}

// -----

graph.model do {
  %x = graph.input "x" : tensor<4xi8>
  // expected-error {{it cannot mix int8 and uint8}}
  %y = graph.reinterpret %x : tensor<4xui8>
}

// -----

graph.model do {
  %x = graph.input "x" : tensor<2x3xi8>
  // expected-error {{[0, 0] is no permutation of 2 axes}}
  %y = graph.transpose %x {permutation = [0, 0]} : tensor<2x2xi8>
}

// -----

graph.model do {
  %x = graph.input "x" : tensor<2x3xi8>
  // expected-error {{it needs padding for each of 2 axes}}
  %y = graph.pad %x {before = [1], after = [1]} : tensor<4x3xi8>
}

// -----

graph.model do {
  %x = graph.input "x" : tensor<4xi8>
  // expected-error {{the padding is negative}}
  %y = graph.pad %x {before = [-1], after = [0]} : tensor<3xi8>
}

// -----

graph.model do {
  %x = graph.input "x" : tensor<4xi8>
  // expected-error {{the value 200 is outside int8}}
  %y = graph.pad %x {before = [1], after = [0], value = 200} : tensor<5xi8>
}

// -----

graph.model do {
  %x = graph.input "x" : tensor<2x3xi8>
  // expected-error {{it needs a start, a step and a size for 2 axes}}
  %y = graph.slice %x {start = [0], step = [1]} : tensor<1x3xi8>
}

// -----

graph.model do {
  %x = graph.input "x" : tensor<4xi8>
  // expected-error {{a step is zero}}
  %y = graph.slice %x {start = [0], step = [0]} : tensor<2xi8>
}

// -----

graph.model do {
  %x = graph.input "x" : tensor<4xi8>
  // expected-error {{it reads outside axis 0, which has size 4}}
  %y = graph.slice %x {start = [2], step = [2]} : tensor<2xi8>
}

// -----

graph.model do {
  // expected-error {{it needs an input}}
  %y = graph.concat {axis = 0} : tensor<4xi8>
}

// -----

graph.model do {
  %x = graph.input "x" : tensor<4xi8>
  // expected-error {{[1] are not distinct axes of a tensor of rank 1}}
  %y = graph.concat %x {axis = 1} : tensor<4xi8>
}

// -----

graph.model do {
  %x = graph.input "x" : tensor<2x3xi8>
  %c = graph.constant 1 : tensor<2x4xi8>
  // expected-error {{the shapes 2x3 and 2x4 differ outside axis 0}}
  %y = graph.concat %x, %c {axis = 0} : tensor<4x3xi8>
}

// -----

graph.model do {
  %x = graph.input "x" : tensor<4xi8>
  %c = graph.constant 1 : tensor<4xi16>
  // expected-error {{it cannot join int8 and int16}}
  %y = graph.concat %x, %c {axis = 0} : tensor<8xi8>
}

// -----

!rows = !graph.quant<i8, [0.5, 0.25], 0, axis 0>
graph.model do {
  %x = graph.constant 1 : tensor<2x!rows>
  // expected-error {{the result must have a single scale}}
  %y = graph.reshape %x : tensor<2x!rows>
}

// -----

!rows = !graph.quant<i8, [0.5, 0.25], 0, axis 0>
graph.model do {
  %x = graph.constant 1 : tensor<2xi8>
  // expected-error {{the result must have a single scale}}
  %y = graph.reinterpret %x : tensor<2x!rows>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
!rows = !graph.quant<i8, [0.5, 0.25], 0, axis 0>
graph.model do {
  %x = graph.constant 1 : tensor<2x!q>
  %a = graph.constant 1 : tensor<256xi8>
  // expected-error {{the result must have a single scale}}
  %y = graph.lookup %x, %a : tensor<2x!rows>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
!u = !graph.quant<ui8, 0.5, 128>
graph.model do {
  %x = graph.constant 1 : tensor<4x!q>
  // expected-error {{it cannot mix int8 and uint8}}
  %y = graph.clamp %x {clamp = [0, 6]} : tensor<4x!u>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
!u = !graph.quant<ui8, 0.5, 128>
graph.model do {
  %x = graph.constant 1 : tensor<4x!q>
  // expected-error {{it cannot mix int8 and uint8}}
  %y = graph.mean %x {axes = [0]} : tensor<1x!u>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
!p = !graph.quant<i8, 0.00390625, -128>
graph.model do {
  %x = graph.constant 1 : tensor<4x!q>
  // expected-error {{in fixed point it has no clamp}}
  %y = graph.softmax %x {clamp = [0, 6]} : tensor<4x!p>
}

// -----

!wide = !graph.quant<i16, 0.5, 0>
graph.model do {
  %x = graph.constant 1 : tensor<4x!wide>
  // expected-error {{the result must be int16 with scale 1/32768}}
  %y = graph.softmax %x : tensor<4x!wide>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<4xi32>
  // expected-error {{it takes real numbers, not int32}}
  %y = graph.softmax %x : tensor<4xi32>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<1x1x1x1xi8>
  // expected-error {{the padded image has 10,000,200,001 pixels, which is too many}}
  %y = graph.max_pool %x {size = [1, 1], stride = [100000, 100000], padding = [0, 100000, 0, 100000]} : tensor<1x2x2x1xi8>
}
