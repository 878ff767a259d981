sources += files(
  'admission.c',
  'kubelet_rules.c',
  'objections.c',
  'person_check.c',
  'rbac_proxy_rules.c',
  'tokens.c',
  'upstream_request.c',
)
