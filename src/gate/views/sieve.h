// Spares each tenant's view the reading of all other tenants' samples. A sieve is made once for a block of
// Prometheus text, and notes which lines could matter to only one namespace. It never decides what a tenant
// gets: families.h makes the same of a sifted body as of the whole. No I/O.
#pragma once

#include "lib/base/buf.h"

#define SIEVE_BLOCK_LIMIT UINT16_MAX

// Lines beyond the last run that fits are passed to everyone.
struct sieve {
    size_t count;
    struct sieve_run {
        uint16_t start, end;
        uint16_t owner; // a hash of their namespace
    } runs[256];
};

// A block may begin and end in mid-line.
void sieve_make(struct sieve *sieve, struct span block);
// Appends the block, less lines of other namespaces.
void sieve_sift(const struct sieve *sieve, struct span block, struct span namespace, struct buf *out);
