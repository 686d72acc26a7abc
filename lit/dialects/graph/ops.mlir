// RUN: %roundtrip

// The signature and state. The printer adds the version.
graph.model do {
  %x = graph.input "signature" : tensor<1x4xi8>
  %s = graph.state "memory" 7 : tensor<1x4xi8>
  graph.update %s, %x
  graph.output "old" %s
}
// CHECK: graph.model {version = 2} do {
// CHECK-NEXT: %x = graph.input "signature" : tensor<1x4xi8>
// CHECK-NEXT: %s = graph.state "memory" 7 : tensor<1x4xi8>
// CHECK-NEXT: graph.update %s, %x
// CHECK-NEXT: graph.output "old" %s

// -----

// Constants of every element type. Equal elements print as one.
graph.model do {
  %same = graph.constant [3, 3, 3] : tensor<3xi16>
  %i8 = graph.constant [-128, 127] : tensor<2xi8>
  %u8 = graph.constant [0, 255] : tensor<2xui8>
  %i32 = graph.constant -2147483648 : tensor<i32>
  %i64 = graph.constant [9007199254740993, -1] : tensor<2xi64>
  %bool = graph.constant [true, false] : tensor<2xi1>
  %f32 = graph.constant [0.1, -0.0, 1.0e-30, -inf] : tensor<4xf32>
  %f64 = graph.constant 0.30000000000000004 : tensor<1xf64>
}
// CHECK-LABEL: %same = graph.constant 3 : tensor<3xi16>
// CHECK-NEXT: [-128, 127] : tensor<2xi8>
// CHECK-NEXT: [0, 255] : tensor<2xui8>
// CHECK-NEXT: -2147483648 : tensor<i32>
// CHECK-NEXT: [9007199254740993, -1] : tensor<2xi64>
// CHECK-NEXT: [true, false] : tensor<2xi1>
// CHECK-NEXT: [0.1, -0.0, 1.0e-30, -inf] : tensor<4xf32>
// CHECK-NEXT: 0.30000000000000004 : tensor<1xf64>

// -----

// Weighted layers, with scales and zero points by channel. Defaults go unwritten.
!q = !graph.quant<i8, 0.5, 0>
!r = !graph.quant<i8, 0.25, -128>
graph.model do {
  %x = graph.input "weighted" : tensor<1x8x8x2x!q>
  %w = graph.constant 1 : tensor<2x3x3x1x!graph.quant<i8, [0.5, 0.1], [1, -2], axis 0>>
  %b = graph.constant [10, -10] : tensor<2xi32>
  %conv = graph.conv %x, %w, %b {groups = 2, stride = [2, 1], dilation = [1, 2], padding = [0, 1, 2, 2], clamp = [0, 6]} : tensor<1x4x8x2x!q>
  %dw = graph.constant 1 : tensor<1x3x3x2x!graph.quant<i8, [0.5, 0.1], [0, 0], axis 3>>
  %depth = graph.depthwise_conv %conv, %dw, %b {stride = [1, 1]} : tensor<1x2x6x2x!q>
  %fw = graph.constant 1 : tensor<2x24x!q>
  %dense = graph.dense %depth, %fw, %b {rounding = "away"} : tensor<1x2x!r>
}
// CHECK-LABEL: "weighted"
// CHECK-NEXT: tensor<2x3x3x1x!graph.quant<i8, [0.5, 0.1], [1, -2], axis 0>>
// CHECK: graph.conv %x, %w, %b {clamp = [0, 6], stride = [2, 1], dilation = [1, 2], padding = [0, 1, 2, 2], groups = 2} : tensor<1x4x8x2x
// CHECK-NEXT: tensor<1x3x3x2x!graph.quant<i8, [0.5, 0.1], 0, axis 3>>
// CHECK-NEXT: graph.depthwise_conv %conv, %dw, %b : tensor<1x2x6x2x
// CHECK: graph.dense %depth, %fw, %b {rounding = "away"} : tensor<1x2x!graph.quant<i8, 0.25, -128>>

// -----

// Element-wise operators.
!q = !graph.quant<i8, 0.5, 0>
!r = !graph.quant<i8, 0.25, -128>
!u = !graph.quant<ui8, 0.5, 128>
graph.model do {
  %real = graph.input "elementwise" : tensor<2x4xf32>
  %x = graph.quantize %real {ties = "even"} : tensor<2x4x!q>
  %row = graph.constant 2 : tensor<4x!r>
  %add = graph.add %x, %row {clamp = [0, inf]} : tensor<2x4x!q>
  %sub = graph.sub %row, %add : tensor<2x4x!q>
  %mul = graph.mul %sub, %x : tensor<2x4x!q>
  %relu = graph.clamp %mul {clamp = [-inf, 6]} : tensor<2x4x!q>
  %table = graph.constant 0 : tensor<256xi8>
  %look = graph.lookup %relu, %table : tensor<2x4x!r>
  %wide = graph.requantize %look : tensor<2x4x!u>
  %y = graph.dequantize %wide : tensor<2x4xf32>
}
// CHECK-LABEL: "elementwise"
// CHECK: graph.quantize %real {ties = "even"} : tensor<2x4x!graph.quant<i8, 0.5, 0>>
// CHECK: graph.add %x, %row {clamp = [0, inf]} :
// CHECK: graph.sub %row, %add :
// CHECK: graph.mul %sub, %x :
// CHECK: graph.clamp %mul {clamp = [-inf, 6]} :
// CHECK: graph.lookup %relu, %table :
// CHECK: graph.requantize %look : tensor<2x4x!graph.quant<ui8, 0.5, 128>>
// CHECK: graph.dequantize %wide : tensor<2x4xf32>

// -----

// Pooling, means and softmax.
!q = !graph.quant<i8, 0.5, 0>
!r = !graph.quant<i8, 0.25, -128>
!p = !graph.quant<i8, 0.00390625, -128>
graph.model do {
  %x = graph.input "pooling" : tensor<1x8x8x2x!q>
  %max = graph.max_pool %x {size = [2, 2], stride = [2, 2]} : tensor<1x4x4x2x!q>
  %avg = graph.average_pool %max {size = [3, 1], padding = [1, 1, 0, 0]} : tensor<1x4x4x2x!q>
  %mean = graph.mean %avg {axes = [1, 2]} : tensor<1x1x1x2x!r>
  %y = graph.softmax %mean {beta = 0.5} : tensor<1x1x1x2x!p>
}
// CHECK-LABEL: "pooling"
// CHECK-NEXT: graph.max_pool %x {size = [2, 2], stride = [2, 2]} :
// CHECK-NEXT: graph.average_pool %max {size = [3, 1], padding = [1, 1, 0, 0]} :
// CHECK-NEXT: graph.mean %avg {axes = [1, 2]} :
// CHECK-NEXT: graph.softmax %mean {beta = 0.5} : tensor<1x1x1x2x!graph.quant<i8, 0.00390625, -128>>

// -----

// Movement.
!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "movement" : tensor<6x!q>
  %codes = graph.reinterpret %x : tensor<6xi8>
  %grid = graph.reshape %codes : tensor<2x3xi8>
  %turned = graph.transpose %grid {permutation = [1, 0]} : tensor<3x2xi8>
  %padded = graph.pad %turned {before = [1, 0], after = [0, 2], value = -5} : tensor<4x4xi8>
  %cut = graph.slice %padded {start = [3, 0], step = [-1, 2]} : tensor<3x2xi8>
  %y = graph.concat %cut, %turned, %cut {axis = 1} : tensor<3x6xi8>
}
// CHECK-LABEL: "movement"
// CHECK-NEXT: graph.reinterpret %x : tensor<6xi8>
// CHECK-NEXT: graph.reshape %codes : tensor<2x3xi8>
// CHECK-NEXT: graph.transpose %grid {permutation = [1, 0]} :
// CHECK-NEXT: graph.pad %turned {before = [1, 0], after = [0, 2], value = -5} :
// CHECK-NEXT: graph.slice %padded {start = [3, 0], step = [-1, 2]} :
// CHECK-NEXT: graph.concat %cut, %turned, %cut {axis = 1} :

// -----

// Names may hold any character. Only quotes, backslashes and unprintable ones are escaped.
graph.model do {
  %x = graph.input "names" : tensor<4xi8>
  %a = graph.reshape %x : tensor<4xi8> from "say \"hi\" to C:\\models"
  %b = graph.reshape %a : tensor<4xi8> from "卷积/größe"
  %c = graph.reshape %b : tensor<4xi8> from "é\"\n\t"
  %d = graph.reshape %c : tensor<4xi8> from "a // b {<(%x"
  graph.output "出力 \"0\"" %d
}
// CHECK-LABEL: "names"
// CHECK-NEXT: from "say \22hi\22 to C:\5Cmodels"
// CHECK-NEXT: from "卷积/größe"
// CHECK-NEXT: from "é\22\0A\09"
// CHECK-NEXT: from "a // b {<(%x"
// CHECK-NEXT: graph.output "出力 \220\22" %d

// -----

// xDSL's generic syntax reads as the same operations.
graph.model do {
  %x = "graph.input"() <{params = #graph.params<port = "generic">}> : () -> tensor<2x3xi8>
  %y = "graph.transpose"(%x) <{params = #graph.params<permutation = [1, 0], layer = "t">}> : (tensor<2x3xi8>) -> tensor<3x2xi8>
}
// CHECK-LABEL: graph.input "generic" : tensor<2x3xi8>
// CHECK-NEXT: graph.transpose %x {permutation = [1, 0]} : tensor<3x2xi8> from "t"

// -----

// Named functions, choices and casts.
graph.model do {
  %x = graph.input "functions" : tensor<2x4xf32>
  %leaky = graph.unary %x {function = "leaky_relu", alpha = 0.1} : tensor<2x4xf32>
  %less = graph.binary %x, %leaky {function = "less"} : tensor<2x4xi1>
  %least = graph.select %x, %leaky, %less : tensor<2x4xf32>
  %whole = graph.cast %least : tensor<2x4xi32>
  %bits = graph.bitwise_xor %whole, %whole : tensor<2x4xi32>
  %sine = graph.unary %x {function = "sin", arithmetic = "real"} : tensor<2x4x!graph.quant<i8, 0.5, 0>>
}
// CHECK-LABEL: "functions"
// CHECK-NEXT: graph.unary %x {function = "leaky_relu", alpha = 0.1} : tensor<2x4xf32>
// CHECK-NEXT: graph.binary %x, %leaky {function = "less"} : tensor<2x4xi1>
// CHECK-NEXT: graph.select %x, %leaky, %less : tensor<2x4xf32>
// CHECK-NEXT: graph.cast %least : tensor<2x4xi32>
// CHECK-NEXT: graph.bitwise_xor %whole, %whole : tensor<2x4xi32>
// CHECK-NEXT: graph.unary %x {arithmetic = "real", function = "sin"} :

// -----

// Reductions and normalisations.
graph.model do {
  %x = graph.input "reductions" : tensor<2x4xf32>
  %sum = graph.reduce %x {axes = [0, 1], function = "sum"} : tensor<1x1xf32>
  %best = graph.arg_extreme %x {axes = [1], function = "max", last = true} : tensor<2x1xi64>
  %few = graph.top_k %x {count = 3, largest = false} : tensor<2x3xi64>
  %unit = graph.normalize %x {axes = [1], norm = "rms", epsilon = 0.001} : tensor<2x4xf32>
  %damped = graph.local_response %x {before = 1, after = 2, bias = 1.5, alpha = 0.25, beta = 0.75} : tensor<2x4xf32>
}
// CHECK-LABEL: "reductions"
// CHECK-NEXT: graph.reduce %x {axes = [0, 1], function = "sum"} : tensor<1x1xf32>
// CHECK-NEXT: graph.arg_extreme %x {axes = [1], function = "max", last = true} : tensor<2x1xi64>
// CHECK-NEXT: graph.top_k %x {count = 3, largest = false} : tensor<2x3xi64>
// CHECK-NEXT: graph.normalize %x {axes = [1], norm = "rms", epsilon = 0.001} :
// CHECK-NEXT: graph.local_response %x {before = 1, after = 2, bias = 1.5, alpha = 0.25, beta = 0.75} :

// -----

// Indexing, and changes of an image's size.
graph.model do {
  %x = graph.input "indexing" : tensor<1x2x2x1xi8>
  %at = graph.constant [0, -1] : tensor<2xi32>
  %many = graph.broadcast %x : tensor<3x2x2x4xi8>
  %deep = graph.blocks %x {direction = "space_to_depth", block = [2, 1], channels_major = true} : tensor<1x1x2x2xi8>
  %ends = graph.gather %many, %at {axis = 3} : tensor<3x2x2x2xi8>
  %row = graph.gather_nd %many, %at : tensor<2x4xi8>
  %big = graph.resize_nearest %x {coordinates = "asymmetric", factors = [2.5, 2], nearest = "floor"} : tensor<1x5x4x1xi8>
}
// CHECK-LABEL: "indexing"
// CHECK: graph.broadcast %x : tensor<3x2x2x4xi8>
// CHECK-NEXT: graph.blocks %x {direction = "space_to_depth", block = [2, 1], channels_major = true} :
// CHECK-NEXT: graph.gather %many, %at {axis = 3} : tensor<3x2x2x2xi8>
// CHECK-NEXT: graph.gather_nd %many, %at : tensor<2x4xi8>
// CHECK-NEXT: graph.resize_nearest %x {coordinates = "asymmetric", factors = [2.5, 2], nearest = "floor"} :

// -----

// Other products.
graph.model do {
  %x = graph.input "products" : tensor<1x2x2x3xf32>
  %w = graph.constant 1.0 : tensor<4x3x3x3xf32>
  %b = graph.constant 0.0 : tensor<4xf32>
  %up = graph.conv_transpose %x, %w, %b {size = [4, 4], stride = [2, 2], offset = [1, 0]} : tensor<1x4x4x4xf32>
  %m = graph.constant 1.0 : tensor<3x5xf32>
  %y = graph.matmul %x, %m {clamp = [0, 6]} : tensor<1x2x2x5xf32>
}
// CHECK-LABEL: "products"
// CHECK: graph.conv_transpose %x, %w, %b {size = [4, 4], stride = [2, 2], offset = [1, 0]} : tensor<1x4x4x4xf32>
// CHECK: graph.matmul %x, %m {clamp = [0, 6]} : tensor<1x2x2x5xf32>

// -----

// A foreign operator whose result's shape depends on values. Its model is elided, as in a dump.
graph.model do {
  %x = graph.input "foreign" : tensor<4xf32>
  %y, %sizes = graph.foreign %x {operator = "Unique", runtime = "onnxruntime", model = blob<"0123456789abcdef">, open_results = [0]} : tensor<4xf32>, tensor<9xi64>
  graph.output "y" %y
  graph.output "y sizes" %sizes {sizes = true}
}
// CHECK-LABEL: "foreign"
// CHECK-NEXT: %y, %sizes = graph.foreign %x {operator = "Unique", runtime = "onnxruntime", model = blob<"0123456789abcdef">, open_results = [0]} : tensor<4xf32>, tensor<9xi64>
// CHECK: graph.output "y sizes" %sizes {sizes = true}

// -----

// A transformer's layers.
graph.model do {
  %x = graph.input "transformer" : tensor<2x4xf32>
  %c = graph.constant 0.5 : tensor<4xf32>
  %unit = graph.layer_norm %x, %c, %c, %c {norm = "rms", epsilon = 0.25} : tensor<2x4xf32>
  %turned = graph.rotary %unit, %c, %c {interleaved = true} : tensor<2x4xf32>
  %y = graph.masked_softmax %turned, %c {beta = 0.5, guard = true} : tensor<2x4xf32>
}
// CHECK-LABEL: "transformer"
// CHECK: graph.layer_norm %x, %c, %c, %c {norm = "rms", epsilon = 0.25} : tensor<2x4xf32>
// CHECK: graph.rotary %unit, %c, %c {interleaved = true} : tensor<2x4xf32>
// CHECK: graph.masked_softmax %turned, %c {beta = 0.5, guard = true} : tensor<2x4xf32>
