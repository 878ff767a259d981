sources += files(
  'page.c',
  'print.c',
  'summary.c',
  'timeline.c',
)
