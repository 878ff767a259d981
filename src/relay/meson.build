sources += files('filter.c', 'relay.c', 'reply.c', 'stats.c', 'upstream_refusal.c')
