sources += files(
  'emit.c',
  'notices.c',
  'progress.c',
  'sheet.c',
  'tally.c',
  'text.c',
)
