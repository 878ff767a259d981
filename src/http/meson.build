sources += files(
  'fetch.c', 'http1_parser.c', 'http1_server.c', 'http2_request.c', 'http2_server.c',
  'message.c', 'pool.c', 'remote.c', 'request.c', 'server.c', 'transfer.c',
)
