// A tenant's Prometheus text: its own samples, under the HELP and TYPE lines of their families.
#pragma once

#include "gate/views/filter.h"

// A longer line is left out. If it has the tenant's name in it, a comment stands in its place.
#define FAMILIES_LINE_LIMIT (64 * KIB)
#define FAMILIES_LINE_OMITTED "# kubelet-gate/omitted: a line of over 64 KiB\n"

// The family that the last HELP or TYPE line named.
struct family {
    struct buf name;
    struct buf heading; // its HELP and TYPE lines, held back until a sample is kept
    bool has_help, has_type, has_samples;
    bool has_buckets, has_totals; // whether NAME_bucket, and NAME_sum and NAME_count, belong to it
};

// Starts zeroed, and owns its buffers.
struct families {
    struct family current;
    struct buf mention; // the tenant's namespace in quotes
    size_t searched;    // the length of the incomplete line that the last call left
    bool in_long_line, long_line_has_mention;
};

// Returns how much of `input` it has read: all but an incomplete line, of which it always leaves something.
// The next input must start with that.
size_t families_read(struct families *families, struct filter *filter, struct span input);
size_t families_memory(const struct families *families);
void families_free(struct families *families);
