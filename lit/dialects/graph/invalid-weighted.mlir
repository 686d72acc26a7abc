// RUN: npuc-opt %s --split-input-file --verify-diagnostics

graph.model do {
  %x = graph.input "x" : tensor<1x4x4x2x!graph.quant<i8, 0.5, 0>>
  %w = graph.constant 1 : tensor<3x3x3x2x!graph.quant<i8, 0.5, 0>>
  %b = graph.constant 1 : tensor<3xi32>
  // expected-error {{the result must be int8[1x2x2x3], not int8[1x4x4x3]}}
  %y = graph.conv %x, %w, %b : tensor<1x4x4x3x!graph.quant<i8, 0.5, 0>>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "x" : tensor<4x4x2x!q>
  %w = graph.constant 1 : tensor<3x1x1x2x!q>
  %b = graph.constant 1 : tensor<3xi32>
  // expected-error {{the input must have rank 4, not 3}}
  %y = graph.conv %x, %w, %b : tensor<4x4x3x!q>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "x" : tensor<1x4x4x2x!q>
  %w = graph.constant 1 : tensor<3x2x!q>
  %b = graph.constant 1 : tensor<3xi32>
  // expected-error {{the filter must have rank 4, not 2}}
  %y = graph.conv %x, %w, %b : tensor<1x4x4x3x!q>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "x" : tensor<1x4x4x2x!q>
  %w = graph.constant 1 : tensor<3x1x1x5x!q>
  %b = graph.constant 1 : tensor<3xi32>
  // expected-error {{the input has 2 channels, but the filter takes 5}}
  %y = graph.conv %x, %w, %b : tensor<1x4x4x3x!q>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "x" : tensor<1x4x4x2x!q>
  %w = graph.constant 1 : tensor<3x1x1x1x!q>
  %b = graph.constant 1 : tensor<3xi32>
  // expected-error {{3 output channels do not divide into 2 groups}}
  %y = graph.conv %x, %w, %b {groups = 2} : tensor<1x4x4x3x!q>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "x" : tensor<1x4x4x2x!q>
  %w = graph.constant 1 : tensor<3x1x1x2x!q>
  %b = graph.constant 1 : tensor<3xi32>
  // expected-error {{the window's size, stride and dilation must be positive}}
  %y = graph.conv %x, %w, %b {stride = [0, 1]} : tensor<1x4x4x3x!q>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "x" : tensor<1x4x4x2x!q>
  %w = graph.constant 1 : tensor<3x1x1x2x!q>
  %b = graph.constant 1 : tensor<3xi32>
  // expected-error {{the padding [-1, 0, 0, 0] is negative}}
  %y = graph.conv %x, %w, %b {padding = [-1, 0, 0, 0]} : tensor<1x3x4x3x!q>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "x" : tensor<1x4x4x2x!q>
  %w = graph.constant 1 : tensor<3x3x3x2x!q>
  %b = graph.constant 1 : tensor<3xi32>
  // expected-error {{the window spans 5, but the padded width is 4}}
  %y = graph.conv %x, %w, %b {dilation = [1, 2]} : tensor<1x2x1x3x!q>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "x" : tensor<1x4x4x2x!q>
  %w = graph.constant 1 : tensor<2x1x1x2x!q>
  %b = graph.constant 1 : tensor<2xi32>
  // expected-error {{the filter's first dimension must be 1}}
  %y = graph.depthwise_conv %x, %w, %b : tensor<1x4x4x2x!q>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "x" : tensor<1x4x4x2x!q>
  %w = graph.constant 1 : tensor<1x1x1x3x!q>
  %b = graph.constant 1 : tensor<3xi32>
  // expected-error {{3 output channels are no multiple of 2 input channels}}
  %y = graph.depthwise_conv %x, %w, %b : tensor<1x4x4x3x!q>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "x" : tensor<4x!q>
  %w = graph.constant 1 : tensor<2x4x!q>
  %b = graph.constant 1 : tensor<2xi32>
  // expected-error {{the input must have rank 2 or more, not 1}}
  %y = graph.dense %x, %w, %b : tensor<1x2x!q>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "x" : tensor<1x4x!q>
  %w = graph.constant 1 : tensor<2x5x!q>
  %b = graph.constant 1 : tensor<2xi32>
  // expected-error {{a sample has 4 values, but the filter takes 5}}
  %y = graph.dense %x, %w, %b : tensor<1x2x!q>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "x" : tensor<1x4x!q>
  %w = graph.constant 1 : tensor<2x4x!q>
  %b = graph.constant 1 : tensor<3xi32>
  // expected-error {{the bias must be int32[2], not int32[3]}}
  %y = graph.dense %x, %w, %b : tensor<1x2x!q>
}

// -----

graph.model do {
  %x = graph.input "x" : tensor<1x4xf32>
  %w = graph.constant 1 : tensor<2x4xf32>
  %b = graph.constant 1 : tensor<2xi32>
  // expected-error {{the bias must be float32[2], not int32[2]}}
  %y = graph.dense %x, %w, %b : tensor<1x2xf32>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "x" : tensor<1x4xf32>
  %w = graph.constant 1 : tensor<2x4x!q>
  %b = graph.constant 1 : tensor<2xf32>
  // expected-error {{a float input needs a float filter and result}}
  %y = graph.dense %x, %w, %b : tensor<1x2xf32>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "x" : tensor<1x4xi8>
  %w = graph.constant 1 : tensor<2x4x!q>
  %b = graph.constant 1 : tensor<2xi32>
  // expected-error {{the input must be quantised to 8 or 16 bits, not int8}}
  %y = graph.dense %x, %w, %b : tensor<1x2x!q>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "x" : tensor<1x4x!q>
  %w = graph.constant 1 : tensor<2x4x!q>
  %b = graph.constant 1 : tensor<2xi32>
  // expected-error {{the result must be quantised to 8 or 16 bits, not float32}}
  %y = graph.dense %x, %w, %b : tensor<1x2xf32>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "x" : tensor<1x4x!q>
  %w = graph.constant 1 : tensor<2x4xi8>
  %b = graph.constant 1 : tensor<2xi32>
  // expected-error {{the filter must be quantised to 8 bits, not int8}}
  %y = graph.dense %x, %w, %b : tensor<1x2x!q>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "x" : tensor<1x4x!q>
  %w = graph.constant 1 : tensor<2x4x!graph.quant<i8, [1, 2, 3, 4], 0, axis 1>>
  %b = graph.constant 1 : tensor<2xi32>
  // expected-error {{the filter's scales must lie on axis 0}}
  %y = graph.dense %x, %w, %b : tensor<1x2x!q>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "x" : tensor<1x4x!q>
  %w = graph.constant 1 : tensor<2x4x!q>
  %b = graph.constant 1 : tensor<2xi32>
  // expected-error {{the result must have a single scale}}
  %y = graph.dense %x, %w, %b : tensor<1x2x!graph.quant<i8, [1, 2], 0, axis 1>>
}

// -----

!r = !graph.quant<i8, 0.25, -128>
graph.model do {
  %x = graph.constant 1 : tensor<1x4xf32>
  %a = graph.constant 1 : tensor<2x4x!r>
  %b = graph.constant 1 : tensor<2xf32>
  // expected-error {{with ranging, the filter must be quantised about zero, by output}}
  %y = graph.dense %x, %a, %b {ranging = "symmetric"} : tensor<1x2xf32>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<1x2x2x1xf32>
  %a = graph.constant 1 : tensor<2x2xf32>
  %b = graph.constant 1 : tensor<1xf32>
  // expected-error {{the input and filter must have rank 4}}
  %y = graph.conv_transpose %x, %a, %b {size = [4, 4]} : tensor<1x4x4x1xf32>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<1x2x2x1xf32>
  %a = graph.constant 1 : tensor<1xf32>
  // expected-error {{the size and the stride must be positive}}
  %y = graph.conv_transpose %x, %x, %a {size = [4, 4], stride = [0, 2]} : tensor<1x4x4x1xf32>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<2x3xf32>
  %a = graph.constant 1 : tensor<3xf32>
  // expected-error {{both operands must have rank 2 or more}}
  %y = graph.matmul %x, %a : tensor<2xf32>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<2x3xf32>
  // expected-error {{it cannot sum 3 columns with 2 rows}}
  %y = graph.matmul %x, %x : tensor<2x3xf32>
}

// -----

graph.model do {
  %x = graph.constant 1 : tensor<2x2xi8>
  // expected-error {{it cannot make int32 of int8 and int8}}
  %y = graph.matmul %x, %x : tensor<2x2xi32>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
!r = !graph.quant<i8, 0.25, -128>
!cell = !graph.quant<i16, 0.000244140625, 0>
graph.model do {
  %x = graph.constant 1 : tensor<1x5x1x!q>
  %a = graph.constant 1 : tensor<4x1x!q>
  %b = graph.constant 1 : tensor<4xi32>
  %c = graph.constant 1 : tensor<1x1x!q>
  %d = graph.constant 1 : tensor<1x1x!cell>
  // expected-error {{a result is int8 (scale 0.25, zero point -128), but its state is int8 (scale 0.5, zero point 0)}}
  %y:3 = graph.lstm %x, %a, %a, %b, %c, %d : tensor<1x5x1x!r>, tensor<1x1x!q>, tensor<1x1x!cell>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.constant 1 : tensor<1x5x1x!q>
  %a = graph.constant 1 : tensor<4x1x!q>
  %b = graph.constant 1 : tensor<4xi32>
  %c = graph.constant 1 : tensor<1x1x!q>
  %d = graph.constant 1 : tensor<1x1x!graph.quant<i16, 0.0003, 0>>
  // expected-error {{the cell's scale, 0.0003, is no power of two}}
  %y:3 = graph.lstm %x, %a, %a, %b, %c, %d : tensor<1x5x1x!q>, tensor<1x1x!q>, tensor<1x1x!graph.quant<i16, 0.0003, 0>>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
!cell = !graph.quant<i16, 0.000244140625, 0>
graph.model do {
  %x = graph.constant 1 : tensor<1x5x1x!q>
  %a = graph.constant 1 : tensor<4x1x!q>
  %b = graph.constant 1 : tensor<4xi32>
  %c = graph.constant 1 : tensor<1x1x!q>
  %d = graph.constant 1 : tensor<1x1x!cell>
  // expected-error {{the cell's clip, -1.5, is negative}}
  %y:3 = graph.lstm %x, %a, %a, %b, %c, %d {cell_clip = -1.5} : tensor<1x5x1x!q>, tensor<1x1x!q>, tensor<1x1x!cell>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
!r = !graph.quant<i8, 0.25, -128>
!cell = !graph.quant<i16, 0.000244140625, 0>
graph.model do {
  %x = graph.constant 1 : tensor<1x5x1x!q>
  %a = graph.constant 1 : tensor<4x1x!r>
  %b = graph.constant 1 : tensor<4x1x!q>
  %c = graph.constant 1 : tensor<4xi32>
  %d = graph.constant 1 : tensor<1x1x!q>
  %e = graph.constant 1 : tensor<1x1x!cell>
  // expected-error {{a filter must be quantised by rows about zero, not int8 (scale 0.25, zero point -128)}}
  %y:3 = graph.lstm %x, %a, %b, %c, %d, %e : tensor<1x5x1x!q>, tensor<1x1x!q>, tensor<1x1x!cell>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
!cell = !graph.quant<i16, 0.000244140625, 0>
graph.model do {
  %x = graph.constant 1 : tensor<1x5x1x!q>
  %a = graph.constant 1 : tensor<8x1x!graph.quant<i8, [1, 2, 1, 1, 1, 1, 1, 1], 0, axis 0>>
  %b = graph.constant 1 : tensor<4x1x!q>
  %c = graph.constant 1 : tensor<4xi32>
  %d = graph.constant 1 : tensor<1x1x!q>
  %e = graph.constant 1 : tensor<1x1x!cell>
  // expected-error {{a gate's weights must share one scale}}
  %y:3 = graph.lstm %x, %a, %b, %c, %d, %e : tensor<1x5x1x!q>, tensor<1x1x!q>, tensor<1x1x!cell>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "x" : tensor<1x4x!q>
  %w = graph.constant 1 : tensor<2x4x!q>
  %b = graph.constant 1 : tensor<2xi32>
  // expected-error {{an int32 result has no zero point}}
  %y = graph.dense %x, %w, %b {rounding = "up"} : tensor<1x2x!graph.quant<i32, 0.5, 1>>
}
