#include "lib/base/json.h"

#include "lib/base/plain_text.h"
#include "lib/base/unicode.h"

#define STRICT_MEMBER_LIMIT 256

// Escapes what JSON requires, and other controls. The digests of stored recordings depend on this choice.
static size_t write_special(struct buf *out, struct span text)
{
    uint32_t code;
    size_t len = utf8_read(text, &code);
    if (code == '"' || code == '\\')
        buf_add(out, (struct span){(const char[]){'\\', text.ptr[0]}, 2});
    else if (len == 0 || unicode_is_control(code))
        buf_printf(out, "\\u%04x", code);
    else
        buf_add(out, span_head(text, len));
    return MAX(len, 1);
}

void json_write_string(struct buf *out, struct span text)
{
    buf_add_char(out, '"');
    while (text.len > 0) {
        size_t plain = (size_t)(skip_plain_text(text.ptr, text.ptr + text.len) - text.ptr);
        buf_add(out, span_head(text, plain));
        text = span_skip(text, plain);
        if (text.len > 0)
            text = span_skip(text, write_special(out, text));
    }
    buf_add_char(out, '"');
}

void json_write_member(struct buf *out, const char *name, struct span value)
{
    if (value.len == 0)
        return;
    if (out->len > 0 && out->data[out->len - 1] != '{')
        buf_add_char(out, ',');
    buf_add_char(out, '"');
    buf_add_text(out, name);
    buf_add(out, SPAN("\":"));
    json_write_string(out, value);
}

void json_write_strings(struct buf *out, const char *const *strings, size_t count)
{
    buf_add_char(out, '[');
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            buf_add_char(out, ',');
        json_write_string(out, span_of(strings[i]));
    }
    buf_add_char(out, ']');
}

// cJSON also reads a \u escape with bad digits as U+0000.
static bool may_hold_nul(struct span text)
{
    if (span_has(text, '\0'))
        return true;
    for (const char *at; text.len > 0 && (at = memchr(text.ptr, '\\', text.len)); text = span_skip(text, 2)) {
        uint32_t code;
        text = span_skip(text, (size_t)(at - text.ptr));
        if (span_starts_with(text, SPAN("\\u")) && (unicode_read_escape(text, &code) == 0 || code == 0))
            return true;
    }
    return false;
}

cJSON *json_parse(struct span text)
{
    const char *end = NULL;
    text = span_trim(text);
    cJSON *json = may_hold_nul(text) ? NULL : cJSON_ParseWithLengthOpts(text.ptr, text.len, &end, false);
    if (json && end != text.ptr + text.len) {
        cJSON_Delete(json);
        return NULL;
    }
    return json;
}

// NOLINTNEXTLINE(misc-no-recursion): cJSON bounds the depth
static bool is_unambiguous(const cJSON *json)
{
    size_t count = 0;
    const cJSON *child;
    cJSON_ArrayForEach (child, json) {
        if (cJSON_IsObject(json) &&
            (++count > STRICT_MEMBER_LIMIT || json_get_member(json, child->string) != child))
            return false;
        if (!is_unambiguous(child))
            return false;
    }
    return true;
}

cJSON *json_parse_strict(struct span text)
{
    cJSON *json = json_parse(text);
    if (json && !is_unambiguous(json)) {
        cJSON_Delete(json);
        return NULL;
    }
    return json;
}

const cJSON *json_get_member(const cJSON *object, const char *name)
{
    return cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, name) : NULL;
}

const cJSON *json_get_object(const cJSON *object, const char *name)
{
    const cJSON *member = json_get_member(object, name);
    return cJSON_IsObject(member) ? member : NULL;
}

const cJSON *json_get_array(const cJSON *object, const char *name)
{
    const cJSON *member = json_get_member(object, name);
    return cJSON_IsArray(member) ? member : NULL;
}

const char *json_get_string(const cJSON *object, const char *name)
{
    const cJSON *member = json_get_member(object, name);
    return cJSON_IsString(member) ? member->valuestring : NULL;
}

bool json_string_is(const cJSON *object, const char *name, const char *expected)
{
    const char *value = json_get_string(object, name);
    return value && strcmp(value, expected) == 0;
}
