// Small readers and invariants that several targets share. They use none of the parsers under test.
#pragma once

#include "fuzz.h"
#include "lib/base/error.h"
#include "lib/base/json.h"
#include "lib/base/unicode.h"

#include <ctype.h>

// Returns what precedes `separator` (everything, if there is none), and leaves what follows in `rest`.
static inline struct span cut_at(struct span *rest, struct span separator)
{
    const char *found = rest->len > 0 ? memmem(rest->ptr, rest->len, separator.ptr, separator.len) : NULL;
    struct span before = span_head(*rest, found ? (size_t)(found - rest->ptr) : rest->len);
    *rest = span_skip(*rest, before.len + separator.len);
    return before;
}

static inline bool holds_control(struct span text)
{
    for (size_t i = 0; i < text.len; i++)
        if (iscntrl((unsigned char)text.ptr[i]) && text.ptr[i] != '\t')
            return true;
    return false;
}

static inline bool is_among(struct span word, const char *space_separated)
{
    for (struct span rest = span_of(space_separated); rest.len > 0;)
        if (span_equal_fold(span_cut(&rest, ' '), word))
            return true;
    return false;
}

// cJSON reads raw control bytes and invalid UTF-8, so those are looked for first.
static inline cJSON *require_json(struct span text)
{
    for (struct span rest = text; rest.len > 0; rest = span_skip(rest, utf8_length(rest)))
        REQUIRE(utf8_length(rest) > 0 && (unsigned char)rest.ptr[0] >= ' ');
    const char *end;
    cJSON *json = cJSON_ParseWithLengthOpts(text.ptr, text.len, &end, false);
    REQUIRE(cJSON_IsObject(json) && end == text.ptr + text.len);
    return json;
}

// An absent member counts as the empty string.
static inline bool member_is(const cJSON *object, const char *name, struct span expected)
{
    return span_equal(span_of(json_get_string(object, name)), expected);
}

static inline void require_line_number(const struct error *error, struct span document)
{
    size_t line;
    char after;
    REQUIRE(sscanf(error->text, "line %zu%c", &line, &after) == 2 && after == ':');
    REQUIRE(line >= 1 && line <= document.len + 2);
}
