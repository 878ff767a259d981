sources += files(
  'cluster.c',
  'kubeconfig.c',
  'review.c',
)
