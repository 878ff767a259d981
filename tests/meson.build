core = declare_dependency(dependencies: [gate, tools])

subdir('unit')
subdir('fuzz')
subdir('bench')
subdir('faults')
