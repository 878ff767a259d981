sources += files(
  'controller.c',
  'objects.c',
  'roster.c',
)
