// rbac scan: finds who holds rights on the kubelet, and through which binding and role. It keeps the roles
// that matter, then looks at each binding as it is listed. It owns the findings, and borrows the policy.
#pragma once

#include "tools/cluster/api.h"
#include "tools/output/tally.h"
#include "tools/scan/manifests.h"
#include "tools/scan/node_accounts.h"
#include "tools/scan/roles.h"
#include "tools/scan/rule_review.h"

// After the kinds of finding come the holders that are listed apart, and never fail a scan.
enum {
    SECTION_BUILT_IN = FINDING_KINDS,
    SECTION_IGNORED,
    SECTION_COUNT
};

// The fields of a row.
enum {
    FOUND_SUBJECT, // the user's name, or group:NAME
    FOUND_BINDING, // NAME, or NAMESPACE/NAME of a RoleBinding
    FOUND_ROLE,
    FOUND_SOURCE, // the aggregated role that has the rule
    FOUND_KIND,
    FOUND_SUBJECT_KIND,
    FOUND_RELEASE,
    FOUND_RIGHTS,
    FOUND_NODES,
    FOUND_EFFECT,
    FOUND_GRANT, // the rights, the nodes and how they come about, for a person
    FOUND_FIELDS,
};

// Zeroed memory with a policy and one of the two sources is ready.
struct rbac_scan {
    const struct policy *policy;
    struct api *api;
    struct manifests *manifests;
    struct strings ignored; // subjects
    struct tally sections[SECTION_COUNT];
    struct node_accounts node_accounts;
    struct buf notices;
    struct roles roles;
    struct rule_review review;
};

extern const char *const finding_kind_names[FINDING_KINDS];

MUST_USE bool rbac_scan_run(struct rbac_scan *scan, struct error *error);
void rbac_scan_free(struct rbac_scan *scan);
