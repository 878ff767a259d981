sources += files(
  'sandbox.c',
  'syscall_filter.c',
)
