sources += files(
  'admin.c',
)
