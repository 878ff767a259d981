sources += files('admission.c', 'objections.c', 'tokens.c', 'upstream_request.c')
