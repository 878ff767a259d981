#include "lib/base/metrics.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

static const int64_t bound_micros[HISTOGRAM_BUCKETS] = {
    1000, 2500, 5000, 10000, 25000, 50000, 100000, 250000, 1000000, 3000000, 10000000, 60000000,
};

void histogram_observe(struct histogram *histogram, int64_t micros)
{
    size_t i = 0;
    while (i < HISTOGRAM_BUCKETS && micros > bound_micros[i])
        i++;
    if (i < HISTOGRAM_BUCKETS)
        histogram->buckets[i]++;
    histogram->count++;
    histogram->sum_micros += (uint64_t)MAX(micros, 0);
}

void metrics_write_family(struct buf *out, const char *name, const char *type, const char *help)
{
    buf_printf(out, "# HELP kubelet_gate_%s %s\n# TYPE kubelet_gate_%s %s\n", name, help, name, type);
}

void metrics_write_sample(struct buf *out, const char *name, uint64_t value, const char *labels_format, ...)
{
    char labels[256];
    va_list args;
    va_start(args, labels_format);
    vsnprintf(labels, sizeof labels, labels_format, args);
    va_end(args);
    buf_printf(out, "kubelet_gate_%s{%s} %" PRIu64 "\n", name, labels, value);
}

void metrics_write_histogram(struct buf *out, const char *name, const char *labels,
                             const struct histogram *histogram)
{
    const char *comma = labels[0] ? "," : "";
    uint64_t below = 0;
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
        below += histogram->buckets[i];
        buf_printf(out, "kubelet_gate_%s_bucket{%s%sle=\"%g\"} %" PRIu64 "\n", name, labels, comma,
                   (double)bound_micros[i] / 1e6, below);
    }
    buf_printf(out, "kubelet_gate_%s_bucket{%s%sle=\"+Inf\"} %" PRIu64 "\n", name, labels, comma,
               histogram->count);
    buf_printf(out, "kubelet_gate_%s_sum{%s} %.6f\n", name, labels, (double)histogram->sum_micros / 1e6);
    buf_printf(out, "kubelet_gate_%s_count{%s} %" PRIu64 "\n", name, labels, histogram->count);
}

void metrics_write_single(struct buf *out, const char *name, const char *type, const char *help,
                          uint64_t value)
{
    metrics_write_family(out, name, type, help);
    buf_printf(out, "kubelet_gate_%s %" PRIu64 "\n", name, value);
}
