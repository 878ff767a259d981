#include "lib/policy/pattern.h"

#include "lib/base/percent.h"

#include <ctype.h>

// What is left of a path once /api/v1/nodes/NAME/proxy has been taken off.
#define PART_LIMIT (PATH_SEGMENT_LIMIT - 5)

static bool is_made_of(struct span text, const char *punctuation)
{
    for (size_t i = 0; i < text.len; i++)
        if (!isalnum((unsigned char)text.ptr[i]) && !strchr(punctuation, text.ptr[i]))
            return false;
    return text.len > 0;
}

static bool parse_part(struct span text, struct part *part, struct error *error)
{
    if (!span_starts_with(text, SPAN("{")) || !span_ends_with(text, SPAN("}"))) {
        *part = (struct part){PART_LITERAL, text};
        return (is_made_of(text, "-._~") && !span_is(text, ".") && !span_is(text, "..")) ||
               fail(error, "a segment must be a {capture}, or letters, digits and -._~ other than . and ..");
    }

    struct span name = span_head(span_skip(text, 1), text.len - 2);
    bool rest = span_ends_with(name, SPAN("..."));
    name.len -= rest ? 3 : 0;
    *part = (struct part){PART_SEGMENT, name};
    if (span_is(name, "namespace") || span_is(name, "container") || span_is(name, "uid"))
        part->kind = PART_LABEL;
    if (span_is(name, "pod"))
        part->kind = PART_SUBDOMAIN;
    if (rest && part->kind != PART_SEGMENT)
        return fail(error, "{%.*s} is one segment, and takes no dots", SPAN_ARG(name));
    if (rest)
        part->kind = PART_REST;
    if (span_is(name, "node") || span_is(name, "requestPath"))
        return fail(error, "{%.*s} has a meaning of its own in checks; choose another name", SPAN_ARG(name));
    return is_made_of(name, "") || fail(error, "a capture's name must be letters and digits");
}

bool pattern_parse(const char *text, struct arena *arena, struct pattern *pattern, struct error *error)
{
    struct part parts[PART_LIMIT];
    struct pattern draft = {text, parts, 0};
    if (text[0] != '/')
        return fail(error, "a path must start with /");
    for (struct span rest = span_of(text + 1); rest.len > 0; draft.count++) {
        if (draft.count == PART_LIMIT)
            return fail(error, "a path may have at most %d segments", PART_LIMIT);
        struct part *part = &parts[draft.count];
        if (!parse_part(span_cut(&rest, '/'), part, error))
            return false;
        if (part->kind != PART_LITERAL && pattern_find(&draft, part->text))
            return fail(error, "{%.*s} appears twice", SPAN_ARG(part->text));
        if (part->kind == PART_REST && (rest.len > 0 || span_ends_with(span_of(text), SPAN("/"))))
            return fail(error, "{%.*s...} must end the path", SPAN_ARG(part->text));
    }

    *pattern = (struct pattern){text, arena_alloc(arena, draft.count, sizeof parts[0]), draft.count};
    if (!pattern->parts)
        return fail_memory(error);
    memcpy(pattern->parts, parts, draft.count * sizeof parts[0]);
    return true;
}

const struct part *pattern_find(const struct pattern *pattern, struct span name)
{
    for (size_t i = 0; i < pattern->count; i++)
        if (pattern->parts[i].kind != PART_LITERAL && span_equal(pattern->parts[i].text, name))
            return &pattern->parts[i];
    return NULL;
}

static bool part_matches(const struct part *part, struct span segment)
{
    switch (part->kind) {
    case PART_LITERAL:
        return span_equal(part->text, segment);
    case PART_LABEL:
        return is_dns_label(segment);
    case PART_SUBDOMAIN:
        return is_dns_subdomain(segment);
    default:
        return true;
    }
}

static bool is_open_ended(const struct pattern *pattern)
{
    return pattern->count > 0 && pattern->parts[pattern->count - 1].kind == PART_REST;
}

static bool fits_length(const struct pattern *pattern, size_t count)
{
    return count == pattern->count || (count > pattern->count && is_open_ended(pattern));
}

bool pattern_matches(const struct pattern *pattern, struct segments segments)
{
    bool matches = fits_length(pattern, segments.count);
    for (size_t i = 0; matches && i < pattern->count; i++)
        matches = part_matches(&pattern->parts[i], segments.items[i]);
    return matches;
}

bool patterns_overlap(const struct pattern *a, const struct pattern *b)
{
    bool overlap = fits_length(a, b->count) || fits_length(b, a->count);
    for (size_t i = 0; overlap && i < MIN(a->count, b->count); i++) {
        if (a->parts[i].kind == PART_LITERAL)
            overlap = part_matches(&b->parts[i], a->parts[i].text);
        else if (b->parts[i].kind == PART_LITERAL)
            overlap = part_matches(&a->parts[i], b->parts[i].text);
    }
    return overlap;
}

void pattern_write(struct buf *out, const struct pattern *form, const struct pattern *matched,
                   struct segments segments)
{
    for (size_t i = 0; i < form->count; i++) {
        const struct part *part = &form->parts[i];
        if (part->kind == PART_LITERAL) {
            buf_add_char(out, '/');
            buf_add(out, part->text);
            continue;
        }
        size_t first = (size_t)(pattern_find(matched, part->text) - matched->parts);
        for (size_t j = first; j < (part->kind == PART_REST ? segments.count : first + 1); j++) {
            buf_add_char(out, '/');
            percent_encode(out, segments.items[j]);
        }
    }
    if (is_open_ended(form) ? segments.trailing_slash : span_ends_with(span_of(form->text), SPAN("/")))
        buf_add_char(out, '/');
}
