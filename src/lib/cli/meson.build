sources += files(
  'flags.c',
  'program.c',
)
