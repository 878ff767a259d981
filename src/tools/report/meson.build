sources += files(
  'page.c',
  'print.c',
  'report.c',
  'sessions.c',
  'timeline.c',
)
