sources = []
foreach folder : ['base', 'net', 'http', 'views', 'policy', 'kube', 'auth', 'audit', 'record', 'admission', 'relay', 'admin',
                  'report', 'session', 'enroll', 'proxy', 'cli']
  subdir(folder)
endforeach

core = declare_dependency(
  include_directories: include_directories('.'),
  dependencies: libraries,
  link_with: static_library('gate', sources, dependencies: libraries))

# A sanitizer brings a free of its own.
if get_option('b_sanitize') == 'none'
  main_source += files('cli/wiping_free.c')
endif
kubelet_gate = executable('kubelet-gate', main_source, dependencies: core, install: true)
