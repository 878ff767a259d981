sources += files(
  'fetch_source.c',
  'frames.c',
  'relay.c',
  'reply.c',
  'session_frames.c',
  'snapshot.c',
  'snapshot_body.c',
  'stats.c',
  'tunnel.c',
  'upstream_refusal.c',
  'view_sender.c',
)
