#include "lib/policy/path.h"

#include "lib/base/percent.h"

static bool ambiguous(struct refusal *refusal, const char *detail)
{
    return refuse(refusal, OUTCOME_BAD_REQUEST, detail);
}

// `decoded` has room for it, so that the earlier segments do not move.
static bool decode_segment(struct span encoded, struct buf *decoded, struct refusal *refusal)
{
    size_t start = decoded->len;
    if (!percent_decode(decoded, encoded))
        return ambiguous(refusal, "the path has a % that two hex digits do not follow");
    for (size_t i = start; i < decoded->len; i++) {
        unsigned char c = (unsigned char)decoded->data[i];
        if (c == '/' || c == '\\')
            return ambiguous(refusal, "the path may not hold a backslash or an encoded slash");
        if (c < ' ' || c == 0x7f)
            return ambiguous(refusal, "the path may not hold a control character");
    }
    return true;
}

bool path_parse(struct path *path, struct span encoded, struct refusal *refusal)
{
    path->count = 0;
    path->trailing_slash = span_ends_with(encoded, SPAN("/"));
    buf_clear(&path->decoded);
    if (!span_starts_with(encoded, SPAN("/")))
        return ambiguous(refusal, "the path must start with /");
    if (!buf_reserve(&path->decoded, encoded.len))
        return refuse(refusal, OUTCOME_OUT_OF_MEMORY, NULL);

    for (struct span rest = span_skip(encoded, 1); rest.len > 0;) {
        size_t start = path->decoded.len;
        if (!decode_segment(span_cut(&rest, '/'), &path->decoded, refusal))
            return false;
        struct span segment = span_skip(buf_span(&path->decoded), start);
        if (segment.len == 0 || span_is(segment, ".") || span_is(segment, ".."))
            return ambiguous(refusal, "remove every //, . and .. from the path");
        if (path->count == PATH_SEGMENT_LIMIT)
            return refuse(refusal, OUTCOME_URL_TOO_LONG, "send a path of at most 32 segments");
        path->segments[path->count++] = segment;
    }
    return true;
}

void path_free(struct path *path)
{
    buf_free(&path->decoded);
    path->count = 0;
}

static bool has_label_form(struct span name)
{
    for (size_t i = 0; i < name.len; i++) {
        char c = name.ptr[i];
        bool inner_dash = c == '-' && i > 0 && i < name.len - 1;
        if (!(c >= 'a' && c <= 'z') && !(c >= '0' && c <= '9') && !inner_dash)
            return false;
    }
    return name.len > 0;
}

bool is_dns_label(struct span name)
{
    return name.len <= 63 && has_label_form(name);
}

bool is_dns_subdomain(struct span name)
{
    if (name.len == 0 || name.len > 253 || span_ends_with(name, SPAN(".")))
        return false;
    while (name.len > 0)
        if (!has_label_form(span_cut(&name, '.')))
            return false;
    return true;
}
