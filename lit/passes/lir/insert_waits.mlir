// RUN: npuc-opt %s --split-input-file --verify-diagnostics -p lir-insert-waits | filecheck %s

// A read waits for a write, a write for a read, and a write for a write.
lir.program "warboy" do {
  %far = lir.buffer "dram" 64 {address = 0}
  %a = lir.buffer "sram" 64 {address = 0}
  %l = lir.layer "copy" "npu" from "hazards"
  lir.part "run" do {
    lir.transfer "load" copy (%far 8xi8) -> (%a 8xi8) for %l
    lir.transfer "shuffle" copy (%a 8xi8) -> (%a[8] 8xi8) for %l
    lir.transfer "load" copy (%far 8xi8) -> (%a 8xi8) for %l
    lir.transfer "shuffle" copy (%a[8] 8xi8) -> (%a 8xi8) for %l
  }
}
// CHECK: lir.program "warboy" {version = 2, synchronised = true}
// CHECK: lir.part
// CHECK-NEXT: lir.transfer "load"
// CHECK-NEXT: lir.wait "shuffle" {on = "load"}
// CHECK-NEXT: lir.transfer "shuffle"
// CHECK-NEXT: lir.wait "load" {on = "shuffle"}
// CHECK-NEXT: lir.transfer "load"
// CHECK-NEXT: lir.wait "shuffle" {on = "load"}
// CHECK-NEXT: lir.transfer "shuffle"

// -----

// No wait for the load-time code, on one engine, between two reads or for other bytes.
lir.program "warboy" do {
  // A wait that was there goes.
  %far = lir.buffer "dram" 64 {address = 0}
  %a = lir.buffer "sram" 64 {address = 0}
  %l = lir.layer "copy" "npu" from "independent"
  lir.part "load" do {
    lir.transfer "load" copy (%far 8xi8) -> (%a 8xi8) for %l
  }
  lir.part "run" do {
    lir.transfer "shuffle" copy (%a 8xi8) -> (%a[8] 8xi8) for %l
    lir.transfer "shuffle" copy (%a[8] 8xi8) -> (%a[16] 8xi8) for %l
    lir.wait "store" {on = "shuffle"}
    lir.transfer "store" copy (%a 8xi8) -> (%far[8] 8xi8) for %l
    lir.transfer "load" copy (%far 8xi8) -> (%a[24] 8xi8) for %l
  }
}
// CHECK-LABEL: "independent"
// CHECK-NOT: lir.wait

// -----

// Addresses decide, not buffers. The lag lets the later load go on.
lir.program "warboy" do {
  %far = lir.buffer "dram" 64 {address = 0}
  %a = lir.buffer "sram" 64 {address = 0}
  %alias = lir.buffer "sram" 64 {address = 0}
  %l = lir.layer "copy" "npu" from "lag"
  lir.part "run" do {
    lir.transfer "load" copy (%far 8xi8) -> (%a 8xi8) for %l
    lir.transfer "load" copy (%far 8xi8) -> (%a[8] 8xi8) for %l
    lir.transfer "shuffle" copy (%alias 8xi8) -> (%alias[16] 8xi8) for %l
  }
}
// CHECK-LABEL: "lag"
// CHECK: lir.wait "shuffle" {on = "load", lag = 1}
// CHECK-NEXT: lir.transfer "shuffle"

// -----

// The store overwrites what the load read, but its wait for the vector engine implies that one.
lir.program "warboy" do {
  %far = lir.buffer "dram" 64 {address = 0}
  %a = lir.buffer "sram" 64 {address = 0}
  %l = lir.layer "copy" "npu" from "implied"
  lir.part "run" do {
    lir.transfer "load" copy (%far 8xi8) -> (%a 8xi8) for %l
    lir.transfer "shuffle" copy (%a 8xi8) -> (%a[8] 8xi8) for %l
    lir.transfer "store" copy (%a[8] 8xi8) -> (%far 8xi8) for %l
  }
}
// CHECK-LABEL: "implied"
// CHECK: lir.transfer "shuffle"
// CHECK-NEXT: lir.wait "store" {on = "shuffle"}
// CHECK-NEXT: lir.transfer "store"

// -----

// In a ring of two slots the load runs one iteration ahead. Its wait for the upload stays outside.
lir.program "warboy" do {
  %host = lir.buffer "host" 64 {address = 0}
  %far = lir.buffer "dram" 64 {address = 0}
  %rows = lir.buffer "sram" 16 {address = 0}
  %out = lir.buffer "sram" 64 {address = 64}
  %l = lir.layer "copy" "npu" from "ring"
  lir.part "run" do {
    lir.transfer "upload" copy (%host 64xi8) -> (%far 64xi8) for %l
    lir.repeat 8 do {
      lir.transfer "load" copy (%far 8xi8 step 8) -> (%rows 1x8xi8 ring [0, 2, 0, 1]) for %l
      lir.transfer "shuffle" copy (%rows 1x8xi8 ring [0, 2, 0, 1]) -> (%out 8xi8 step 8) for %l
    }
  }
}
// CHECK-LABEL: "ring"
// CHECK: lir.wait "load" {on = "upload"}
// CHECK-NEXT: lir.repeat 8
// CHECK-NEXT: lir.wait "load" {on = "shuffle", lag = 1}
// CHECK-NEXT: lir.transfer "load"
// CHECK-NEXT: lir.wait "shuffle" {on = "load"}
// CHECK-NEXT: lir.transfer "shuffle"

// -----

lir.program "warboy" do {
  // expected-error {{lir-insert-waits: it needs lir-allocate to run first}}
  %a = lir.buffer "sram" 64
  %l = lir.layer "copy" "npu"
  lir.part "run" do {
    lir.transfer "shuffle" copy (%a 8xi8) -> (%a[8] 8xi8) for %l
  }
}

// -----

lir.program "warboy" do {
  lir.part "run" do {
    // expected-error {{the program issues more than 1,000,000 instructions}}
    lir.repeat 2000000 do {}
  }
}

// -----

lir.program "warboy" do {
  lir.part "run" do {
    // expected-error {{builtin.unrealized_conversion_cast is not an instruction}}
    %cast = builtin.unrealized_conversion_cast to i8
  }
}

// -----

// MUST NOT FIRE: the one wait that is needed is there, and the two loads need none between them.
lir.program "warboy" {synchronised = true} do {
  %far = lir.buffer "dram" 64 {address = 0}
  %a = lir.buffer "sram" 64 {address = 0}
  %l = lir.layer "copy" "npu" from "ordered"
  lir.part "run" do {
    lir.transfer "load" copy (%far 8xi8) -> (%a 8xi8) for %l
    lir.transfer "load" copy (%far 8xi8) -> (%a[8] 8xi8) for %l
    lir.wait "shuffle" {on = "load"}
    lir.transfer "shuffle" copy (%a 16xi8) -> (%a[16] 16xi8) for %l
  }
}
