// Rights as roles and bindings, ready for kubectl apply.
#include "tools/rights/rights.h"

#include <ctype.h>
#include <openssl/evp.h>

#define RBAC_GROUP "rbac.authorization.k8s.io"
#define NAME_HINT_LIMIT 48
#define NAME_HASH_BYTES 8

// The same for a user in every run, and never the same for two users.
static bool write_object_name(struct buf *out, const char *prefix, struct span user)
{
    struct span namespace, name;
    unsigned char hash[EVP_MAX_MD_SIZE];
    if (split_service_account(user, &namespace, &name)) {
        buf_printf(out, "%s:serviceaccount:%.*s:%.*s", prefix, SPAN_ARG(namespace), SPAN_ARG(name));
        return !out->failed;
    }
    buf_printf(out, "%s:user:", prefix);
    for (size_t i = 0; i < MIN(user.len, NAME_HINT_LIMIT); i++)
        buf_add(out, isalnum((unsigned char)user.ptr[i]) ? (struct span){&user.ptr[i], 1} : SPAN("-"));
    if (!EVP_Digest(user.ptr, user.len, hash, NULL, EVP_sha256(), NULL))
        return false;
    for (size_t i = 0; i < NAME_HASH_BYTES; i++)
        buf_printf(out, "%s%02x", i == 0 ? ":" : "", hash[i]);
    return !out->failed;
}

static void begin_object(struct emitter *emitter, const char *kind, struct span namespace, struct span name)
{
    emit_map(emitter, NULL);
    emit_string(emitter, "apiVersion", SPAN(RBAC_GROUP "/v1"));
    emit_string(emitter, "kind", span_of(kind));
    emit_map(emitter, "metadata");
    emit_string(emitter, "name", name);
    if (namespace.len > 0)
        emit_string(emitter, "namespace", namespace);
    emit_end(emitter);
}

// The rows from `start` to `end` differ only in their names.
static void emit_rule(struct emitter *emitter, const struct tally *rules, size_t start, size_t end)
{
    const struct span *fields = rules->rows[start]->fields;
    emit_map(emitter, NULL);
    if (fields[RIGHT_URL].len > 0) {
        emit_single(emitter, "nonResourceURLs", fields[RIGHT_URL]);
    } else {
        emit_single(emitter, "apiGroups", fields[RIGHT_GROUP]);
        emit_single(emitter, "resources", fields[RIGHT_RESOURCE]);
    }
    // No name sorts first, and covers the rest.
    if (fields[RIGHT_NAME].len > 0) {
        emit_inline_list(emitter, "resourceNames");
        for (size_t i = start; i < end; i++)
            emit_string(emitter, NULL, rules->rows[i]->fields[RIGHT_NAME]);
        emit_end(emitter);
    }
    emit_single(emitter, "verbs", fields[RIGHT_VERB]);
    emit_end(emitter);
}

static void emit_subject(struct emitter *emitter, struct span user)
{
    struct span namespace, name;
    bool is_account = split_service_account(user, &namespace, &name);
    emit_map(emitter, NULL);
    emit_string(emitter, "kind", is_account ? SPAN("ServiceAccount") : SPAN("User"));
    emit_string(emitter, "name", is_account ? name : user);
    emit_string(emitter, is_account ? "namespace" : "apiGroup", is_account ? namespace : SPAN(RBAC_GROUP));
    emit_end(emitter);
}

static void separate(const struct emitter *emitter)
{
    fputs(emitter->yaml ? "---\n" : "", emitter->out);
}

// The rows from `start` to `end` share their user and namespace.
static void emit_role(struct emitter *emitter, const struct tally *rules, size_t start, size_t end,
                      struct span name)
{
    const struct span *fields = rules->rows[start]->fields;
    struct span namespace = fields[RIGHT_NAMESPACE];
    const char *kind = namespace.len > 0 ? "Role" : "ClusterRole";
    begin_object(emitter, kind, namespace, name);
    emit_list(emitter, "rules");
    for (size_t next; start < end; start = next)
        emit_rule(emitter, rules, start, next = tally_group_end(rules, start, RIGHT_NAME));
    emit_end(emitter);
    emit_end(emitter);

    separate(emitter);
    begin_object(emitter, namespace.len > 0 ? "RoleBinding" : "ClusterRoleBinding", namespace, name);
    emit_map(emitter, "roleRef");
    emit_string(emitter, "apiGroup", SPAN(RBAC_GROUP));
    emit_string(emitter, "kind", span_of(kind));
    emit_string(emitter, "name", name);
    emit_end(emitter);
    emit_list(emitter, "subjects");
    emit_subject(emitter, fields[RIGHT_USER]);
    emit_end(emitter);
    emit_end(emitter);
}

// Quoted, since YAML refuses some characters even in a comment, and takes others for the end of one.
static void print_comments(FILE *out, const struct tally *notes, size_t start, struct span user)
{
    fputs("# For ", out);
    text_print_quoted(out, user, true);
    for (size_t i = start; i < notes->count && span_equal(notes->rows[i]->fields[0], user); i++) {
        fputs("\n# ", out);
        text_print(out, notes->rows[i]->fields[1]);
    }
    fputc('\n', out);
}

// kubectl passes over an unknown member of a List.
static void emit_incomplete(struct emitter *emitter, struct span lines)
{
    if (lines.len == 0)
        return;
    if (!emitter->yaml)
        emit_list(emitter, "incomplete");
    while (lines.len > 0) {
        struct span line = span_cut(&lines, '\n');
        if (emitter->yaml) {
            fputs("# INCOMPLETE: ", emitter->out);
            text_print(emitter->out, line);
            fputc('\n', emitter->out);
        } else {
            emit_string(emitter, NULL, line);
        }
    }
    if (!emitter->yaml)
        emit_end(emitter);
}

bool rights_emit(struct emitter *emitter, const char *key, struct rights *rights, const char *prefix)
{
    const struct tally *rules = &rights->rules;
    tally_sort(&rights->rules, false);
    tally_sort(&rights->notes, false);
    if (!emitter->yaml) {
        emit_map(emitter, key);
        emit_string(emitter, "apiVersion", SPAN("v1"));
        emit_string(emitter, "kind", SPAN("List"));
    }
    emit_incomplete(emitter, rights->incomplete);
    if (!emitter->yaml)
        emit_list(emitter, "items");
    for (size_t start = 0, note = 0, next; start < rules->count; start = next) {
        AUTO_BUF struct buf name = {0};
        struct span user = rules->rows[start]->fields[RIGHT_USER];
        if (!write_object_name(&name, prefix, user))
            return false;
        separate(emitter);
        note = tally_seek(&rights->notes, note, user);
        if (emitter->yaml && (start == 0 || !span_equal(rules->rows[start - 1]->fields[RIGHT_USER], user)))
            print_comments(emitter->out, &rights->notes, note, user);
        emit_role(emitter, rules, start, next = tally_group_end(rules, start, RIGHT_GROUP), buf_span(&name));
    }
    if (!emitter->yaml) {
        emit_end(emitter);
        emit_end(emitter);
    }
    return true;
}
