// A request's path, decoded once into segments. A path that could be read in two ways is refused.
#pragma once

#include "lib/base/buf.h"
#include "lib/base/outcome.h"

#define PATH_SEGMENT_LIMIT 32

// Zeroed memory is ready for path_parse, which may be called again and again.
struct path {
    struct buf decoded;
    bool trailing_slash;
    size_t count;
    struct span segments[PATH_SEGMENT_LIMIT];
};

MUST_USE bool path_parse(struct path *path, struct span encoded, struct refusal *refusal);
void path_free(struct path *path);

// Kubernetes' DNS-1123 rules: a label names a namespace or container, a subdomain a pod or node.
bool is_dns_label(struct span name);
bool is_dns_subdomain(struct span name);
