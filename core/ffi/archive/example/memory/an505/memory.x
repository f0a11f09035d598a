/* The secure aliases, since the core starts in that state. */
MEMORY {
  FLASH : ORIGIN = 0x10000000, LENGTH = 1M
  RAM : ORIGIN = 0x38000000, LENGTH = 64K
}
