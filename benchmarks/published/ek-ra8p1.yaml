# Renesas's EK-RA8P1 before its fit. Its memories are not published with its times.
version: 1
target: ethos-u55-256
set:
  memories.sram.bandwidth: 4   # assumed: a bus of 64 bits at half the NPU's clock
  memories.flash.bandwidth: 4  # fitted: the on-chip memory that holds the constants
  driver.call_cycles: 2000     # assumed
