// RUN: npuc-opt %s --split-input-file -p lir-insert-waits,ethos-u-synchronise --print-style flat | filecheck %s
// RUN: npuc-opt %s --split-input-file -p 'lir-insert-waits,ethos-u-synchronise{hold_loads=true}' --print-style flat | filecheck %s --check-prefix HELD

// Each operation has four blocks of two rows.
lir.program "ethos-u55-128" do {
  %x = lir.buffer "sram" 512 {address = 0}
  %a = lir.buffer "sram" 512 {address = 512}
  %b = lir.buffer "sram" 512 {address = 1024}
  %c = lir.buffer "sram" 512 {address = 1536}
  lir.input "blockdep" %x 1x8x8x8xi8
  %l = lir.layer "any" "npu"
  lir.part "run" do {
    lir.vector "npu" ethos_u.elementwise<mode = "abs", block = [2, 8, 8]> (%x 1x8x8x8xi8) -> (%a 1x8x8x8xi8) for %l
    lir.vector "npu" ethos_u.elementwise<mode = "abs", block = [2, 8, 8]> (%a 1x8x8x8xi8) -> (%b 1x8x8x8xi8) for %l
    lir.vector "npu" ethos_u.pool<mode = "max", size = [3, 1], padding = [0, 2, 0, 0], block = [2, 8, 8]> (%b 1x8x8x8xi8) -> (%c 1x8x8x8xi8) for %l
    lir.vector "npu" ethos_u.elementwise<mode = "abs", block = [2, 8, 8]> (%c 1x16x4x8xi8) -> (%a 1x16x4x8xi8) for %l
    lir.vector "npu" ethos_u.elementwise<mode = "abs", block = [2, 8, 8]> (%x 1x8x8x8xi8) -> (%b 1x8x8x8xi8) for %l
    lir.vector "npu" ethos_u.elementwise<mode = "mul", block = [2, 8, 8]> (%x 1x8x8x8xi8, %b 1x1x1x8xi8) -> (%c 1x8x8x8xi8) for %l
  }
}
// CHECK-LABEL: "blockdep"
// The first has no operation before it. The second reads far behind the first's last blocks.
// CHECK: <block = [2, 8, 8], mode = "abs"> (%x
// CHECK: blockdep = 3, mode = "abs"> (%a
// This window would allow 2, but Vela takes its second job to read the last four rows.
// CHECK: blockdep = 1, size = [3, 1]
// MUST NOT FIRE after a reshape.
// CHECK: <block = [2, 8, 8], mode = "abs"> (%c
// Unrelated operations overlap fully.
// CHECK: blockdep = 3, mode = "abs"> (%x
// MUST NOT FIRE for a broadcast.
// CHECK: <block = [2, 8, 8], mode = "mul">

// -----

// The second transfer replaces a table that the first operation reads.
lir.program "ethos-u55-128" do {
  %x = lir.buffer "sram" 512 {address = 0}
  %a = lir.buffer "sram" 512 {address = 512}
  %b = lir.buffer "sram" 512 {address = 1024}
  %tables = lir.buffer "flash" 512 {role = "resident", address = 0}
  %slots = lir.buffer "shram" 2048 {address = 0}
  lir.input "waits" %x 1x8x8x8xi8
  %l = lir.layer "any" "npu"
  lir.part "run" do {
    lir.transfer "dma" copy (%tables 256xui8) -> (%slots 256xui8) for %l
    lir.vector "npu" ethos_u.elementwise<mode = "abs", activation = "table", block = [2, 8, 8]> (%x 1x8x8x8xi8, %slots 256xi8) -> (%a 1x8x8x8xi8) for %l
    lir.transfer "dma" copy (%tables[256] 256xui8) -> (%slots 256xui8) for %l
    lir.vector "npu" ethos_u.elementwise<mode = "abs", block = [2, 8, 8]> (%x 1x8x8x8xi8) -> (%b 1x8x8x8xi8) for %l
  }
}
// CHECK-LABEL: "waits"
// CHECK: lir.wait "dma" {on = "npu", lag = 2}
// CHECK-NEXT: lir.transfer
// CHECK-NEXT: lir.wait "npu" {on = "dma"}
// CHECK-NEXT: lir.vector
// CHECK-NEXT: lir.wait "dma" {on = "npu"}
// CHECK: lir.transfer
// The transfer's wait holds up the next operation too, which then overlaps with nothing.
// CHECK-NEXT: lir.wait "npu" {on = "dma", lag = 1}
// CHECK-NEXT: lir.wait "npu" {on = "npu"}
// CHECK-NEXT: <block = [2, 8, 8], mode = "abs">

// -----

// The load would start beside the convolution, which reads the flash, unless it is held.
lir.program "ethos-u55-128" do {
  %x = lir.buffer "sram" 512 {address = 0}
  %a = lir.buffer "sram" 512 {address = 512}
  %b = lir.buffer "sram" 512 {address = 1024}
  %constants = lir.buffer "flash" 512 {role = "resident", address = 0}
  %slots = lir.buffer "shram" 2048 {address = 0}
  lir.input "held" %x 1x8x8x8xi8
  %l = lir.layer "any" "npu"
  lir.part "run" do {
    lir.mac "npu" ethos_u.conv<block = [2, 8, 8]> (%x 1x8x8x8xi8, %constants[80] 96xui8, %constants 8x10xui8) -> (%a 1x8x8x8xi8) for %l
    lir.vector "npu" ethos_u.elementwise<mode = "abs", block = [2, 8, 8]> (%a 1x8x8x8xi8) -> (%b 1x8x8x8xi8) for %l
    lir.transfer "dma" copy (%constants[256] 256xui8) -> (%slots 256xui8) for %l
  }
}
// CHECK-LABEL: "held"
// CHECK: lir.wait "dma" {on = "npu", lag = 2}
// HELD-LABEL: "held"
// HELD: lir.wait "dma" {on = "npu", lag = 1}
// HELD-NEXT: lir.transfer
