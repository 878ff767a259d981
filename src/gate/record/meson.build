sources += files(
  'recording.c',
  'store.c',
  'writer.c',
)
