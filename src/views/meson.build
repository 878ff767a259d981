sources += files(
  'allow.c', 'device_formats.c', 'device_list.c', 'device_list_format.c', 'devices.c', 'envelope.c',
  'exposition.c', 'families.c', 'gzip.c', 'json_scanner.c', 'pods.c', 'stats.c', 'view.c',
)
