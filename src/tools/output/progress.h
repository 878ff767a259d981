// What long work looks like on standard error.
// There is one progress line in the process, which this module keeps.
#pragma once

#include "lib/base/buf.h"

// One line that is rewritten in place. Shows only on a terminal, and only once the work has taken a while.
void progress_show(const char *format, ...) PRINTF_LIKE(1);
void progress_clear(void);
