sources += files(
  'emit.c',
  'progress.c',
  'sheet.c',
  'tally.c',
  'text.c',
)
