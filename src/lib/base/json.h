// Writes JSON strings, and reads JSON through cJSON without its pitfalls.
#pragma once

#include "lib/base/buf.h"

#include <cJSON.h>

// A quoted string that is valid JSON on one line whatever the bytes: invalid UTF-8 becomes U+FFFD.
void json_write_string(struct buf *out, struct span text);
// `"name":"value"`, after a comma unless it opens its object. Writes nothing for an empty value.
void json_write_member(struct buf *out, const char *name, struct span value);
// `["a","b"]`
void json_write_strings(struct buf *out, const char *const *strings, size_t count);

// Exactly one value, or NULL. Also refuses U+0000, at which cJSON would cut a string short.
cJSON *json_parse(struct span text);
// As json_parse, and refuses repeated names, which readers resolve differently, and objects of over 256
// members.
cJSON *json_parse_strict(struct span text);

// These match names exactly, accept a NULL object, and give NULL for a missing member or one of another type.
const cJSON *json_get_member(const cJSON *object, const char *name);
const cJSON *json_get_object(const cJSON *object, const char *name);
const cJSON *json_get_array(const cJSON *object, const char *name);
const char *json_get_string(const cJSON *object, const char *name);

bool json_string_is(const cJSON *object, const char *name, const char *expected);

static inline void json_release(cJSON **json)
{
    cJSON_Delete(*json);
}

#define AUTO_JSON __attribute__((cleanup(json_release)))
