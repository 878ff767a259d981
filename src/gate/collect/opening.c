#include "gate/collect/opening.h"

#include "lib/base/percent.h"
#include "lib/formats/event.h"
#include "lib/policy/path.h"

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"

cJSON *json_parse_bounded(struct span text, size_t value_limit)
{
    AUTO_BUF struct buf mended = {0};
    size_t values = 0, copied = 0;
    bool in_string = false;
    for (size_t i = 0; i < text.len; i++) {
        char c = text.ptr[i];
        if (c == '\\' && span_starts_with(span_skip(text, i), SPAN("\\u0000"))) {
            buf_add(&mended, span_skip(span_head(text, i), copied));
            buf_add_text(&mended, REPLACEMENT_CHARACTER);
            copied = i + strlen("\\u0000");
        }
        i += c == '\\';
        in_string ^= c == '"';
        values += !in_string && (c == ',' || c == '[' || c == '{');
    }
    if (copied > 0)
        buf_add(&mended, span_skip(text, copied));
    if (values > value_limit || mended.failed)
        return NULL;
    return json_parse_strict(copied > 0 ? buf_span(&mended) : text);
}

static bool set_pod(struct opening *opening, struct span type, struct span namespace, struct span pod)
{
    static const char *const types[] = {"exec", "attach", "portforward"};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (span_equal_fold(type, span_of(types[i])))
            opening->type = types[i];
    return opening->type && is_dns_label(namespace) && is_dns_subdomain(pod) &&
           span_to_string(namespace, opening->namespace, sizeof opening->namespace) &&
           span_to_string(pod, opening->pod, sizeof opening->pod);
}

static bool has_streams(const struct opening *opening)
{
    return strcmp(opening->type, "portforward") != 0;
}

static bool has_command(const struct opening *opening)
{
    return strcmp(opening->type, "exec") == 0;
}

// A name that no container can have is kept as one that matches none.
static bool set_container(struct opening *opening, struct span name)
{
    return span_to_string(name.len == 0 || is_dns_label(name) ? name : SPAN("?"), opening->container,
                          sizeof opening->container);
}

bool opening_from_review(struct opening *opening, const cJSON *request)
{
    const cJSON *options = json_get_object(request, "object"), *argument;
    if (!json_string_is(request, "operation", "CONNECT") ||
        !set_pod(opening, span_of(json_get_string(request, "subResource")),
                 span_of(json_get_string(request, "namespace")), span_of(json_get_string(request, "name"))))
        return false;
    if (!has_streams(opening))
        return true;
    opening->has_stdin = cJSON_IsTrue(json_get_member(options, "stdin"));
    opening->has_stdout = cJSON_IsTrue(json_get_member(options, "stdout"));
    opening->has_stderr = cJSON_IsTrue(json_get_member(options, "stderr"));
    opening->has_tty = cJSON_IsTrue(json_get_member(options, "tty"));
    const cJSON *command = has_command(opening) ? json_get_array(options, "command") : NULL;
    cJSON_ArrayForEach (argument, command) {
        buf_add_text(&opening->command, cJSON_GetStringValue(argument));
        buf_add_char(&opening->command, '\0');
    }
    return set_container(opening, span_of(json_get_string(options, "container"))) && !opening->command.failed;
}

static void add_argument(struct opening *opening, struct span encoded)
{
    AUTO_BUF struct buf decoded = {0};
    while (encoded.len > 0) {
        bool space_follows = span_has(encoded, '+');
        opening->is_truncated |= !percent_decode(&decoded, span_cut(&encoded, '+'));
        buf_add_text(&decoded, space_follows ? " " : "");
    }
    for (struct span rest = buf_span(&decoded); rest.len > 0;) {
        bool nul_follows = span_has(rest, '\0');
        buf_add(&opening->command, span_cut(&rest, '\0'));
        buf_add_text(&opening->command, nul_follows ? REPLACEMENT_CHARACTER : "");
    }
    buf_add_char(&opening->command, '\0');
    opening->command.failed |= decoded.failed;
}

// The kubelet decodes the names of parameters too, so a caller who comes directly can spell them in any way.
static bool read_query(struct opening *opening, struct span query)
{
    AUTO_BUF struct buf decoded = {0};
    while (query.len > 0 && !decoded.failed) {
        struct span value = span_cut(&query, '&');
        buf_clear(&decoded);
        if (!percent_decode(&decoded, span_cut(&value, '=')))
            continue;
        struct span name = buf_span(&decoded);
        bool is_on = span_is(value, "1") || span_is(value, "%31");
        opening->has_stdin |= is_on && span_is(name, "input");
        opening->has_stdout |= is_on && span_is(name, "output");
        opening->has_stderr |= is_on && span_is(name, "error");
        opening->has_tty |= is_on && span_is(name, "tty");
        if (span_is(name, "command") && has_command(opening))
            add_argument(opening, value);
    }
    return !decoded.failed && !opening->command.failed;
}

// Unless it is known already, the pod is taken from the path: /TYPE/NAMESPACE/POD[/UID][/CONTAINER].
bool opening_from_url(struct opening *opening, struct span url)
{
    struct path path = {0};
    const struct span *words = path.segments;
    bool is_read = path_parse(&path, span_cut(&url, '?'), &(struct refusal){0}) && path.count >= 3 &&
                   (opening->type || set_pod(opening, words[0], words[1], words[2])) &&
                   (!has_streams(opening) ||
                    (set_container(opening, words[path.count - 1]) && read_query(opening, url)));
    path_free(&path);
    return is_read;
}

bool opening_from_event(struct opening *opening, const cJSON *event)
{
    const cJSON *object = json_get_object(event, "objectRef");
    struct span url = span_of(json_get_string(event, "requestURI"));
    opening->is_truncated = url.len > REPEATED_URI_LIMIT && span_ends_with(url, SPAN(TRUNCATION_SIGN));
    return set_pod(opening, span_of(json_get_string(object, "subresource")),
                   span_of(json_get_string(object, "namespace")), span_of(json_get_string(object, "name"))) &&
           opening_from_url(opening, url);
}

bool opening_key(const struct opening *opening, struct digest *key)
{
    // JSON has replaced whatever was not UTF-8 in a review, and the URL has not. So only ASCII counts.
    AUTO_BUF struct buf ascii = {0};
    for (size_t i = 0; i < opening->command.len; i++)
        if ((unsigned char)opening->command.data[i] < 0x80)
            buf_add_char(&ascii, opening->command.data[i]);
    // With a terminal there is no separate standard error, whatever was asked for.
    const bool streams[] = {opening->has_stdin, opening->has_stdout, opening->has_stderr && !opening->has_tty,
                            opening->has_tty};
    const struct span parts[] = {span_of(opening->type),
                                 span_of(opening->namespace),
                                 span_of(opening->pod),
                                 {(const char *)streams, sizeof streams},
                                 buf_span(&ascii)};
    return !ascii.failed && digest_parts(parts, COUNT_OF(parts), key);
}
