sources += files(
  'check.c',
  'check_inline.c',
  'collect.c',
  'daemon.c',
  'enroll.c',
  'rbac_proxy.c',
  'rbac_proxy_policy.c',
  'serve.c',
  'serve_options.c',
  'steer.c',
)
