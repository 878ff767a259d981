sources = []
subdir('base')
subdir('cli')
subdir('formats')
subdir('http')
subdir('kube')
subdir('net')
subdir('policy')

sources += custom_target(
  input: meson.project_source_root() / 'policy' / 'kubelet.yaml',
  output: 'default_policy.inc',
  command: ['sh', '-c', 'od -An -v -tu1 "$0" | sed "s/[0-9][0-9]*/&,/g"', '@INPUT@'],
  capture: true)
