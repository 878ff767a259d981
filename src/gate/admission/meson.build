sources += files(
  'admission.c',
  'kubelet_rules.c',
  'objections.c',
  'person_check.c',
  'tokens.c',
  'upstream_request.c',
)
