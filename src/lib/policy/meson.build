sources += files(
  'decide.c',
  'file.c',
  'load.c',
  'load_check.c',
  'match.c',
  'path.c',
  'pattern.c',
  'policy.c',
  'view_type.c',
)
