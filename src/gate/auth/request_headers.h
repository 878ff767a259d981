// Reads the user whom a front proxy, such as the API server's aggregator, names in a request's headers. It is
// for the caller to make sure first that the request came from that proxy. No I/O.
#pragma once

#include "lib/base/identity.h"
#include "lib/http/request.h"

// As kube-apiserver's --requestheader-* flags give them. Every name starts with X-.
struct header_names {
    struct strings username, uid, group, extra_prefix;
};

// A new identity, or NULL if the headers name no user, name one twice, or hold text that is not UTF-8.
struct identity *identity_from_headers(const struct header_names *names, const struct request *request);
