// RUN: npuc-opt %s --split-input-file --verify-diagnostics

dfg.model "warboy" {tiled = true} do {
  dfg.region "npu" do {
    %x = dfg.constant 1 {memory = "dram"} : tensor<1x4x4x4xi8, #dfg.strides<[64, 16, 4, 1]>>
    %scale = dfg.constant [1073741824, 0] {memory = "dram"} : tensor<1x2xi32, #dfg.strides<[8, 4]>>
    // expected-error {{a mapping has 1 to 8 levels}}
    %y = dfg.kernel matmul %x, %x, %scale {memory = "sram", engines = ["pe0"], mapping = []} : tensor<1x4x4x4xi8, #dfg.strides<[64, 16, 4, 1]>>
    dfg.yield
  }
}

// -----

dfg.model "warboy" {tiled = true} do {
  dfg.region "npu" do {
    %x = dfg.constant 1 {memory = "dram"} : tensor<1x4x4x4xi8, #dfg.strides<[64, 16, 4, 1]>>
    %scale = dfg.constant [1073741824, 0] {memory = "dram"} : tensor<1x2xi32, #dfg.strides<[8, 4]>>
    // expected-error {{unknown parameter 'tiles'}}
    %y = dfg.kernel matmul %x, %x, %scale {memory = "sram", engines = ["pe0"], mapping = [{tiles = [1]}]} : tensor<1x4x4x4xi8, #dfg.strides<[64, 16, 4, 1]>>
    dfg.yield
  }
}

// -----

dfg.model "warboy" {tiled = true} do {
  dfg.region "npu" do {
    %x = dfg.constant 1 {memory = "dram"} : tensor<1x4x4x4xi8, #dfg.strides<[64, 16, 4, 1]>>
    %scale = dfg.constant [1073741824, 0] {memory = "dram"} : tensor<1x2xi32, #dfg.strides<[8, 4]>>
    // expected-error {{level 1: the tile [1, 4, 4, 4] is not a multiple of [1, 1, 1, 1] within [1, 2, 4, 4]}}
    %y = dfg.kernel matmul %x, %x, %scale {memory = "sram", engines = ["pe0"], mapping = [{tile = [1, 2, 4, 4]}, {tile = [1, 4, 4, 4]}]} : tensor<1x4x4x4xi8, #dfg.strides<[64, 16, 4, 1]>>
    dfg.yield
  }
}

// -----

dfg.model "warboy" {tiled = true} do {
  dfg.region "npu" do {
    %x = dfg.constant 1 {memory = "dram"} : tensor<1x4x4x4xi8, #dfg.strides<[64, 16, 4, 1]>>
    %scale = dfg.constant [1073741824, 0] {memory = "dram"} : tensor<1x2xi32, #dfg.strides<[8, 4]>>
    // expected-error {{the order [4, 5] does not list distinct axes of the loops [1, 4, 4, 4, 4]}}
    %y = dfg.kernel matmul %x, %x, %scale {memory = "sram", engines = ["pe0"], mapping = [{order = [4, 5]}]} : tensor<1x4x4x4xi8, #dfg.strides<[64, 16, 4, 1]>>
    dfg.yield
  }
}

// -----

dfg.model "warboy" {tiled = true} do {
  dfg.region "npu" do {
    %x = dfg.constant 1 {memory = "dram"} : tensor<1x4x4x4xi8, #dfg.strides<[64, 16, 4, 1]>>
    %scale = dfg.constant [1073741824, 0] {memory = "dram"} : tensor<1x2xi32, #dfg.strides<[8, 4]>>
    // expected-error {{it has 1 memories for 4 inputs and outputs}}
    %y = dfg.kernel matmul %x, %x, %scale {memory = "sram", engines = ["pe0"], mapping = [{memories = ["sram"]}]} : tensor<1x4x4x4xi8, #dfg.strides<[64, 16, 4, 1]>>
    dfg.yield
  }
}

// -----

dfg.model "warboy" {tiled = true} do {
  dfg.region "npu" do {
    %x = dfg.constant 1 {memory = "dram"} : tensor<1x4x4x4xi8, #dfg.strides<[64, 16, 4, 1]>>
    %scale = dfg.constant [1073741824, 0] {memory = "dram"} : tensor<1x2xi32, #dfg.strides<[8, 4]>>
    // expected-error {{unknown memory 'l2'}}
    %y = dfg.kernel matmul %x, %x, %scale {memory = "sram", engines = ["pe0"], mapping = [{memories = ["l2", none, none, none]}]} : tensor<1x4x4x4xi8, #dfg.strides<[64, 16, 4, 1]>>
    dfg.yield
  }
}

// -----

dfg.model "warboy" {tiled = true} do {
  dfg.region "npu" do {
    %x = dfg.constant 1 {memory = "dram"} : tensor<1x4x4x4xi8, #dfg.strides<[64, 16, 4, 1]>>
    %scale = dfg.constant [1073741824, 0] {memory = "dram"} : tensor<1x2xi32, #dfg.strides<[8, 4]>>
    // expected-error {{pe0 cannot reach input 1 in dram}}
    %y = dfg.kernel matmul %x, %x, %scale {memory = "sram", engines = ["pe0"], mapping = [{memories = [none, "dram", none, none]}]} : tensor<1x4x4x4xi8, #dfg.strides<[64, 16, 4, 1]>>
    dfg.yield
  }
}

// -----

dfg.model "warboy" {machine = [["memories.l2", {size = 64, bandwidth = 1}]], tiled = true} do {
  dfg.region "npu" do {
    %x = dfg.constant 1 {memory = "dram"} : tensor<1x4x4x4xi8, #dfg.strides<[64, 16, 4, 1]>>
    %scale = dfg.constant [1073741824, 0] {memory = "dram"} : tensor<1x2xi32, #dfg.strides<[8, 4]>>
    // expected-error {{no engine of Warboy moves data from}}
    %y = dfg.kernel matmul %x, %x, %scale {memory = "sram", engines = ["pe0"], mapping = [{memories = [none, none, none, "l2"]}, {}]} : tensor<1x4x4x4xi8, #dfg.strides<[64, 16, 4, 1]>>
    dfg.yield
  }
}

// -----

dfg.model "warboy" {tiled = true} do {
  dfg.region "npu" do {
    %x = dfg.constant 1 {memory = "dram"} : tensor<1x4x4x4xi8, #dfg.strides<[64, 16, 4, 1]>>
    %scale = dfg.constant [1073741824, 0] {memory = "dram"} : tensor<1x2xi32, #dfg.strides<[8, 4]>>
    // expected-error {{unknown engine 'pe7'}}
    %y = dfg.kernel matmul %x, %x, %scale {memory = "sram", engines = ["pe7"], mapping = [{tile = [1, 4, 4, 4, 2]}]} : tensor<1x4x4x4xi8, #dfg.strides<[64, 16, 4, 1]>>
    dfg.yield
  }
}

// -----

dfg.model "warboy" {tiled = true} do {
  dfg.region "npu" do {
    %x = dfg.constant 1 {memory = "dram"} : tensor<1x4x4x4xi8, #dfg.strides<[64, 16, 4, 1]>>
    %scale = dfg.constant [1073741824, 0] {memory = "dram"} : tensor<1x2xi32, #dfg.strides<[8, 4]>>
    // expected-error {{load cannot run matmul in a region of the npu}}
    %y = dfg.kernel matmul %x, %x, %scale {memory = "sram", engines = ["load"], mapping = [{tile = [1, 4, 4, 4, 2]}]} : tensor<1x4x4x4xi8, #dfg.strides<[64, 16, 4, 1]>>
    dfg.yield
  }
}

// -----

dfg.model "warboy" {tiled = true} do {
  dfg.region "npu" do {
    %x = dfg.constant 1 {memory = "dram"} : tensor<1x4x4x4xi8, #dfg.strides<[64, 16, 4, 1]>>
    %scale = dfg.constant [1073741824, 0] {memory = "dram"} : tensor<1x2xi32, #dfg.strides<[8, 4]>>
    // expected-error {{its mapping cuts a reduction, but pe0 has no matmul_accumulate instruction}}
    %y = dfg.kernel matmul %x, %x, %scale {memory = "sram", engines = ["pe0"], mapping = [{tile = [1, 4, 4, 4, 2]}]} : tensor<1x4x4x4xi8, #dfg.strides<[64, 16, 4, 1]>>
    dfg.yield
  }
}

// -----

dfg.model "warboy" {machine = [["engines.pe0.units.mac.kernels", none], ["engines.pe0.units.mac.order", "unknown"]], tiled = true} do {
  dfg.region "npu" do {
    %x = dfg.constant 1 {memory = "dram"} : tensor<1x4x4x4xi8, #dfg.strides<[64, 16, 4, 1]>>
    %scale = dfg.constant [1073741824, 0] {memory = "dram"} : tensor<1x2xi32, #dfg.strides<[8, 4]>>
    // expected-error {{pe0 works in an unknown order, so it cannot add to partial sums}}
    %y = dfg.kernel matmul %x, %x, %scale {memory = "sram", engines = ["pe0"], mapping = [{tile = [1, 4, 4, 4, 2]}]} : tensor<1x4x4x4xi8, #dfg.strides<[64, 16, 4, 1]>>
    dfg.yield
  }
}

// -----

dfg.model "warboy" {tiled = true} do {
  dfg.region "npu" do {
    %x = dfg.constant 1 {memory = "dram"} : tensor<1x4x4x4xi8, #dfg.strides<[64, 16, 4, 1]>>
    %scale = dfg.constant [1073741824, 0] {memory = "dram"} : tensor<1x2xi32, #dfg.strides<[8, 4]>>
    // expected-error {{a matmul in tiles cannot overwrite its input}}
    %y = dfg.kernel matmul %x, %x, %scale {memory = "sram", engines = ["pe0"], mapping = [{tile = [1, 2, 4, 4]}], overwrites = 0} : tensor<1x4x4x4xi8, #dfg.strides<[64, 16, 4, 1]>>
    dfg.yield
  }
}

// -----

dfg.model "warboy" {tiled = true} do {
  dfg.region "npu" do {
    %x = dfg.constant 1 {memory = "dram"} : tensor<1x4x4x4xi8, #dfg.strides<[64, 16, 4, 1]>>
    %scale = dfg.constant [1073741824, 0] {memory = "dram"} : tensor<1x2xi32, #dfg.strides<[8, 4]>>
    // expected-error {{in a cascade, a mapping has one level and cuts only the cascade's axis}}
    %y = dfg.kernel matmul %x, %x, %scale {memory = "sram", engines = ["pe0"], mapping = [{tile = [1, 2, 4, 4]}, {}], cascade = [0, 1]} : tensor<1x4x4x4xi8, #dfg.strides<[64, 16, 4, 1]>>
    dfg.yield
  }
}

// -----

dfg.model "warboy" {tiled = true} do {
  dfg.region "npu" do {
    %x = dfg.constant 1 {memory = "dram"} : tensor<1x4x4x4xi8, #dfg.strides<[64, 16, 4, 1]>>
    %scale = dfg.constant [1073741824, 0] {memory = "dram"} : tensor<1x2xi32, #dfg.strides<[8, 4]>>
    // expected-error {{in a cascade, a mapping has one level and cuts only the cascade's axis}}
    %y = dfg.kernel matmul %x, %x, %scale {memory = "sram", engines = ["pe0"], mapping = [{tile = [1, 2, 4, 2]}], cascade = [0, 1]} : tensor<1x4x4x4xi8, #dfg.strides<[64, 16, 4, 1]>>
    dfg.yield
  }
}

// -----

dfg.model "warboy" {tiled = true} do {
  dfg.region "npu" do {
    %x = dfg.constant 1 {memory = "dram"} : tensor<1x4x4x4xi8, #dfg.strides<[64, 16, 4, 1]>>
    %scale = dfg.constant [1073741824, 0] {memory = "dram"} : tensor<1x2xi32, #dfg.strides<[8, 4]>>
    // expected-error {{a concatenation with joined operands has no tiles to map}}
    %y = dfg.kernel matmul %x, %x, %scale {memory = "sram", engines = ["pe0"], mapping = [{tile = [1, 2, 4, 4]}], joined = [0]} : tensor<1x4x4x4xi8, #dfg.strides<[64, 16, 4, 1]>>
    dfg.yield
  }
}

// -----

// A sum of floats depends on the order of its terms.
dfg.model "warboy" do {
  dfg.region "host" do {
    %x = dfg.constant 1 : tensor<4x4xf32>
    // expected-error {{the tile [4, 4, 2] is not a multiple of [1, 1, 4] within [4, 4, 4]}}
    %y = dfg.kernel matmul %x, %x {mapping = [{tile = [4, 4, 2]}]} : tensor<4x4xf32>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  %x = dfg.input "x" : tensor<8192x8192xi8>
  dfg.region "npu" do {
    // expected-error {{it has 67,108,864 tiles; the limit is}}
    %y = dfg.kernel clip<clamp = [0, 6]> %x {mapping = [{tile = [1, 1]}]} : tensor<8192x8192xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" {machine = [["engines.load.units.transfer.types", ["int8"]]], tiled = true} do {
  dfg.region "npu" do {
    %x = dfg.constant 1 {memory = "dram"} : tensor<1x4x4x4xi8, #dfg.strides<[64, 16, 4, 1]>>
    %scale = dfg.constant [1073741824, 0] {memory = "dram"} : tensor<1x2xi32, #dfg.strides<[8, 4]>>
    // expected-error {{load cannot copy int32 from dram to sram}}
    %y = dfg.kernel matmul %x, %x, %scale {memory = "sram", engines = ["pe0"], mapping = [{memories = [none, none, "sram", none]}]} : tensor<1x4x4x4xi8, #dfg.strides<[64, 16, 4, 1]>>
    dfg.yield
  }
}

