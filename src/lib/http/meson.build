sources += files(
  'fetch.c',
  'http1_parser.c',
  'message.c',
  'pool.c',
  'remote.c',
  'request.c',
  'transfer.c',
)
