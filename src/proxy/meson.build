sources += files('exchange.c', 'gate.c', 'gate_metrics.c', 'memory_plan.c', 'serving.c', 'trail.c', 'comparison.c',
                 'recheck.c')
