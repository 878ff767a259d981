sources += files(
  'audit_report.c', 'check.c', 'check_inline.c', 'explain.c', 'flags.c', 'rbac_scan.c', 'rbac_suggest.c', 'report_options.c',
  'enroll.c', 'rbac_proxy.c', 'rbac_proxy_policy.c',
  'serve.c', 'serve_options.c', 'session.c')
main_source = files('main.c')
