// RUN: npuc-opt %s --split-input-file --verify-diagnostics

// Syntax, parameters and structure. All three dialects share these checks.

graph.model do {
  %x = graph.input "x" : tensor<4xi8>
  // expected-error {{line 8: cut: graph.reshape: int8[4] does not fill int8[5]}}
  %y = graph.reshape %x : tensor<5xi8> from "cut"
}

// -----

// Lines count from the top of the file, not of the part.
graph.model do {
  // expected-error {{line 16: %x is used before its definition}}
  graph.output "y" %x
  %x = graph.input "x" : tensor<4xi8>
}

// -----

graph.model do {
  // expected-error {{graph.output: operand 0 is used before its definition}}
  "graph.output"(%x) <{params = #graph.params<port = "y">}> : (tensor<4xi8>) -> ()
  %x = graph.input "x" : tensor<4xi8>
}

// -----

graph.model do {
  // expected-error {{graph.reshape: operand 0 is used before its definition}}
  %x = "graph.reshape"(%x) : (tensor<4xi8>) -> tensor<4xi8>
}

// -----

// expected-error {{a module must hold exactly one graph.model, dfg.model or lir.program}}
graph.model do {}
graph.model do {}

// -----

// expected-error {{the text has IR version 99}}
graph.model {version = 99} do {}

// -----

// expected-error {{the text ends too early}}
graph.model do {
  %x = graph.input "x" :

// -----

graph.model do {
  // expected-error {{a string is not closed, or has an unknown escape}}
  %x = graph.input "x : tensor<4xi8>
}

// -----

graph.model do {
  // expected-error {{brackets nest deeper than 32}}
  %c = graph.constant [[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[1]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]] : tensor<1xi8>
}

// -----

graph.model do {
  // expected-error {{graph.input: unknown attribute 'colour'}}
  %x = "graph.input"() <{params = #graph.params<port = "x">}> {colour = 1} : () -> tensor<4xi8>
}

// -----

graph.model do {
  %x = graph.input "x" : tensor<4xi8>
  // expected-error {{graph.concat: unknown parameter 'axes'; did you mean 'axis'?}}
  %y = graph.concat %x {axes = 0} : tensor<4xi8>
}

// -----

graph.model do {
  %x = graph.input "x" : tensor<4xi8>
  // expected-error {{graph.concat: axis is missing}}
  %y = graph.concat %x : tensor<4xi8>
}

// -----

graph.model do {
  %x = graph.input "x" : tensor<4xi8>
  // expected-error {{axis is given twice}}
  %y = graph.concat %x {axis = 0, axis = 0} : tensor<4xi8>
}

// -----

graph.model do {
  %x = graph.input "x" : tensor<4xi8>
  // expected-error {{graph.concat: axis: expected an integer, not 0.5}}
  %y = graph.concat %x {axis = 0.5} : tensor<4xi8>
}

// -----

graph.model do {
  %x = graph.input "x" : tensor<4xi8>
  // expected-error {{expected a value}}
  %y = graph.concat %x {axis = } : tensor<4xi8>
}

// -----

graph.model do {
  %x = graph.input "x" : tensor<1x4x4x1xi8>
  // expected-error {{size: expected a list of 2, not [2]}}
  %y = graph.max_pool %x {size = [2]} : tensor<1x3x3x1xi8>
}

// -----

!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "x" : tensor<4xf32>
  // expected-error {{ties: expected 'away' or 'even', not 'up'}}
  %y = graph.quantize %x {ties = "up"} : tensor<4x!q>
}

// -----

graph.model do {
  // expected-error {{expected a string}}
  %x = graph.input "x" : tensor<4xi8> from 7
}

// -----

graph.model do {
  // expected-error {{expected a number}}
  %c = graph.constant -true : tensor<1xi8>
}

// -----

graph.model do {
  // expected-error {{int8[3] has 3 values, not 2}}
  %c = graph.constant [1, 2] : tensor<3xi8>
}

// -----

graph.model do {
  // expected-error {{the value 128 is outside int8}}
  %c = graph.constant [0, 128] : tensor<2xi8>
}

// -----

graph.model do {
  // expected-error {{the blob is not valid base64}}
  %c = graph.constant blob<"9f64a747e1b97f13", "A?"> : tensor<4xi8>
}

// -----

graph.model do {
  // expected-error {{the blob's content has digest 9f64a747e1b97f13, not 0000000000000000}}
  %c = graph.constant blob<"0000000000000000", "AQIDBA=="> : tensor<4xi8>
}

// -----

graph.model do {
  // expected-error {{int32[4] takes 16 bytes, not 4}}
  %c = graph.constant blob<"9f64a747e1b97f13", "AQIDBA=="> : tensor<4xi32>
}

// -----

graph.model do {
  %x = graph.input "x" : tensor<4xi8>
  // expected-error {{the first operand must be a state}}
  graph.update %x, %x
}

// -----

graph.model do {
  %x = graph.input "x" : tensor<5xi8>
  %s = graph.state "s" 0 : tensor<4xi8>
  // expected-error {{the state is int8[4] of int8, not int8[5] of int8}}
  graph.update %s, %x
}

// -----

!q = !graph.quant<i8, 0.5, 0>
!r = !graph.quant<i8, 0.25, -128>
graph.model do {
  %x = graph.input "x" : tensor<4x!r>
  %s = graph.state "s" 0 : tensor<4x!q>
  // expected-error {{of int8 (scale 0.5, zero point 0), not int8[4] of int8 (scale 0.25, zero point -128)}}
  graph.update %s, %x
}

// -----

graph.model do {
  %x = graph.input "x" : tensor<4xi8>
  %s = graph.state "s" 0 : tensor<4xi8>
  // expected-error {{the state is updated more than once}}
  graph.update %s, %x
  graph.update %s, %x
}

// -----

// xDSL's verdict on an operation that is not npuc's comes as one line too.
// expected-error {{property 'colour' is not defined by the operation 'builtin.module'}}
"builtin.module"() <{colour = 1}> ({
  graph.model do {}
}) : () -> ()

// -----

// expected-error {{the appendix does not define @name}}
graph.model do {
  %x = graph.input @name : tensor<4xf32>
}

// -----

// expected-error {{@name is defined twice}}
graph.model do {}
{-#
  @name = "a"
  @name = "b"
#-}

// -----

// expected-error {{the blob's content has digest}}
graph.model do {}
{-#
  blob 0123456789abcdef = "AAAA"
#-}

// -----

// expected-error {{or a last `#-}`}}
graph.model do {}
{-#
  @name = "the file was cut here
