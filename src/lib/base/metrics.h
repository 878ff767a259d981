// Prometheus text. Names get the prefix kubelet_gate_; `labels` is `a="b",c="d"`, and never a caller's text.
#pragma once

#include "lib/base/buf.h"

#define HISTOGRAM_BUCKETS 12

struct histogram {
    uint64_t buckets[HISTOGRAM_BUCKETS];
    uint64_t count, sum_micros;
};

void histogram_observe(struct histogram *histogram, int64_t micros);

void metrics_write_family(struct buf *out, const char *name, const char *type, const char *help);
void metrics_write_sample(struct buf *out, const char *name, uint64_t value, const char *labels_format, ...)
    PRINTF_LIKE(4);
void metrics_write_histogram(struct buf *out, const char *name, const char *labels,
                             const struct histogram *histogram);
// A family with one sample and no labels.
void metrics_write_single(struct buf *out, const char *name, const char *type, const char *help,
                          uint64_t value);
