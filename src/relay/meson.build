sources += files('relay.c', 'reply.c', 'snapshot.c', 'snapshot_body.c', 'stats.c', 'upstream_refusal.c',
                 'view_sender.c')
