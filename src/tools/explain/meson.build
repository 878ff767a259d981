sources += files(
  'explanation.c',
  'print.c',
)
