#include "tools/scan/scan.h"

#include "lib/base/log.h"

#define RBAC_GROUP "rbac.authorization.k8s.io"
#define ADMISSION_GROUP "admissionregistration.k8s.io"
#define ROLE_LIMIT 10000 // of those that have a finding or aggregate

const char *const finding_kind_names[FINDING_KINDS] = {"nodes-proxy", "bypass", "ineffective", "gate"};

struct visit {
    struct rbac_scan *scan;
    const cJSON *binding, *role;
    bool out_of_memory;
};

static bool take_role(void *context, cJSON *items, cJSON *role, struct error *error)
{
    struct rbac_scan *scan = context;
    const cJSON *rules = json_get_array(role, "rules"), *rule;
    bool namespaced = object_field(role, "namespace").len > 0;
    bool matters = json_get_object(role, "aggregationRule") != NULL;
    cJSON_ArrayForEach (rule, rules)
        matters = matters ||
                  rule_review(&scan->review, (struct rule_run){rule, rule->next}, scan->policy, namespaced);
    if (!matters)
        return true;
    if (scan->roles.count == ROLE_LIMIT)
        return fail(error, "more than %d roles concern the kubelet", ROLE_LIMIT);
    if (!roles_add(&scan->roles, role))
        return fail_memory(error);
    cJSON_DetachItemViaPointer(items, role);
    return true;
}

// Writes the name by which logs and --ignore know the subject.
static void write_subject(struct buf *out, const cJSON *subject, const cJSON *binding)
{
    struct span namespace = span_of(json_get_string(subject, "namespace"));
    if (json_string_is(subject, "kind", "ServiceAccount"))
        buf_printf(out, "system:serviceaccount:%.*s:",
                   SPAN_ARG(namespace.len > 0 ? namespace : object_field(binding, "namespace")));
    buf_add_text(out, json_string_is(subject, "kind", "Group") ? "group:" : "");
    buf_add_text(out, json_get_string(subject, "name"));
}

// By name, not by a prefix or by the binding: system:authenticated added to cluster-admin is a finding.
static bool is_built_in(const cJSON *subject, struct span name, const cJSON *binding)
{
    static const char *groups[] = {"group:system:masters", "group:system:monitoring",
                                   "group:kubeadm:cluster-admins"};
    static const char *users[] = {
        "system:kube-controller-manager", "system:kube-scheduler", "system:apiserver",
        "system:kube-apiserver",          "kube-apiserver",        "kube-apiserver-kubelet-client"};
    if (json_string_is(subject, "kind", "Group"))
        return strings_have(&(struct strings){groups, COUNT_OF(groups)}, name);
    struct span controller = object_field(binding, "name"),
                account = SPAN("system:serviceaccount:kube-system:");
    return strings_have(&(struct strings){users, COUNT_OF(users)}, name) ||
           (span_starts_with(name, account) && span_starts_with(controller, SPAN("system:controller:")) &&
            span_equal(span_skip(controller, strlen("system:controller:")), span_skip(name, account.len)));
}

// What helm template renders has the labels alone.
static void write_release(struct buf *out, const cJSON *object)
{
    struct span name = object_entry(object, "annotations", "meta.helm.sh/release-name");
    struct span namespace = object_entry(object, "annotations", "meta.helm.sh/release-namespace");
    if (name.len == 0 && span_is(object_entry(object, "labels", "app.kubernetes.io/managed-by"), "Helm"))
        name = object_entry(object, "labels", "app.kubernetes.io/instance");
    if (name.len == 0 && span_is(object_entry(object, "labels", "heritage"), "Helm"))
        name = object_entry(object, "labels", "release");
    if (out->len == 0 && name.len > 0)
        buf_printf(out, "%.*s%s%.*s", SPAN_ARG(namespace), namespace.len > 0 ? "/" : "", SPAN_ARG(name));
}

static void write_joined(struct buf *out, const char *opening, struct span items)
{
    for (const char *separator = opening; items.len > 0; separator = ", ") {
        buf_add_text(out, separator);
        buf_add(out, span_cut(&items, '\0'));
    }
}

// Without repeating a verb or a resource: "get, create nodes/proxy" or "get nodes/pods, nodes/log".
static void write_rights(struct buf *out, struct span rights)
{
    for (struct span last_verb = SPAN(""); rights.len > 0;) {
        struct span right = span_cut(&rights, '\0'), resource = right, verb = span_cut(&resource, ' ');
        struct span rest = rights, next = span_cut(&rest, '\0');
        span_cut(&next, ' ');
        buf_add_text(out, out->len > 0 ? ", " : "");
        buf_add(out, span_equal(resource, next) ? verb : span_equal(verb, last_verb) ? resource : right);
        last_verb = verb;
    }
}

static void describe_finding(struct buf *fields, const struct visit *visit, const cJSON *source,
                             struct rule_run run, enum finding_kind kind)
{
    const struct rule_review *review = &visit->scan->review;
    const cJSON *names = json_get_array(run.first, "resourceNames"), *item;
    struct span namespace = object_field(visit->binding, "namespace");
    buf_printf(&fields[FOUND_BINDING], "%.*s%s", SPAN_ARG(namespace), namespace.len > 0 ? "/" : "");
    buf_add(&fields[FOUND_BINDING], object_field(visit->binding, "name"));
    buf_add(&fields[FOUND_ROLE], object_field(visit->role, "name"));
    buf_add(&fields[FOUND_SOURCE], source != visit->role ? object_field(source, "name") : SPAN(""));
    // The release to change is the one that wrote an aggregated rule, and otherwise the one that binds it.
    write_release(&fields[FOUND_RELEASE], source != visit->role ? source : visit->binding);
    write_release(&fields[FOUND_RELEASE], visit->binding);
    write_release(&fields[FOUND_RELEASE], visit->role);
    buf_add(&fields[FOUND_RIGHTS], buf_span(&review->rights[kind]));
    buf_add(&fields[FOUND_EFFECT], buf_span(&review->effects[kind]));
    cJSON_ArrayForEach (item, names) {
        buf_add_text(&fields[FOUND_NODES], cJSON_GetStringValue(item));
        buf_add_char(&fields[FOUND_NODES], '\0');
    }

    struct buf *grant = &fields[FOUND_GRANT];
    if (kind == FINDING_INEFFECTIVE)
        write_joined(grant, "", buf_span(&fields[FOUND_RIGHTS]));
    else
        write_rights(grant, buf_span(&fields[FOUND_RIGHTS]));
    write_joined(grant, " on ", buf_span(&fields[FOUND_NODES]));
    buf_add_text(grant, fields[FOUND_NODES].len > 0 || kind == FINDING_INEFFECTIVE ? "" : " on every node");
    write_joined(grant, ", by the wildcard ", span_of(rule_review_wildcard(review, run, kind)));
    write_joined(grant, ", aggregated from ", buf_span(&fields[FOUND_SOURCE]));
}

static void add_findings(struct visit *visit, const cJSON *source, struct rule_run run,
                         enum finding_kind kind)
{
    struct rbac_scan *scan = visit->scan;
    struct buf fields[FOUND_FIELDS] = {0};
    describe_finding(fields, visit, source, run, kind);
    // The gate must reach the kubelet, but no label excuses nodes/proxy.
    if (span_is(object_entry(visit->binding, "labels", "app.kubernetes.io/name"), "kubelet-gate") &&
        (kind == FINDING_NODES_PROXY || kind == FINDING_BYPASS)) {
        buf_add_text(&fields[FOUND_EFFECT], " (the gate's own right: whoever controls the gate holds it)");
        kind = kind == FINDING_BYPASS ? FINDING_GATE : kind;
    }
    buf_add_text(&fields[FOUND_KIND], finding_kind_names[kind]);

    const cJSON *subjects = json_get_array(visit->binding, "subjects"), *subject;
    cJSON_ArrayForEach (subject, subjects) {
        struct span row[FOUND_FIELDS];
        buf_clear(&fields[FOUND_SUBJECT]);
        write_subject(&fields[FOUND_SUBJECT], subject, visit->binding);
        for (size_t i = 0; i < FOUND_FIELDS; i++) {
            row[i] = buf_span(&fields[i]);
            visit->out_of_memory |= fields[i].failed;
        }
        row[FOUND_SUBJECT_KIND] = span_of(json_get_string(subject, "kind"));
        size_t section = strings_have(&scan->ignored, row[FOUND_SUBJECT])           ? SECTION_IGNORED
                         : is_built_in(subject, row[FOUND_SUBJECT], visit->binding) ? SECTION_BUILT_IN
                                                                                    : (size_t)kind;
        tally_note(&scan->sections[section], row, FOUND_FIELDS, FOUND_FIELDS, 0);
    }
    for (size_t i = 0; i < FOUND_FIELDS; i++)
        buf_free(&fields[i]);
}

static bool visit_rule(void *context, const cJSON *source, struct rule_run run)
{
    struct visit *visit = context;
    struct rule_review *review = &visit->scan->review;
    if (!rule_review(review, run, visit->scan->policy, object_field(visit->binding, "namespace").len > 0))
        return false;
    visit->out_of_memory |= rule_review_failed(review);
    for (enum finding_kind kind = 0; kind < FINDING_KINDS; kind++)
        if (review->effects[kind].len > 0)
            add_findings(visit, source, run, kind);
    return true;
}

static bool judge_binding(struct rbac_scan *scan, const cJSON *binding, struct role *role)
{
    struct visit visit = {scan, binding, .role = role->json};
    bool namespaced = object_field(binding, "namespace").len > 0;
    // A namespace's binding leaves a role's rights on nodes unused.
    role->is_bound |= !namespaced;
    return node_accounts_take(&scan->node_accounts, binding, role->json) ||
           (roles_each_rule(&scan->roles, role, namespaced, visit_rule, &visit) && !visit.out_of_memory);
}

static bool take_binding(void *context, cJSON *items, cJSON *binding, struct error *error)
{
    (void)items;
    struct rbac_scan *scan = context;
    const cJSON *reference = json_get_object(binding, "roleRef");
    struct span name = span_of(json_get_string(reference, "name"));
    struct span namespace = object_field(binding, "namespace");
    struct role *role =
        roles_find(&scan->roles, json_string_is(reference, "kind", "Role") ? namespace : SPAN(""), name);
    if (scan->manifests && namespace.len == 0 && !manifests_know_cluster_role(scan->manifests, name)) {
        buf_add_text(&scan->notices, "a ClusterRole that these files bind, but lack, was not checked: ");
        log_write_printable(&scan->notices, name);
        buf_add_char(&scan->notices, '\n');
    }
    return !role || judge_binding(scan, binding, role) || fail_memory(error);
}

// A cluster may bind, or aggregate, a ClusterRole that the files leave unbound.
static bool bind_unbound_roles(struct rbac_scan *scan, struct error *error)
{
    for (size_t i = 0; i < scan->roles.count; i++) {
        struct role *role = roles_at(&scan->roles, i);
        if (role->is_bound || object_field(role->json, "namespace").len > 0 ||
            cJSON_IsTrue(json_get_member(role->json, MANIFEST_BUILT_IN)))
            continue;
        AUTO_JSON cJSON *binding = cJSON_Parse("{\"subjects\":[{\"name\":\"(unbound)\"}]}");
        cJSON *labels = cJSON_GetObjectItemCaseSensitive(json_get_object(role->json, "metadata"), "labels");
        cJSON *metadata = cJSON_AddObjectToObject(binding, "metadata");
        if (!metadata || (labels && !cJSON_AddItemReferenceToObject(metadata, "labels", labels)) ||
            !judge_binding(scan, binding, role))
            return fail_memory(error);
    }
    return true;
}

static bool list(struct rbac_scan *scan, const char *group, const char *resource, api_item_fn *take,
                 void *context, struct error *error)
{
    return scan->api ? api_list(scan->api, group, resource, take, context, error)
                     : manifests_list(scan->manifests, resource, take, context, error);
}

static bool was_forbidden(const struct rbac_scan *scan)
{
    return scan->api && scan->api->status == 403;
}

// Without the policy, whoever can request a token in the namespace has every node, so it counts as one
// holder.
static bool add_unguarded_accounts(struct rbac_scan *scan, const struct tally_row *accounts)
{
    struct span namespace = accounts->fields[ACCOUNTS_NAMESPACE];
    AUTO_BUF struct buf subject = {0};
    AUTO_BUF struct buf objects = {0};
    buf_printf(&subject, "system:serviceaccount:%.*s:*", SPAN_ARG(namespace));
    buf_printf(&objects, NODE_ACCOUNT_PREFIX "%.*s:*", SPAN_ARG(namespace));
    struct span row[FOUND_FIELDS] = {
        [FOUND_SUBJECT] = buf_span(&subject),
        [FOUND_BINDING] = buf_span(&objects),
        [FOUND_ROLE] = buf_span(&objects),
        [FOUND_KIND] = span_of(finding_kind_names[FINDING_NODES_PROXY]),
        [FOUND_SUBJECT_KIND] = SPAN("ServiceAccount"),
        [FOUND_GRANT] = SPAN("node accounts, each with rights on one node"),
        [FOUND_EFFECT] =
            SPAN("no admission policy guards their tokens, so whoever can request one can have them all"),
    };
    size_t section = strings_have(&scan->ignored, row[FOUND_SUBJECT]) ? SECTION_IGNORED : FINDING_NODES_PROXY;
    tally_note(&scan->sections[section], row, FOUND_FIELDS, FOUND_FIELDS, 0);
    return !subject.failed && !objects.failed;
}

static bool check_node_accounts(struct rbac_scan *scan, struct error *error)
{
    const struct tally *namespaces = &scan->node_accounts.namespaces;
    if (namespaces->count == 0)
        return true;
    if (!list(scan, ADMISSION_GROUP, "validatingadmissionpolicies", node_accounts_take_policy,
              &scan->node_accounts, error) ||
        !list(scan, ADMISSION_GROUP, "validatingadmissionpolicybindings", node_accounts_take_policy_binding,
              &scan->node_accounts, error)) {
        if (!was_forbidden(scan))
            return false;
        buf_add_text(&scan->notices,
                     "it was not checked that an admission policy guards the node accounts: that needs "
                     "list on validatingadmissionpolicies and validatingadmissionpolicybindings\n");
        return true;
    }
    for (size_t i = 0; i < namespaces->count; i++)
        if (!node_accounts_are_guarded(&scan->node_accounts,
                                       namespaces->rows[i]->fields[ACCOUNTS_NAMESPACE]) &&
            !add_unguarded_accounts(scan, namespaces->rows[i]))
            return fail_memory(error);
    return true;
}

bool rbac_scan_run(struct rbac_scan *scan, struct error *error)
{
    if (!list(scan, RBAC_GROUP, "clusterroles", take_role, scan, error) ||
        !list(scan, RBAC_GROUP, "clusterrolebindings", take_binding, scan, error))
        return false;
    // These can only show mistakes, so a scan without them still finds every holder.
    if (!list(scan, RBAC_GROUP, "roles", take_role, scan, error) ||
        !list(scan, RBAC_GROUP, "rolebindings", take_binding, scan, error)) {
        if (!was_forbidden(scan))
            return false;
        buf_add_text(
            &scan->notices,
            "RoleBindings were not checked for mistakes: that needs list on roles and rolebindings\n");
    }
    tally_sort(&scan->node_accounts.namespaces, false);
    if ((scan->manifests && !bind_unbound_roles(scan, error)) || !check_node_accounts(scan, error))
        return false;
    for (size_t i = 0; i < SECTION_COUNT; i++) {
        if (scan->sections[i].left_out > 0)
            return fail(error, "the findings of one kind exceed %zu MiB", TALLY_SIZE_LIMIT / MIB);
        tally_sort(&scan->sections[i], false);
    }
    return true;
}

void rbac_scan_free(struct rbac_scan *scan)
{
    for (size_t i = 0; i < SECTION_COUNT; i++)
        tally_free(&scan->sections[i]);
    buf_free(&scan->notices);
    node_accounts_free(&scan->node_accounts);
    roles_free(&scan->roles);
    rule_review_free(&scan->review);
}
