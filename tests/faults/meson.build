test('sandbox', executable('test_sandbox', 'test_sandbox.c', dependencies: core), suite: 'faults', timeout: 300)

# The real program, with allocations that tests/scenario/test_allocation.py can fail.
wrapped = []
foreach name : ['malloc', 'calloc', 'realloc', 'strdup', 'nghttp2_session_server_new2', 'deflateInit2_']
  wrapped += '-Wl,--wrap=' + name
endforeach
executable('kubelet-gate-failing', gate_main, 'failing_allocator.c', dependencies: gate, link_args: wrapped)
