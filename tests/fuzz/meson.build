# Each target is fuzz_NAME.c, with its inputs in corpus/NAME.
conversation = declare_dependency(sources: files('conversation.c', 'fake_net.c'))
fuzz_targets = {
  'audit_log': [],
  'audit_policy': [],
  'chain': [],
  'collector_query': [],
  'collector_review': [],
  'collector_upload': [],
  'device_metrics': [],
  'device_query': [],
  'devices': [],
  'frames': [],
  'http1_server': conversation,
  'http2_server': conversation,
  'jwks': [],
  'kubeconfig': declare_dependency(link_args: '-Wl,--wrap=file_read'),
  'nodes': [],
  'path': [],
  'policy': [],
  'redacted_pods': [],
  'request': [],
  'request_headers': [],
  'response': [],
  'review': [],
  'session': [],
  'socket': [],
  'tenant_metrics': [],
  'tenant_pods': [],
  'tenant_stats': [],
  'token': [],
}

replay = static_library('replay', 'replay.c')
foreach name, extra : fuzz_targets
  program = 'fuzz_' + name
  if get_option('fuzz')
    executable(program, program + '.c', dependencies: [core, extra], link_args: '-fsanitize=fuzzer')
  else
    test(program, executable(program, program + '.c', dependencies: [core, extra], link_with: replay),
         args: meson.current_source_dir() / 'corpus' / name, suite: 'fuzz', timeout: 300)
  endif
endforeach
