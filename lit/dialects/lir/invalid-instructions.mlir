// RUN: npuc-opt %s --split-input-file --verify-diagnostics

lir.program "warboy" do {
  %a = lir.buffer "sram" 64
  %l = lir.layer "copy" "npu"
  lir.part "run" do {
    // expected-error {{copy needs a lir.transfer}}
    lir.mac "pe0" copy (%a 4xi8) -> (%a[4] 4xi8) for %l
  }
}

// -----

lir.program "warboy" do {
  %a = lir.buffer "sram" 64
  %l = lir.layer "copy" "npu"
  lir.part "run" do {
    // expected-error {{copy: int8[4] does not fill int8[5]}}
    lir.transfer "load" copy (%a 4xi8) -> (%a[4] 5xi8) for %l
  }
}

// -----

lir.program "warboy" do {
  %a = lir.buffer "sram" 64
  %l = lir.layer "copy" "npu"
  lir.part "run" do {
    // expected-error {{a view spans bytes 61 to 65 of a buffer of 64}}
    lir.transfer "load" copy (%a 4xi8) -> (%a[61] 4xi8) for %l
  }
}

// -----

lir.program "warboy" do {
  %a = lir.buffer "sram" 64
  %l = lir.layer "copy" "npu"
  lir.part "run" do {
    // expected-error {{%later is used before its definition}}
    lir.transfer "load" copy (%a 4xi8) -> (%a[4] 4xi8) for %later
  }
  %later = lir.layer "copy" "npu"
}

// -----

lir.program "warboy" do {
  %a = lir.buffer "sram" 64
  %l = lir.layer "copy" "npu"
  lir.part "run" do {
    // expected-error {{it needs one buffer for each view}}
    "lir.transfer"(%l, %a) <{params = #graph.params<engine = "load", kernel = copy, reads = [], writes = []>}> : (!lir.layer, !lir.buffer) -> ()
  }
}

// -----

lir.program "warboy" do {
  %a = lir.buffer "sram" 64
  %l = lir.layer "copy" "npu"
  lir.part "run" do {
    // expected-error {{a view of rank 2 has 1 strides}}
    lir.transfer "load" copy (%a 2x2xi8 strides [1]) -> (%a[4] 4xi8) for %l
  }
}

// -----

lir.program "warboy" do {
  %a = lir.buffer "sram" 64
  %l = lir.layer "copy" "npu"
  lir.part "run" do {
    // expected-error {{a view spans bytes -1 to 3 of a buffer of 64}}
    lir.transfer "load" copy (%a[2] 4xi8 strides [-1]) -> (%a 4xi8) for %l
  }
}

// -----

lir.program "warboy" do {
  %a = lir.buffer "sram" 64
  %l = lir.layer "copy" "npu"
  lir.part "run" do {
    // expected-error {{a ring starts at slot 3 of 3 on axis 0}}
    lir.transfer "load" copy (%a 2x2xi8 ring [0, 3, 3, 0]) -> (%a[8] 4xi8) for %l
  }
}

// -----

lir.program "warboy" do {
  %a = lir.buffer "sram" 64
  %l = lir.layer "copy" "npu"
  lir.part "run" do {
    // expected-error {{a view of 4 rows lies in a ring of 3}}
    lir.transfer "load" copy (%a 4x1xi8 ring [0, 3, 0, 0]) -> (%a[8] 4xi8) for %l
  }
}

// -----

lir.program "warboy" do {
  %a = lir.buffer "sram" 64
  %l = lir.layer "copy" "npu"
  lir.part "run" do {
    // expected-error {{a view spans bytes 0 to 80 of a buffer of 64}}
    lir.transfer "load" copy (%a 1x16xi8 ring [0, 5, 0, 0]) -> (%a 16xi8) for %l
  }
}

// -----

lir.program "warboy" do {
  %a = lir.buffer "sram" 64
  %l = lir.layer "copy" "npu"
  lir.part "run" do {
    lir.repeat 4 do {
      // expected-error {{a view spans bytes 64 to 68 of a buffer of 64}}
      lir.transfer "load" copy (%a 4xi8) -> (%a[16] 4xi8 step 16) for %l
    }
  }
}

// -----

lir.program "warboy" do {
  %a = lir.buffer "sram" 64
  %l = lir.layer "copy" "npu"
  lir.part "run" do {
    lir.repeat 4 do {
      // expected-error {{a view spans bytes -8 to -4 of a buffer of 64}}
      lir.transfer "load" copy (%a 4xi8) -> (%a[16] 4xi8 step -8) for %l
    }
  }
}
