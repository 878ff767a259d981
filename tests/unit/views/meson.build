views_tests = {
  'json': [],
  'pods': [],
  'metrics': [],
  'devices': [],
  'device_list': [],
  'random_json': [],
  'random_metrics': [],
  'random_devices': [],
  'allocation': ['-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc'],
}
foreach name, link_args : views_tests
  program = executable('test_views_' + name, 'test_' + name + '.c', 'harness.c', 'shared_readers.c',
                       dependencies: unit, link_args: link_args)
  test('views_' + name, program, suite: 'unit', timeout: 300, workdir: meson.current_source_dir())
endforeach
