sources += files(
  'census.c',
  'probe.c',
  'steered.c',
)
