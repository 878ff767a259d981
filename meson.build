# Hardening flags and libraries. scripts/lib/common.sh has the options of each kind of build.
project('kubelet-gate', 'c',
  version: '0.3.0',
  meson_version: '>= 1.0',
  default_options: ['c_std=c17', 'warning_level=2', 'buildtype=release', 'b_pie=true', 'b_lto=true'])

cc = meson.get_compiler('c')

if cc.get_define('__GLIBC__', prefix: '#include <limits.h>') == ''
  error('kubelet-gate needs the GNU C library to wipe tokens from freed memory; see src/gate/cli/wiping_free.c')
endif

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DKUBELET_GATE_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(
    '-Wshadow', '-Wformat=2', '-Wvla', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wundef',
    '-Wimplicit-fallthrough', '-fstack-protector-strong', '-fstack-clash-protection', '-fcf-protection',
    '-mbranch-protection=standard'),
  # Everything is bound at start-up anyway, so calls into libraries need no detour.
  cc.get_supported_arguments('-fno-plt'),
  # Otherwise a function of ours would replace a library's of the same name.
  '-fvisibility=hidden',
  # A message that outgrows its buffer is meant to be cut.
  cc.get_supported_arguments('-Wno-format-truncation'),
  language: 'c')
if get_option('optimization') != '0' and get_option('b_sanitize') == 'none'
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=3', language: 'c')
endif
if get_option('fuzz')
  add_project_arguments('-fsanitize=fuzzer-no-link', language: 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now,-z,noexecstack', language: 'c')

llhttp = dependency('libllhttp', required: false)
if not llhttp.found()
  # Debian 12 ships llhttp as sources only.
  llhttp_dir = get_option('llhttp_sources')
  llhttp_args = ['-DLLHTTP_STRICT_MODE=1', '-isystem' + get_option('llhttp_include')]
  llhttp = declare_dependency(
    compile_args: llhttp_args,
    link_with: static_library('llhttp', llhttp_dir / 'api.c', llhttp_dir / 'http.c', llhttp_dir / 'llhttp.c',
                              c_args: llhttp_args + ['-w']))
endif

# What each folder of src/ links with.
versions = {
  'lib': {
    'openssl': '>= 3.0',
    'libuv': '>= 1.40', # for uv_timer_get_due_in
    'libcjson': '>= 1.7.13', # for parsing text of a given length
    'yaml-0.1': [],
  },
  'gate': {
    'libnghttp2': [],
    'libmicrohttpd': '>= 0.9.71', # for enum MHD_Result
    'libjwt': '< 3', # version 3 has another API
    'zlib': [],
    'libseccomp': '>= 2.4.2', # the first that knows io_uring and clone3
  },
  'tools': {
    'vterm': [],
    'zlib': [],
  },
}
libraries = {}
foreach part, wanted : versions
  found = part == 'lib' ? [llhttp, dependency('threads')] : []
  foreach name, version : wanted
    found += dependency(name, version: version, include_type: 'system')
  endforeach
  libraries += {part: found}
endforeach
# Only its header: steer loads it when it starts.
nftables = dependency('libnftables', version: '>= 1.0', include_type: 'system')
libraries += {'gate': libraries['gate'] + nftables.partial_dependency(compile_args: true)}

subdir('src')
subdir('packaging')
if get_option('tests')
  subdir('tests')
endif
