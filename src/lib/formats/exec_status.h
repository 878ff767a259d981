// The Status with which a kubelet ends an exec or attach, from version 4 of the protocols on. No I/O.
#pragma once

#include "lib/base/span.h"

#define EXIT_CODE_UNKNOWN (-1)
// Where the gate expects the Status in SPDY, since client-go opens the error stream first.
#define SPDY_ERROR_STREAM 1

// 0 for a success. A failure other than the command's own has no exit code.
int exec_status_exit_code(struct span status);
