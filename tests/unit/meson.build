unit = declare_dependency(
  include_directories: include_directories('.'),
  sources: files('main.c'),
  dependencies: [core, dependency('check', include_type: 'system')])

# One program for each part of src/, run from the root so that it can read policy/ and docs/.
foreach name : ['audit', 'auth', 'base', 'cli', 'decide', 'http', 'kube', 'net', 'party', 'policy']
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: unit), suite: 'unit', timeout: 300,
       workdir: meson.project_source_root())
endforeach

subdir('views')
subdir('report')
