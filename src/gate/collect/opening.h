// What a session is opened for: a pod, a container, a command and its streams. The witness reads that from an
// AdmissionReview, and a gate gives it as the URL that the kubelet is asked for. No I/O.
#pragma once

#include "lib/base/digest.h"
#include "lib/base/json.h"

// Zeroed memory is ready to be read into. Its owner frees `command`, whatever the result.
struct opening {
    const char *type; // a constant: "exec", "attach" or "portforward"
    char namespace[64], pod[254];
    char container[64]; // empty if the caller left the choice to the API server
    bool has_stdin, has_stdout, has_stderr, has_tty;
    struct buf command; // each argument, and a NUL
    bool is_truncated;
};

static inline void opening_free(struct opening *opening)
{
    buf_free(&opening->command);
}

#define AUTO_OPENING __attribute__((cleanup(opening_free)))

// Each is false for anything but an exec, an attach or a port-forward, and when out of memory.
MUST_USE bool opening_from_review(struct opening *opening, const cJSON *request);
MUST_USE bool opening_from_url(struct opening *opening, struct span url);
MUST_USE bool opening_from_event(struct opening *opening, const cJSON *event);

// The same for a review and for the URL that follows from it. It leaves out the container.
MUST_USE bool opening_key(const struct opening *opening, struct digest *key);

// As json_parse_strict, for text that holds what callers chose: U+0000 is read as U+FFFD. It refuses more
// than `value_limit` values, since each takes far more memory than its text.
cJSON *json_parse_bounded(struct span text, size_t value_limit);
