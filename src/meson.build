# Two programs over one library. The tests link with the parts that are declared here.
from_src = declare_dependency(include_directories: include_directories('.'))

subdir('lib')
needs = [from_src, libraries['lib']]
lib = declare_dependency(dependencies: needs, link_with: static_library('lib', sources, dependencies: needs))

subdir('gate')
needs = [lib, libraries['gate']]
gate = declare_dependency(dependencies: needs, link_with: static_library('gate', sources, dependencies: needs))

subdir('tools')
needs = [lib, libraries['tools']]
tools = declare_dependency(dependencies: needs, link_with: static_library('tools', sources, dependencies: needs))

gate_main = files('gate/cli/main.c')
# A sanitizer brings a free of its own.
if get_option('b_sanitize') == 'none'
  gate_main += files('gate/cli/wiping_free.c')
endif
programs = [
  executable('kubelet-gate', gate_main, dependencies: gate, install: true),
  executable('kubelet-gate-tools', 'tools/cli/main.c', dependencies: tools, install: true),
]
alias_target('programs', programs)
