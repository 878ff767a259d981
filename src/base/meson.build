sources += files(
  'arena.c', 'base64.c', 'buf.c', 'clock.c', 'digest.c', 'document.c', 'error.c', 'file.c', 'identity.c',
  'json.c', 'log.c', 'metrics.c', 'outcome.c', 'percent.c', 'quantity.c', 'sandbox.c', 'span.c', 'syscall_filter.c',
  'table.c',
)
