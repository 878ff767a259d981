// Reads a size as Kubernetes writes it in a container's limits.
#pragma once

#include "lib/base/span.h"

// Such as "256Mi", "0.5Gi", "300M", "3e8" or "268435456", up to a pebibyte and rounded down to whole bytes.
MUST_USE bool quantity_parse(const char *text, size_t *bytes);
