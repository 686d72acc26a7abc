// RUN: npuc-opt %s -p ethos-u-assign-layouts,ethos-u-plan --print-style flat | filecheck %s --check-prefix FAST
// RUN: npuc-opt %s -p 'ethos-u-assign-layouts,ethos-u-plan{limit=12000}' --print-style flat | filecheck %s --check-prefix SMALL
// RUN: npuc-opt %s -p 'ethos-u-assign-layouts,ethos-u-plan{limit=20000 in_place=false}' --print-style flat | filecheck %s --check-prefix APART
// RUN: not npuc-opt %s -p 'ethos-u-assign-layouts,ethos-u-plan{limit=100}' 2>&1 | filecheck %s --check-prefix NONE

// A tensor of 32 KiB between two of 8 KiB.
dfg.model "ethos-u55-128" do {
  %x = dfg.input "x" : tensor<1x32x32x8xi8>
  %y = dfg.region "npu" : tensor<1x32x32x8xi8> do {
    %w1 = dfg.constant 1 : tensor<32x3x3x8xi8>
    %r1 = dfg.constant 1 : tensor<32x10xui8>
    %a = dfg.kernel ethos_u.conv<size = [3, 3], padding = [1, 1, 1, 1]> %x, %w1, %r1 : tensor<1x32x32x32xi8>
    %w2 = dfg.constant 1 : tensor<8x1x1x32xi8>
    %r2 = dfg.constant 1 : tensor<8x10xui8>
    %b = dfg.kernel ethos_u.conv %a, %w2, %r2 : tensor<1x32x32x8xi8>
    dfg.yield %b
  }
  dfg.output "y" %y
}

// With room, each layer is one operation. Eight input channels take the part-kernel order.
// FAST: tiled = true
// FAST: %a = dfg.kernel ethos_u.conv<block = {{.*}}, part_kernel = true> {{.*}} mapping = [{tile = [1, 32, 32, 32]}], engines = ["npu"]}
// FAST: %b = dfg.kernel ethos_u.conv<block = [{{[0-9, ]*}}]> {{.*}} mapping = [{tile = [1, 32, 32, 8]}], engines = ["npu"]}

// Below the size of the input and the output together, a cascade overwrites its input.
// SMALL: %a = {{.*}} overwrites = 0, cascade = [1, 1], slots = 2}
// SMALL: %b = {{.*}} mapping = [{tile = [1, 2, 32, 8]}], engines = ["npu"], cascade = [1, 1]}

// APART: %a = {{.*}} engines = ["npu"], cascade = [1, 1], slots = 3}

// NONE: no program fits in 100 bytes of working memory; the smallest needs 9,728
