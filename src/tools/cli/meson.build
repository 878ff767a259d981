sources += files(
  'audit_report.c',
  'explain.c',
  'rbac_scan.c',
  'rbac_suggest.c',
  'report_options.c',
  'session.c',
)
