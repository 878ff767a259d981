sources += files('exchange.c', 'gate.c', 'gate_metrics.c', 'serving.c', 'trail.c')
