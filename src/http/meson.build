sources += files(
  'connection.c', 'fetch.c', 'http1_parser.c', 'http1_server.c', 'http2_memory.c', 'http2_request.c',
  'http2_server.c', 'message.c', 'origin.c', 'pool.c', 'remote.c', 'request.c', 'server.c', 'transfer.c',
)
