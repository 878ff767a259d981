// Who a caller is. Immutable and counted, so that caches and requests can share one.
#pragma once

#include "lib/base/digest.h"
#include "lib/base/document.h"
#include "lib/base/json.h"

#define IDENTITY_SIZE_LIMIT (64 * KIB)

struct identity {
    size_t references;
    const char *username;
    const char *node_name; // the node that the caller's token is bound to, or NULL
    struct strings groups;
    struct span details; // `,"uid":...,"groups":[...],"extra":{...}`, as reviews and audit events carry them
    struct digest key;   // covers the name and the details
    struct digest name_key; // covers the name alone
    struct arena arena;
};

// From a Kubernetes UserInfo; NULL if it is malformed or too large. Both constructors add
// system:authenticated where the kubelet would.
struct identity *identity_from_user_info(const cJSON *user);
struct identity *identity_new(const char *username, const struct strings *groups);

struct identity *identity_ref(struct identity *identity);
void identity_unref(struct identity *identity);

// About how much memory it takes: its details are there as text, and once more taken apart. Accepts NULL.
static inline size_t identity_memory(const struct identity *identity)
{
    return identity ? sizeof *identity + strlen(identity->username) + 3 * identity->details.len : 0;
}
