#include "gate/views/sieve.h"

#include "gate/views/exposition.h"

#include <zlib.h>

static uint16_t owner_of(struct span namespace)
{
    return namespace.len > 0 ? (uint16_t)crc32_z(0, (const Bytef *)namespace.ptr, namespace.len) : 0;
}

static void add_run(struct sieve *sieve, struct sieve_run run)
{
    struct sieve_run *last = sieve->count > 0 ? &sieve->runs[sieve->count - 1] : NULL;
    if (last && last->end == run.start && last->owner == run.owner)
        last->end = run.end;
    else if (sieve->count < COUNT_OF(sieve->runs))
        sieve->runs[sieve->count++] = run;
}

// A valid sample that follows one of the same name neither begins a family nor fails a view.
void sieve_make(struct sieve *sieve, struct span block)
{
    struct span rest = block, previous_name = SPAN("");
    sieve->count = 0;
    span_cut(&rest, '\n');
    while (span_has(rest, '\n')) {
        size_t start = block.len - rest.len;
        struct exposition_line line;
        bool is_sample = exposition_parse(span_cut(&rest, '\n'), &line) && line.kind == LINE_SAMPLE;
        if (is_sample && span_equal(line.name, previous_name))
            add_run(sieve, (struct sieve_run){(uint16_t)start, (uint16_t)(block.len - rest.len),
                                              owner_of(line.labels[LABEL_NAMESPACE])});
        previous_name = is_sample ? line.name : SPAN("");
    }
}

void sieve_sift(const struct sieve *sieve, struct span block, struct span namespace, struct buf *out)
{
    uint16_t owner = owner_of(namespace);
    size_t done = 0;
    for (const struct sieve_run *run = sieve->runs; run < sieve->runs + sieve->count; run++) {
        if (run->owner == owner)
            continue;
        buf_add(out, span_skip(span_head(block, run->start), done));
        done = run->end;
    }
    buf_add(out, span_skip(block, done));
}
