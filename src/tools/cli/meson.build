sources += files(
  'audit_report.c',
  'explain.c',
  'input.c',
  'rbac_scan.c',
  'rbac_suggest.c',
  'session.c',
)
