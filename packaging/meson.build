datadir = get_option('datadir')

install_subdir('../policy', install_dir: datadir / 'kubelet-gate', exclude_files: 'meson.build')
install_subdir('../docs', install_dir: datadir / 'doc/kubelet-gate', strip_directory: true)
install_data('kubelet-gate.env', install_dir: datadir / 'kubelet-gate')

# systemd looks in lib, whatever libdir is.
install_data('kubelet-gate.sysusers', rename: 'kubelet-gate.conf', install_dir: 'lib/sysusers.d')
configure_file(
  input: 'kubelet-gate.service.in',
  output: '@BASENAME@',
  configuration: {'bindir': get_option('prefix') / get_option('bindir')},
  install_dir: 'lib/systemd/system')

if meson.can_run_host_binaries()
  custom_target(
    'man-page-and-completion',
    input: ['kubelet-gate.1.in', 'completion.bash.in'],
    output: ['kubelet-gate.1', 'kubelet-gate'],
    command: [find_program('python3'), files('from_help.py'), programs[0], '@INPUT@', '@OUTPUT@'],
    depends: programs,
    install: true,
    install_dir: [get_option('mandir') / 'man1', datadir / 'bash-completion/completions'])
  # One page describes both programs.
  install_symlink('kubelet-gate-tools.1', pointing_to: 'kubelet-gate.1', install_dir: get_option('mandir') / 'man1')
else
  warning('The man page and the completion come from running the binary, so a cross build has neither.')
endif
