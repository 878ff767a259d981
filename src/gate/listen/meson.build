sources += files(
  'connection.c',
  'http1_server.c',
  'http2_memory.c',
  'http2_request.c',
  'http2_server.c',
  'origin.c',
  'server.c',
)
