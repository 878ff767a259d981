sources += files(
  'event.c',
  'exec_status.c',
  'recording_line.c',
  'seal.c',
  'sequence.c',
)
