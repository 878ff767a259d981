sources += files(
  'objects.c',
  'rights.c',
)
