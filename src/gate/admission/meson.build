sources += files(
  'admission.c',
  'kubelet_rules.c',
  'objections.c',
  'tokens.c',
  'upstream_request.c',
)
