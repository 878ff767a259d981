sources += files(
  'audit.c',
  'backups.c',
  'log_file.c',
  'log_sink.c',
  'queue.c',
  'refusal_limit.c',
  'rules.c',
  'shares.c',
  'sink.c',
  'summary.c',
  'webhook_sink.c',
)
