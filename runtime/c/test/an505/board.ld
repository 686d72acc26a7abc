/* QEMU loads the data straight into RAM. The RAM is as small as an nRF54LM20B's. */
MEMORY {
    CODE (rx) : ORIGIN = 0x10000000, LENGTH = 4M
    RAM (rw) : ORIGIN = 0x38000000, LENGTH = 512K
}
ENTRY(reset)
SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > CODE
    .ARM.exidx : { *(.ARM.exidx*) } > CODE
    .data : { *(.data*) } > RAM
    .bss : { zeroed_start = .; *(.bss*) *(COMMON) zeroed_end = .; } > RAM
    stack_top = ORIGIN(RAM) + LENGTH(RAM);
}
