sources += files(
  'api.c',
  'exec_plugin.c',
)
