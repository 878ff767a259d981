sources += files(
  'address.c', 'chain.c', 'chain_names.c', 'chain_rules.c', 'listener.c', 'loop.c', 'party.c',
  'party_memory.c', 'party_turn.c', 'pem.c', 'resolve.c', 'stream.c', 'stream_buffers.c', 'stream_schedule.c',
  'stream_tls.c', 'tls.c', 'tls_client.c', 'tls_server.c', 'watch.c',
)
