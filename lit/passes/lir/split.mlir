// RUN: npuc-opt %s --split-input-file --verify-diagnostics -p lir-split | filecheck %s

// Two of the commands fit at a time.
lir.program "warboy" {machine = [["instruction_memory.size", 50]], synchronised = true} do {
  %long = lir.buffer "sram" 64 {address = 0}
  %l = lir.layer "copy" "npu"
  lir.part "run" do {
    lir.transfer "shuffle" copy (%long 8xi8) -> (%long[8] 8xi8) for %l
    lir.transfer "shuffle" copy (%long 8xi8) -> (%long[8] 8xi8) for %l
    lir.transfer "shuffle" copy (%long 8xi8) -> (%long[8] 8xi8) for %l
  }
}
// CHECK-LABEL: %long =
// CHECK: lir.part
// CHECK-NEXT: lir.transfer
// CHECK-NEXT: lir.transfer
// CHECK-NEXT: }
// CHECK-NEXT: lir.part "run"
// CHECK-NEXT: lir.transfer

// -----

// MUST NOT FIRE: all fit.
lir.program "warboy" {machine = [["instruction_memory.size", 500]], synchronised = true} do {
  %short = lir.buffer "sram" 64 {address = 0}
  %l = lir.layer "copy" "npu"
  lir.part "run" do {
    lir.transfer "shuffle" copy (%short 8xi8) -> (%short[8] 8xi8) for %l
    lir.transfer "shuffle" copy (%short 8xi8) -> (%short[8] 8xi8) for %l
    lir.transfer "shuffle" copy (%short 8xi8) -> (%short[8] 8xi8) for %l
  }
}
// CHECK-LABEL: %short =
// CHECK: lir.part
// CHECK-NOT: lir.part

// -----

// expected-error {{overflows the instruction memory of 8}}
lir.program "warboy" {machine = [["instruction_memory.size", 8]], synchronised = true} do {
  %huge = lir.buffer "sram" 64 {address = 0}
  %l = lir.layer "copy" "npu"
  lir.part "run" do {
    lir.transfer "shuffle" copy (%huge 8xi8) -> (%huge[8] 8xi8) for %l
    lir.transfer "shuffle" copy (%huge 8xi8) -> (%huge[8] 8xi8) for %l
    lir.transfer "shuffle" copy (%huge 8xi8) -> (%huge[8] 8xi8) for %l
  }
}
