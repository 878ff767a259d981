// A few sockets at a time may leave more unsent output with the kernel, which makes large answers cheaper.
// The kernel charges that to the gate's container, so a place changes hands only while its holder has none.
#pragma once

#include <stdbool.h>

// Each may make the kernel hold 3 MiB.
#define WIDE_OUTPUT_LIMIT 8

// Looks at one place in each call, so a busy socket should keep asking.
void wide_output_ask(int fd);
// Call it before closing any socket that may have asked. True if the socket had a place.
bool wide_output_forget(int fd);
