// RUN: npuc-opt %s --split-input-file --verify-diagnostics

lir.program "warboy" {synchronised = true} do {
  // expected-error {{a synchronised program needs every address}}
  %a = lir.buffer "sram" 4
}

// -----

lir.program "warboy" do {
  // expected-error {{its size or address is negative}}
  %a = lir.buffer "sram" -4
}

// -----

lir.program "warboy" do {
  // expected-error {{its size or address is negative}}
  %a = lir.buffer "sram" 4 {address = -64}
}

// -----

lir.program "warboy" do {
  // expected-error {{only a resident buffer can have data}}
  %a = lir.buffer "dram" 4 {data = blob<"9f64a747e1b97f13", "AQIDBA==">}
}

// -----

lir.program "warboy" do {
  // expected-error {{its data has 4 bytes}}
  %a = lir.buffer "dram" 8 {role = "resident", data = blob<"9f64a747e1b97f13", "AQIDBA==">}
}

// -----

lir.program "warboy" do {
  %a = lir.buffer "host" 4
  // expected-error {{lir.input: a view spans bytes 0 to 16 of a buffer of 4}}
  lir.input "x" %a 4xi32
}

// -----

lir.program "warboy" do {
  %a = lir.buffer "host" 4
  // expected-error {{int8[5] is not int8[4]}}
  lir.output "y" %a 4xi8 {shape = [5]}
}

// -----

lir.program "warboy" do {
  // expected-error {{lir.output: operand 0 is used before its definition}}
  "lir.output"(%a) <{params = #graph.params<port = "y", view = ["", 0, "int8", [4], [1]]>}> : (!lir.buffer) -> ()
  %a = lir.buffer "host" 4
}

// -----

lir.program "warboy" do {
  // expected-error {{when: expected 'load' or 'run', not 'exit'}}
  lir.part "exit" do {}
}

// -----

lir.program "warboy" do {
  lir.part "run" do {
    // expected-error {{lir.buffer: it must lie directly in a lir.program}}
    %a = lir.buffer "sram" 4
  }
}

// -----

lir.program "warboy" do {
  lir.part "run" do {
    // expected-error {{lir.layer: it must lie directly in a lir.program}}
    %l = lir.layer "conv" "npu"
  }
}

// -----

lir.program "warboy" do {
  lir.part "run" do {
    // expected-error {{lir.part: it must lie directly in a lir.program}}
    lir.part "run" do {}
  }
}

// -----

lir.program "warboy" do {
  // expected-error {{lir.wait: it must lie in a lir.part}}
  lir.wait "load" {on = "store"}
}

// -----

lir.program "warboy" do {
  %a = lir.buffer "sram" 8
  %l = lir.layer "copy" "npu"
  // expected-error {{lir.transfer: it must lie in a lir.part}}
  lir.transfer "load" copy (%a 4xi8) -> (%a[4] 4xi8) for %l
}

// -----

lir.program "warboy" do {
  lir.part "run" do {
    lir.repeat 2 do {
      // expected-error {{a repeat must lie directly in a lir.part}}
      lir.repeat 2 do {}
    }
  }
}

// -----

lir.program "warboy" do {
  lir.part "run" do {
    // expected-error {{it cannot repeat 0 times}}
    lir.repeat 0 do {}
  }
}

// -----

lir.program "warboy" do {
  %cast = builtin.unrealized_conversion_cast to !lir.buffer
  // expected-error {{an operand is not a lir.buffer}}
  lir.input "x" %cast 4xi8
}

// -----

lir.program "warboy" do {
  %a = lir.buffer "sram" 4
  lir.part "run" do {
    // expected-error {{it must lie directly in a lir.program}}
    lir.input "x" %a 4xi8
  }
}
