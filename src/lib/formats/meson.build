sources += files(
  'event.c',
  'recording_line.c',
  'seal.c',
  'sequence.c',
)
