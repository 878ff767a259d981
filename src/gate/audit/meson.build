sources += files(
  'allowance.c',
  'audit.c',
  'backups.c',
  'log_file.c',
  'log_sink.c',
  'queue.c',
  'rations.c',
  'rules.c',
  'shares.c',
  'sink.c',
  'summary.c',
  'webhook_sink.c',
)
