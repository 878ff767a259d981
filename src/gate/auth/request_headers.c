#include "gate/auth/request_headers.h"

#include "lib/base/percent.h"

#include <ctype.h>

// The first of `names` that is sent decides. False if it is sent twice, since one of them may be the
// caller's.
static bool add_single(cJSON *user, const char *member, const struct strings *names,
                       const struct request *request)
{
    AUTO_BUF struct buf found = {0};
    for (size_t i = 0; i < names->count && found.len == 0; i++) {
        struct span name, value;
        for (size_t cursor = 0, count = 0; request_next_extension(request, &cursor, &name, &value);) {
            if (!span_equal_fold(name, span_of(names->items[i])))
                continue;
            if (++count > 1)
                return false;
            buf_add(&found, value);
        }
    }
    return !found.failed && cJSON_AddStringToObject(user, member, buf_string(&found));
}

static bool append(cJSON *array, struct span text)
{
    AUTO_BUF struct buf copy = {0};
    buf_add(&copy, text);
    cJSON *item = array && !copy.failed ? cJSON_CreateString(buf_string(&copy)) : NULL;
    return item && cJSON_AddItemToArray(array, item);
}

// A header's name has no case and few characters, so an extra's key comes in any case and percent-encoded.
static bool add_extra(cJSON *extra, struct span encoded_key, struct span value)
{
    AUTO_BUF struct buf lower = {0};
    AUTO_BUF struct buf key = {0};
    for (size_t i = 0; i < encoded_key.len; i++)
        buf_add_char(&lower, (char)tolower((unsigned char)encoded_key.ptr[i]));
    if (lower.failed || !percent_decode(&key, buf_span(&lower)) || key.failed ||
        span_has(buf_span(&key), '\0'))
        return false;
    cJSON *values = cJSON_GetObjectItemCaseSensitive(extra, buf_string(&key));
    return append(values ? values : cJSON_AddArrayToObject(extra, buf_string(&key)), value);
}

static bool add_header(cJSON *groups, cJSON *extra, const struct header_names *names, struct span name,
                       struct span value)
{
    bool added = true;
    for (size_t i = 0; i < names->group.count; i++)
        if (value.len > 0 && span_equal_fold(name, span_of(names->group.items[i])))
            added &= append(groups, value);
    for (size_t i = 0; i < names->extra_prefix.count; i++) {
        struct span prefix = span_of(names->extra_prefix.items[i]);
        if (span_equal_fold(span_head(name, prefix.len), prefix))
            added &= add_extra(extra, span_skip(name, prefix.len), value);
    }
    return added;
}

struct identity *identity_from_headers(const struct header_names *names, const struct request *request)
{
    AUTO_JSON cJSON *user = cJSON_CreateObject();
    cJSON *groups = cJSON_AddArrayToObject(user, "groups"), *extra = cJSON_AddObjectToObject(user, "extra");
    bool is_whole = groups && extra && add_single(user, "username", &names->username, request) &&
                    add_single(user, "uid", &names->uid, request);
    struct span name, value;
    for (size_t cursor = 0; is_whole && request_next_extension(request, &cursor, &name, &value);)
        is_whole = add_header(groups, extra, names, name, value);
    return is_whole ? identity_from_user_info(user) : NULL;
}
