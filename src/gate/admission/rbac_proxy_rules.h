// What kube-rbac-proxy can be told beyond what a policy says: rights that need no review, rights that depend
// on a value in the request, and headers that name the caller to the upstream. No I/O.
#pragma once

#include "lib/base/identity.h"
#include "lib/http/request.h"
#include "lib/policy/match.h"

// In a field of a route's check, this byte stands for the request's value.
#define VALUE_SIGN '\x01'

// An empty field matches anything. The right is on a resource unless it has a URL.
struct static_rule {
    struct span user;
    struct strings groups; // if there are any, the caller must be in one
    struct check right;
};

// They live in the arena of their policy. Spans are empty when not set.
struct rbac_proxy_rules {
    struct static_rule *static_rules;
    size_t static_count;
    struct span value_parameter, value_header;
    struct span user_header, groups_header, groups_separator;
};

// The rights that one request needs, which are put to the authorizer one after the other. It holds the
// route that stands for the present one.
struct rbac_proxy_questions;

// NULL with `error` set if the request could be read in two ways, or has no value; see `outcome`.
struct rbac_proxy_questions *rbac_proxy_questions_new(const struct rbac_proxy_rules *rules,
                                                      const struct request *request, struct match *match,
                                                      enum outcome *outcome, struct error *error);
// Makes the match's route ask for the next right that no static rule gives. False when none is left.
MUST_USE bool rbac_proxy_next_question(struct rbac_proxy_questions *questions, const struct identity *user,
                                       struct span request_path);
// These two accept NULL.
size_t rbac_proxy_questions_memory(const struct rbac_proxy_questions *questions);
void rbac_proxy_questions_free(struct rbac_proxy_questions *questions);

// Appends the header lines with the authorized values and the caller's name. False if the upstream would read
// that name as another.
MUST_USE bool rbac_proxy_write_headers(struct buf *out, const struct rbac_proxy_rules *rules,
                                       const struct request *request, const struct identity *user);
