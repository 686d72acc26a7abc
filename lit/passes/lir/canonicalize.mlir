// RUN: npuc-opt %s --split-input-file -p lir-canonicalize --check-values | filecheck %s

// Unused buffers go, and so does a chain of instructions whose end nothing reads, with its layer.
// State stays, as does a layer that never had an instruction: reports list it.
lir.program "warboy" do {
  %x = lir.buffer "dram" 4
  %y = lir.buffer "dram" 4
  %unused = lir.buffer "sram" 4096
  %weights = lir.buffer "dram" 4 {role = "resident", data = blob<"9f64a747e1b97f13", "AQIDBA==">}
  %near = lir.buffer "sram" 4
  %end = lir.buffer "sram" 8
  %state = lir.buffer "sram" 4 {role = "state"}
  lir.input "x" %x 4xi8
  lir.output "y" %y 4xi8
  %live = lir.layer "move" "npu" from "live"
  %dead = lir.layer "move" "npu" from "dead"
  %free = lir.layer "concat" "npu" from "free"
  lir.part "load" do {
    lir.transfer "load" copy (%weights 4xi8) -> (%near 4xi8) for %dead
  }
  lir.part "run" do {
    lir.repeat 2 do {
      lir.transfer "shuffle" copy (%near 2xi8 step 2) -> (%end 2xi8 step 2) for %dead
    }
    lir.transfer "shuffle" copy (%end 4xi8) -> (%end[4] 4xi8) for %dead
    lir.transfer "load" copy (%x 4xi8) -> (%state 4xi8) for %live
    lir.transfer "store" copy (%x 4xi8) -> (%y 4xi8) for %live
  }
}
// CHECK:      %y = lir.buffer
// CHECK-NEXT: %state = lir.buffer
// CHECK:      %live = lir.layer
// CHECK-NEXT: %free = lir.layer
// CHECK-NEXT: lir.part "run" do {
// CHECK-NEXT:   -> (%state 4xi8)
// CHECK-NEXT:   -> (%y 4xi8)

// -----

// Equal constants merge, unless one is written. A repeat of one is its body.
lir.program "warboy" do {
  %y = lir.buffer "sram" 12
  %a = lir.buffer "dram" 4 {role = "resident", data = blob<"9f64a747e1b97f13", "AQIDBA==">}
  %b = lir.buffer "dram" 4 {role = "resident", data = blob<"9f64a747e1b97f13", "AQIDBA==">}
  %c = lir.buffer "dram" 4 {role = "resident", data = blob<"9f64a747e1b97f13", "AQIDBA==">}
  lir.output "y" %y 12xi8
  %layer = lir.layer "move" "npu"
  lir.part "run" do {
    lir.transfer "load" copy (%a 4xi8) -> (%y 4xi8) for %layer
    lir.repeat 1 do {
      lir.transfer "load" copy (%b 4xi8) -> (%y[4] 4xi8 step 4) for %layer
    }
    lir.transfer "store" copy (%y 2xi8) -> (%c[2] 2xi8) for %layer
    lir.transfer "load" copy (%c 4xi8) -> (%y[8] 4xi8) for %layer
  }
}
// CHECK:      %a = lir.buffer
// CHECK-NEXT: %c = lir.buffer
// CHECK:      copy (%a 4xi8) -> (%y 4xi8)
// CHECK-NEXT: copy (%a 4xi8) -> (%y[4] 4xi8)
// CHECK-NEXT: -> (%c[2] 2xi8)

// -----

// The second wait is for the same first load as the one before it. The third is for another.
lir.program "warboy" {synchronised = true} do {
  %x = lir.buffer "dram" 8 {address = 0}
  %y = lir.buffer "dram" 8 {address = 64}
  %near = lir.buffer "sram" 8 {address = 0}
  lir.input "x" %x 8xi8
  lir.output "y" %y 8xi8
  %layer = lir.layer "move" "npu"
  lir.part "run" do {
    lir.transfer "load" copy (%x 4xi8) -> (%near 4xi8) for %layer
    lir.wait "store" {on = "load"}
    lir.transfer "load" copy (%x[4] 4xi8) -> (%near[4] 4xi8) for %layer
    lir.wait "store" {on = "load", lag = 1}
    lir.transfer "store" copy (%near 4xi8) -> (%y 4xi8) for %layer
    lir.wait "store" {on = "load"}
    lir.transfer "store" copy (%near[4] 4xi8) -> (%y[4] 4xi8) for %layer
  }
}
// CHECK:      lir.wait "store" {on = "load"}
// CHECK-NEXT: lir.transfer "load"
// CHECK-NEXT: lir.transfer "store"
// CHECK-NEXT: lir.wait "store" {on = "load"}

// -----

// MUST NOT FIRE: nothing reads the second load's result, but the wait's lag counts that load.
lir.program "warboy" {synchronised = true} do {
  %x = lir.buffer "dram" 4 {address = 0}
  %y = lir.buffer "dram" 4 {address = 64}
  %near = lir.buffer "sram" 4 {address = 0}
  %unread = lir.buffer "sram" 4 {address = 64}
  lir.input "x" %x 4xi8
  lir.output "y" %y 4xi8
  %layer = lir.layer "move" "npu"
  lir.part "run" do {
    lir.transfer "load" copy (%x 4xi8) -> (%near 4xi8) for %layer
    lir.transfer "load" copy (%x 4xi8) -> (%unread 4xi8) for %layer
    lir.wait "store" {on = "load", lag = 1}
    lir.transfer "store" copy (%near 4xi8) -> (%y 4xi8) for %layer
  }
}
// CHECK: -> (%unread 4xi8)
