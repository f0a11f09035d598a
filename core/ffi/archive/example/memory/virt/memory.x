/* The board has only RAM, whose first part stands in for flash. */
MEMORY {
  FLASH : ORIGIN = 0x80000000, LENGTH = 1M
  RAM : ORIGIN = 0x80100000, LENGTH = 64K
}
/* Small data, which only RISC-V has. QEMU loads it in place, and its RAM starts as zeros. */
SECTIONS {
  .small : { *(.srodata*) *(.sdata*) *(.sbss*) } > RAM
  /DISCARD/ : { *(.eh_frame*) }
}
