// Durations and monotonic instants are milliseconds unless a name says otherwise.
#pragma once

#include "lib/base/buf.h"

#define SECOND INT64_C(1000)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)

// Unlike the loop's time, it goes on during a stall, and any thread may read it.
int64_t clock_monotonic(void);
int64_t clock_monotonic_micros(void);
// Microseconds since 1970.
int64_t clock_wall_micros(void);
// RFC 3339 in UTC with six fraction digits, the only form that Kubernetes' MicroTime reads.
void clock_write_timestamp(struct buf *out, int64_t wall_micros);
// RFC 3339, with any fraction and offset, from 1970 to 9999. A space may stand for the T.
MUST_USE bool clock_read_timestamp(struct span text, int64_t *wall_micros);
// Go's syntax ("1m30s", "1.5h", "0"), from zero to a year, rounded up to whole milliseconds.
MUST_USE bool duration_parse(struct span text, int64_t *duration);
