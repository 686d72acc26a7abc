// RUN: npuc-opt %s --split-input-file --verify-diagnostics

// expected-error {{a constant's layout must be packed}}
dfg.model "axon" do {
  %c = dfg.constant [1, 2, 3, 4] : tensor<4xi8, #dfg.strides<[2]>>
}

// -----

// expected-error {{the strides lay elements on each other}}
dfg.model "axon" do {
  %x = dfg.input "x" : tensor<4xi8, #dfg.strides<[0]>>
}

// -----

// expected-error {{the zero point 999 is outside int8}}
dfg.model "axon" do {
  %x = dfg.input "x" {scale = 1, zero_point = 999} : tensor<4xi8>
}

// -----

// expected-error {{it must end a dfg.region}}
dfg.model "axon" do {
  dfg.yield
}

// -----

// expected-error {{dfg.input: it must lie directly in a dfg.model}}
dfg.model "axon" do {
  dfg.region "npu" do {
    %x = dfg.input "x" : tensor<4xi8>
    dfg.yield
  }
}

// -----

// expected-error {{did you mean 'pow'?}}
dfg.model "axon" do {
  %x = dfg.input "x" : tensor<4xf32>
  dfg.region "host" do {
    %y = dfg.kernel binary<function = "powr"> %x, %x : tensor<4xf32>
    dfg.yield
  }
}
