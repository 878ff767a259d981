// Messages name the flag that is at fault. Under the Helm chart people set values and not flags, so the chart
// gives each flag's other name in $KUBELET_GATE_FLAG_NAMES, as "--flag=name;--flag=name".
#pragma once

#include <stddef.h>

// Puts those names in place of the flags in a message, which is cut if it then needs more than `size` bytes.
void flag_names_apply(char *message, size_t size);
