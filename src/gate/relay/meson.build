sources += files(
  'relay.c',
  'reply.c',
  'snapshot.c',
  'snapshot_body.c',
  'stats.c',
  'tap.c',
  'upstream_refusal.c',
  'view_sender.c',
)
