sources += files(
  'address.c', 'listener.c', 'loop.c', 'pem.c', 'resolve.c', 'stream.c', 'tls.c', 'tls_client.c', 'tls_server.c',
  'watch.c',
)
sources += files('party.c', 'party_memory.c', 'party_turn.c')
sources += files('chain.c', 'chain_names.c', 'chain_rules.c')
