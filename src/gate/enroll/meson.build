sources += files(
  'controller.c',
  'objects.c',
  'retirement.c',
  'roster.c',
)
