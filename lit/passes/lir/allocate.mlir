// RUN: npuc-opt %s --split-input-file --verify-diagnostics -p lir-allocate | filecheck %s

// Resident buffers come first, then state, then working buffers; each aligned, in its own memory.
lir.program "warboy" do {
  %working = lir.buffer "sram" 1
  %state = lir.buffer "sram" 65 {role = "state"}
  %resident = lir.buffer "sram" 1 {role = "resident"}
  %far = lir.buffer "dram" 1
  %l = lir.layer "copy" "npu"
  lir.part "run" do {
    lir.transfer "shuffle" copy (%resident 1xi8) -> (%working 1xi8) for %l
    lir.transfer "store" copy (%working 1xi8) -> (%far 1xi8) for %l
  }
}
// CHECK: %working = lir.buffer "sram" 1 {address = 192}
// CHECK-NEXT: %state = lir.buffer "sram" 65 {role = "state", address = 64}
// CHECK-NEXT: %resident = lir.buffer "sram" 1 {role = "resident", address = 0}
// CHECK-NEXT: %far = lir.buffer "dram" 1 {address = 0}

// -----

// In a chain, the third buffer takes the place of the first.
lir.program "warboy" do {
  %chain = lir.buffer "sram" 64
  %b = lir.buffer "sram" 64
  %c = lir.buffer "sram" 64
  %l = lir.layer "copy" "npu"
  lir.part "run" do {
    lir.transfer "shuffle" copy (%chain 64xi8) -> (%b 64xi8) for %l
    lir.transfer "shuffle" copy (%b 64xi8) -> (%c 64xi8) for %l
  }
}
// CHECK-LABEL: %chain = lir.buffer "sram" 64 {address = 0}
// CHECK-NEXT: {address = 64}
// CHECK-NEXT: {address = 0}

// -----

// Not in a repeat, whose next iteration reads the first again.
lir.program "warboy" do {
  %looped = lir.buffer "sram" 64
  %b = lir.buffer "sram" 64
  %c = lir.buffer "sram" 64
  %l = lir.layer "copy" "npu"
  lir.part "run" do {
    lir.repeat 2 do {
      lir.transfer "shuffle" copy (%looped 64xi8) -> (%b 64xi8) for %l
      lir.transfer "shuffle" copy (%b 64xi8) -> (%c 64xi8) for %l
    }
  }
}
// CHECK-LABEL: %looped = lir.buffer "sram" 64 {address = 0}
// CHECK-NEXT: {address = 64}
// CHECK-NEXT: {address = 128}

// -----

// An input is live from the start and an output to the end, whenever instructions touch them.
lir.program "warboy" do {
  %early = lir.buffer "sram" 64
  %late = lir.buffer "sram" 64
  %far = lir.buffer "dram" 128
  lir.input "x" %late 64xi8
  %l = lir.layer "copy" "npu"
  lir.part "run" do {
    lir.transfer "load" copy (%far 64xi8) -> (%early 64xi8) for %l
    lir.transfer "store" copy (%late 64xi8) -> (%far 64xi8) for %l
  }
}
// CHECK-LABEL: %early = lir.buffer "sram" 64 {address = 0}
// CHECK-NEXT: %late = lir.buffer "sram" 64 {address = 64}

// -----

lir.program "warboy" do {
  %result = lir.buffer "sram" 64
  %scratch = lir.buffer "sram" 64
  %far = lir.buffer "dram" 64
  lir.output "y" %result 64xi8
  %l = lir.layer "copy" "npu"
  lir.part "run" do {
    lir.transfer "load" copy (%far 64xi8) -> (%result 64xi8) for %l
    lir.transfer "load" copy (%far 64xi8) -> (%scratch 64xi8) for %l
  }
}
// CHECK-LABEL: %result = lir.buffer "sram" 64 {address = 0}
// CHECK-NEXT: %scratch = lir.buffer "sram" 64 {address = 64}

// -----

// A buffer that nothing uses takes no memory.
lir.program "warboy" do {
  %idle = lir.buffer "sram" 640
  %unread = lir.buffer "sram" 64 {role = "resident"}
  %used = lir.buffer "sram" 64
  lir.input "x" %used 64xi8
}
// CHECK-LABEL: lir.program
// CHECK-NEXT: %used = lir.buffer "sram" 64 {address = 0}
// CHECK-NEXT: lir.input

// -----

// MUST NOT FIRE: the program is placed already.
lir.program "warboy" do {
  %placed = lir.buffer "sram" 64 {address = 640}
}
// CHECK-LABEL: %placed =
// CHECK-SAME: {address = 640}

// -----

// An elastic memory may overflow.
lir.program "axon" {machine = [["memories.interlayer.size", 64]]} do {
  %elastic = lir.buffer "interlayer" 100
  lir.input "x" %elastic 100xi8
}
// CHECK-LABEL: %elastic =
// CHECK-SAME: {address = 0}

// -----

lir.program "warboy" {machine = [["memories.sram.size", 64]]} do {
  // expected-error {{the program needs 128 bytes of sram, and Warboy has 64}}
  %a = lir.buffer "sram" 100
  lir.input "x" %a 100xi8
}

// -----

lir.program "warboy" do {
  // expected-error {{unknown memory 'flash'}}
  %a = lir.buffer "flash" 4
  lir.input "x" %a 4xi8
}
