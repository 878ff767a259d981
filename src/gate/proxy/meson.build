sources += files(
  'comparison.c',
  'exchange.c',
  'gate.c',
  'gate_metrics.c',
  'memory_plan.c',
  'recheck.c',
  'serving.c',
  'trail.c',
)
