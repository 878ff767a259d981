// The invariants that the views' targets share. The tenant is "a".
#pragma once

#include "fuzz.h"
#include "gate/views/exposition.h"
#include "gate/views/view.h"
#include "lib/base/json.h"
#include "lib/base/unicode.h"

static inline const char *run_in_pieces(enum view_kind kind, struct span input, size_t piece, struct buf *out)
{
    static const char *prefixes[] = {"k"};
    struct view *view = view_new(
        &(struct view_options){.kind = kind, .namespace = SPAN("a"), .annotation_prefixes = {prefixes, 1}});
    REQUIRE(view);
    bool ok = true;
    for (; ok && input.len > 0; input = span_skip(input, piece))
        ok = view_feed(view, span_head(input, piece), out);
    const char *error = ok && view_finish(view, out) ? NULL : view_error(view);
    view_free(view);
    return error;
}

// Whether the view accepts the input, which must not depend on the split; nor may the output.
static inline bool run_view(enum view_kind kind, struct span input, struct buf *out)
{
    AUTO_BUF struct buf again = {0};
    const char *error = run_in_pieces(kind, input, input.len, out);
    const char *error_again = run_in_pieces(kind, input, 1 + input.len % 23, &again);
    REQUIRE(span_equal(span_of(error), span_of(error_again)));
    if (error) {
        REQUIRE(span_ends_with(buf_span(out), SPAN("incomplete")));
        return false;
    }
    REQUIRE(span_equal(buf_span(out), buf_span(&again)));
    for (struct span rest = buf_span(out); rest.len > 0; rest = span_skip(rest, utf8_length(rest)))
        REQUIRE(utf8_length(rest) > 0);
    return true;
}

// cJSON cannot read a number of more than 63 bytes.
static inline bool may_hold_long_number(struct span text)
{
    size_t run = 0;
    for (size_t i = 0; i < text.len && run < 64; i++)
        run = span_has(SPAN("0123456789+-.eE"), text.ptr[i]) ? run + 1 : 0;
    return run == 64;
}

// Nor can it read what is nested very deeply.
static inline bool may_nest_deeply(struct span text)
{
    size_t openers = 0;
    for (size_t i = 0; i < text.len; i++)
        openers += text.ptr[i] == '[' || text.ptr[i] == '{';
    return openers >= CJSON_NESTING_LIMIT;
}

static inline cJSON *require_json(struct buf *text)
{
    cJSON *json = cJSON_ParseWithOpts(buf_string(text), NULL, true);
    REQUIRE(json || may_hold_long_number(buf_span(text)) || may_nest_deeply(buf_span(text)));
    return json;
}

// Every member that a lax reader could take for the namespace must name the tenant.
static inline void require_tenant(const cJSON *object)
{
    size_t count = 0;
    const cJSON *member;
    cJSON_ArrayForEach (member, object) {
        if (span_equal_fold(span_of(member->string), SPAN("namespace"))) {
            REQUIRE(span_is(span_of(cJSON_GetStringValue(member)), "a"));
            count++;
        }
    }
    REQUIRE(count == 1);
}

// For a view whose output has the form of its input. Gives the output, or NULL if there is none to check.
static inline cJSON *run_list_view(enum view_kind kind, struct span input, const char *list,
                                   const char *owner)
{
    AUTO_BUF struct buf out = {0}, copy = {0}, twice = {0};
    if (!run_view(kind, input, &out))
        return NULL;
    buf_add(&copy, input);
    // cJSON refuses half of a surrogate pair, which a view accepts and must not write.
    if (!span_contains_fold(input, SPAN("\\ud")))
        cJSON_Delete(require_json(&copy));
    REQUIRE(!run_in_pieces(kind, buf_span(&out), out.len, &twice));
    REQUIRE(span_equal(buf_span(&twice), buf_span(&out)));

    cJSON *json = require_json(&out);
    const cJSON *item;
    REQUIRE(!json || json_get_array(json, list));
    cJSON_ArrayForEach (item, json_get_array(json, list))
        require_tenant(cJSON_GetObjectItem(item, owner));
    return json;
}

// Counts on its own, without the parser under test: what stands before each quoted text says whose value it
// is.
static inline void require_tenant_sample(struct span line)
{
    size_t count = 0;
    struct span previous = SPAN("");
    while (span_has(line, '"')) {
        struct span before = span_trim(span_cut(&line, '"'));
        size_t len = 0;
        while (len < line.len && line.ptr[len] != '"')
            len += line.ptr[len] == '\\' ? 2 : 1;
        struct span text = span_head(line, len);
        line = span_skip(line, len + 1);

        span_cut(&before, span_has(before, '{') ? '{' : span_has(before, ',') ? ',' : '=');
        struct span name = before.len > 0 ? span_trim(span_cut(&before, '=')) : previous;
        if (span_is(name, "namespace")) {
            REQUIRE(span_is(text, "a"));
            count++;
        }
        previous = span_starts_with(span_trim(line), SPAN("=")) ? text : SPAN("");
    }
    REQUIRE(count == 1);
}

static inline void require_tenant_text(struct span text)
{
    REQUIRE(text.len == 0 || span_ends_with(text, SPAN("\n")));
    while (text.len > 0) {
        struct span source = span_cut(&text, '\n');
        struct exposition_line line;
        REQUIRE(exposition_parse(source, &line) && !line.has_stray_bytes);
        REQUIRE(line.kind != LINE_IGNORED || span_starts_with(source, SPAN("# kubelet-gate/omitted:")));
        if (source.ptr[0] != '#')
            require_tenant_sample(source);
    }
}
