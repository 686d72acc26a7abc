// RUN: npuc-opt %s --split-input-file --verify-diagnostics

dfg.model "warboy" do {
  // expected-error {{tensors hold plain codes; kernels have the scales}}
  %x = dfg.input "x" : tensor<4x!graph.quant<i8, 0.5, 0>>
}

// -----

dfg.model "warboy" do {
  // expected-error {{[1] are not strides for 2 axes}}
  %x = dfg.input "x" : tensor<2x2xi8, #dfg.strides<[1]>>
}

// -----

// expected-error {{only a dfg.view may have a negative stride}}
dfg.model "warboy" do {
  %x = dfg.input "x" : tensor<2xi8, #dfg.strides<[-1]>>
}

// -----

dfg.model "warboy" do {
  // expected-error {{int8[2x3] is not int8[4]}}
  %x = dfg.input "x" {shape = [2, 3]} : tensor<4xi8>
}

// -----

dfg.model "warboy" do {
  %x = dfg.input "x" : tensor<4xi8>
  // expected-error {{is not int8[4]}}
  dfg.output "y" %x {shape = [-2, -2]}
}

// -----

dfg.model "warboy" {tiled = true} do {
  // expected-error {{a tensor has no layout}}
  %x = dfg.input "x" {memory = "host"} : tensor<4xi8>
}

// -----

dfg.model "warboy" {tiled = true} do {
  // expected-error {{a dfg.input has no memory}}
  %x = dfg.input "x" : tensor<4xi8, #dfg.strides<[1]>>
}

// -----

dfg.model "warboy" {tiled = true} do {
  %x = dfg.input "x" {memory = "sram"} : tensor<4xi8, #dfg.strides<[1]>>
  dfg.region "npu" do {
    // expected-error {{the kernel of layer 'idle' has no engine}}
    %y = dfg.kernel copy %x {memory = "sram"} : tensor<4xi8, #dfg.strides<[1]>> from "idle"
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  // expected-error {{device: expected 'npu' or 'host', not 'gpu'}}
  dfg.region "gpu" do {
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    // expected-error {{a region must lie directly in a dfg.model}}
    dfg.region "host" do {
      dfg.yield
    }
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  // expected-error {{a region must end with dfg.yield}}
  dfg.region "npu" do {}
}

// -----

dfg.model "warboy" do {
  %x = dfg.input "x" : tensor<4xi8>
  // expected-error {{the yielded values do not have the region's result types}}
  %y = dfg.region "npu" : tensor<5xi8> do {
    dfg.yield %x
  }
}

// -----

// A region cannot use its own result.
dfg.model "warboy" do {
  %y = dfg.region "npu" : tensor<4xi8> do {
    // expected-error {{dfg.yield: operand 0 is used before its definition}}
    "dfg.yield"(%y) : (tensor<4xi8>) -> ()
  }
}

// -----

// A value leaves a region only through its yield.
dfg.model "warboy" do {
  dfg.region "npu" do {
    %c = dfg.constant 0 : tensor<4xi8>
    dfg.yield
  }
  // expected-error {{%c is used before its definition}}
  dfg.output "y" %c
}

// -----

dfg.model "warboy" do {
  %x = dfg.input "x" : tensor<4xi8>
  // expected-error {{a kernel must lie in a dfg.region}}
  %y = dfg.kernel copy %x : tensor<4xi8>
}

// -----

dfg.model "warboy" do {
  %x = dfg.input "x" : tensor<4xi8>
  // expected-error {{a view and its source need layouts}}
  %y = dfg.view %x : tensor<4xi8, #dfg.strides<[1]>>
}

// -----

dfg.model "warboy" do {
  %x = dfg.input "x" : tensor<4xi8, #dfg.strides<[1]>>
  // expected-error {{it cannot see int8 as int32}}
  %y = dfg.view %x : tensor<1xi32, #dfg.strides<[4]>>
}

// -----

dfg.model "warboy" do {
  %x = dfg.input "x" : tensor<4xi8, #dfg.strides<[1]>>
  // expected-error {{it reaches byte 5 of a source of 4}}
  %y = dfg.view %x {offset = 2} : tensor<2xi8, #dfg.strides<[2]>>
}

// -----

dfg.model "warboy" do {
  %x = dfg.input "x" : tensor<4xi8>
  // expected-error {{it cannot make int8[2x2] of int8[4]}}
  %y = dfg.move %x {memory = "sram"} : tensor<2x2xi8>
}

// -----

dfg.model "warboy" do {
  %x = dfg.input "x" : tensor<4xi8, #dfg.strides<[1]>>
  // expected-error {{the offset -1 is negative}}
  %y = dfg.view %x {offset = -1} : tensor<2xi8, #dfg.strides<[1]>>
}

// -----

dfg.model "warboy" do {
  %x = dfg.input "x" : tensor<4xi8>
  dfg.region "npu" do {
    // expected-error {{a cascade needs an image, a tile}}
    %y = dfg.kernel copy %x {cascade = [0, 1]} : tensor<4xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  %x = dfg.input "x" : tensor<4xi8>
  dfg.region "npu" do {
    // expected-error {{it has no operand 1 to overwrite}}
    %y = dfg.kernel copy %x {overwrites = 1} : tensor<4xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  %x = dfg.input "x" : tensor<4xi8>
  dfg.region "npu" do {
    // expected-error {{operand 0 is no kernel's result}}
    %y = dfg.kernel concat<axis = 0> %x {joined = [0]} : tensor<4xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  // expected-error {{the blocked stride [4, 1, 3] is malformed}}
  %x = dfg.input "x" : tensor<8xi8, #dfg.strides<[[4, 1, 3]]>>
}

// -----

dfg.model "warboy" do {
  %x = dfg.input "x" : tensor<4xi8, #dfg.strides<[1]>>
  // expected-error {{it reaches byte -1, which lies before its source}}
  %y = dfg.view %x {offset = 2} : tensor<4xi8, #dfg.strides<[-1]>>
}

// -----

dfg.model "warboy" do {
  %x = dfg.input "x" : tensor<4xi8, #dfg.strides<[1]>>
  %y = dfg.view %x {offset = 3} : tensor<4xi8, #dfg.strides<[-1]>>
  // expected-error {{its source has a negative stride}}
  %z = dfg.view %y : tensor<1xi8, #dfg.strides<[1]>>
}

// -----

dfg.model "warboy" do {
  %x = dfg.input "x" : tensor<4xi8>
  dfg.region "npu" do {
    // expected-error {{a cascade needs an image, a tile}}
    %y = dfg.kernel copy %x {backwards = true} : tensor<4xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  %x = dfg.input "x" : tensor<4xi8>
  dfg.region "npu" do {
    // expected-error {{the margin -16 is negative}}
    %y = dfg.kernel copy %x {overwrites = 0, margin = -16} : tensor<4xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  %x = dfg.input "x" : tensor<4xi8, #dfg.strides<[1]>>
  dfg.region "npu" do {
    %a = dfg.kernel copy %x : tensor<4xi8, #dfg.strides<[1]>>
    %part = dfg.view %a : tensor<3xi8, #dfg.strides<[1]>>
    // expected-error {{operand 0 is no kernel's result}}
    %y = dfg.kernel concat<axis = 0> %part, %x {joined = [0]} : tensor<7xi8, #dfg.strides<[1]>>
    dfg.yield
  }
}
