// RUN: npuc-opt %s -p ethos-u-prefetch --print-style flat | filecheck %s --check-prefix NEAR
// RUN: npuc-opt %s -p 'ethos-u-prefetch{distance=64}' --print-style flat | filecheck %s --check-prefix FAR
// RUN: npuc-opt %s -p 'ethos-u-prefetch{distance=64 limit=20000}' --print-style flat | filecheck %s --check-prefix ROOM

// The first operation fills the arena, and the others leave half of it idle.
lir.program "ethos-u55-128" do {
  %x = lir.buffer "sram" 12288 {address = 0}
  %a = lir.buffer "sram" 4096 {address = 12288}
  %b = lir.buffer "sram" 4096 {address = 0}
  %c = lir.buffer "sram" 4096 {address = 12288}
  %y = lir.buffer "sram" 4096 {address = 0}
  %near = lir.buffer "sram" 1184 {address = 4096}
  %far = lir.buffer "flash" 1184 {role = "resident", address = 0}
  %table = lir.buffer "flash" 256 {role = "resident", address = 1184}
  %slots = lir.buffer "shram" 2048 {address = 0}
  lir.input "x" %x 1x48x16x16xi8
  lir.output "y" %y 1x16x16x16xi8
  %l1 = lir.layer "pool" "npu"
  %l2 = lir.layer "abs" "npu"
  %l3 = lir.layer "abs" "npu"
  %l4 = lir.layer "conv" "npu"
  lir.part "run" do {
    lir.vector "npu" ethos_u.pool<mode = "max", size = [3, 1], stride = [3, 1], block = [2, 16, 16]> (%x 1x48x16x16xi8) -> (%a 1x16x16x16xi8) for %l1
    lir.vector "npu" ethos_u.elementwise<mode = "abs", block = [8, 16, 16]> (%a 1x16x16x16xi8) -> (%b 1x16x16x16xi8) for %l2
    lir.vector "npu" ethos_u.elementwise<mode = "abs", block = [8, 16, 16]> (%b 1x16x16x16xi8) -> (%c 1x16x16x16xi8) for %l3
    lir.transfer "dma" copy (%table 256xui8) -> (%slots 256xui8) for %l4
    lir.transfer "dma" copy (%far 1184xui8) -> (%near 1184xui8) for %l4
    lir.mac "npu" ethos_u.conv<activation = "table", block = [4, 16, 16]> (%c 1x16x16x16xi8, %near[160] 1024xui8, %near 16x10xui8, %slots 256xi8) -> (%y 1x16x16x16xi8) for %l4
  }
}

// An operation's loads stand after the operation before it, and so run beside that.
// NEAR: for %l2
// NEAR-NEXT: lir.vector {{.*}} for %l3
// NEAR-NEXT: lir.transfer
// NEAR-NEXT: lir.transfer
// NEAR-NEXT: lir.mac

// The weights have room once the input has died. Loads keep their order.
// FAR: %near = lir.buffer "sram" 1184 {address = 4096}
// FAR: lir.vector {{.*}} for %l1
// FAR-NEXT: lir.vector {{.*}} for %l2
// FAR-NEXT: lir.transfer "dma" copy (%far
// FAR-NEXT: lir.transfer "dma" copy (%table

// With a limit, the arena grows.
// ROOM: %near = lir.buffer "sram" 1184 {address = 16384}
// ROOM: lir.vector {{.*}} for %l1
// ROOM-NEXT: lir.transfer "dma" copy (%far
// ROOM-NEXT: lir.transfer "dma" copy (%table
