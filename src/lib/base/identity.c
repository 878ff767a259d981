#include "lib/base/identity.h"

#include "lib/base/unicode.h"

#include <stdlib.h>

static bool is_absent(const cJSON *json)
{
    return !json || cJSON_IsNull(json);
}

static bool read_strings(const cJSON *array, struct arena *arena, struct strings *strings)
{
    *strings = (struct strings){arena_alloc(arena, (size_t)cJSON_GetArraySize(array), sizeof(char *)), 0};
    if (!strings->items || !(is_absent(array) || cJSON_IsArray(array)))
        return false;
    const cJSON *item;
    cJSON_ArrayForEach (item, array) {
        if (!cJSON_IsString(item))
            return false;
        strings->items[strings->count++] = item->valuestring;
    }
    return true;
}

static bool copy_groups(struct identity *identity, const struct strings *groups)
{
    struct strings *copy = &identity->groups;
    copy->items = arena_alloc(&identity->arena, groups->count + 1, sizeof(char *));
    if (!copy->items)
        return false;
    for (; copy->count < groups->count; copy->count++) {
        copy->items[copy->count] = arena_string(&identity->arena, span_of(groups->items[copy->count]));
        if (!copy->items[copy->count])
            return false;
    }
    if (strcmp(identity->username, "system:anonymous") != 0 &&
        !strings_have(copy, SPAN("system:authenticated")) &&
        !strings_have(copy, SPAN("system:unauthenticated")))
        copy->items[copy->count++] = "system:authenticated";
    return true;
}

static bool write_extra(struct identity *identity, const cJSON *extra, struct buf *details)
{
    AUTO_ARENA struct arena scratch = {0};
    const cJSON *member;
    cJSON_ArrayForEach (member, extra) {
        struct strings values;
        if (!read_strings(member, &scratch, &values))
            return false;
        buf_add_text(details, member == extra->child ? ",\"extra\":{" : ",");
        json_write_string(details, span_of(member->string));
        buf_add_char(details, ':');
        json_write_strings(details, values.items, values.count);
        buf_add_text(details, member->next ? "" : "}");

        if (values.count == 1 && strcmp(member->string, "authentication.kubernetes.io/node-name") == 0 &&
            !(identity->node_name = arena_string(&identity->arena, span_of(values.items[0]))))
            return false;
    }
    return true;
}

// A name that JSON cannot carry exactly would be reviewed as someone else's.
static bool is_utf8(const char *text)
{
    struct span rest = span_of(text);
    for (size_t len; (len = utf8_length(rest)) > 0;)
        rest = span_skip(rest, len);
    return rest.len == 0;
}

static bool fill(struct identity *identity, const char *username, const char *uid,
                 const struct strings *groups, const cJSON *extra)
{
    if (!username || !username[0] || !is_utf8(username))
        return false;
    for (size_t i = 0; i < groups->count; i++)
        if (!is_utf8(groups->items[i]))
            return false;
    identity->username = arena_string(&identity->arena, span_of(username));
    if (!identity->username || !copy_groups(identity, groups))
        return false;

    AUTO_BUF struct buf details = {0};
    if (uid && uid[0]) {
        buf_add_text(&details, ",\"uid\":");
        json_write_string(&details, span_of(uid));
    }
    buf_add_text(&details, ",\"groups\":");
    json_write_strings(&details, identity->groups.items, identity->groups.count);
    if (!write_extra(identity, extra, &details) || details.failed ||
        strlen(username) + details.len > IDENTITY_SIZE_LIMIT)
        return false;

    identity->details = (struct span){arena_string(&identity->arena, buf_span(&details)), details.len};
    struct span parts[] = {span_of(username), identity->details};
    return identity->details.ptr && digest_parts(parts, 2, &identity->key) &&
           digest_of(parts[0], &identity->name_key);
}

static struct identity *build(const char *username, const char *uid, const struct strings *groups,
                              const cJSON *extra)
{
    struct identity *identity = calloc(1, sizeof *identity);
    if (!identity)
        return NULL;
    identity->references = 1;
    if (fill(identity, username, uid, groups, extra))
        return identity;
    identity_unref(identity);
    return NULL;
}

struct identity *identity_from_user_info(const cJSON *user)
{
    AUTO_ARENA struct arena scratch = {0};
    struct strings groups;
    const cJSON *uid = json_get_member(user, "uid");
    const cJSON *extra = json_get_member(user, "extra");
    if (!(is_absent(uid) || cJSON_IsString(uid)) || !(is_absent(extra) || cJSON_IsObject(extra)) ||
        !read_strings(json_get_member(user, "groups"), &scratch, &groups))
        return NULL;
    return build(json_get_string(user, "username"), json_get_string(user, "uid"), &groups, extra);
}

struct identity *identity_new(const char *username, const struct strings *groups)
{
    return build(username, NULL, groups, NULL);
}

struct identity *identity_ref(struct identity *identity)
{
    identity->references++;
    return identity;
}

void identity_unref(struct identity *identity)
{
    if (!identity || --identity->references > 0)
        return;
    arena_free(&identity->arena);
    free(identity);
}
