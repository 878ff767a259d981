#include "tools/logs/target.h"

#include "tools/output/text.h"

#include <ctype.h>
#include <stdlib.h>

// The kubelet keeps /var/log/pods/NAMESPACE_POD_UID/CONTAINER/N.log, and links to each such file from
// /var/log/containers/POD_NAMESPACE_CONTAINER-ID.log.
static struct pod_target target_of_log_file(const struct span *segments, size_t count)
{
    struct pod_target target = {0};
    struct span name = count >= 3 && span_is(segments[0], "logs") ? segments[2] : SPAN("");
    if (name.len > 0 && count >= 5 && span_is(segments[1], "pods")) {
        target.namespace = span_cut(&name, '_');
        target.pod = span_cut(&name, '_');
        target.container = segments[3];
    } else if (span_has(name, '-') && span_is(segments[1], "containers")) {
        name.len = (size_t)((const char *)memrchr(name.ptr, '-', name.len) - name.ptr);
        target.pod = span_cut(&name, '_');
        target.namespace = span_cut(&name, '_');
        target.container = name;
    }
    return target;
}

struct pod_target pod_target_of(const struct match *match)
{
    struct pod_target target = {match_capture(match, SPAN("namespace")), match_capture(match, SPAN("pod")),
                                match_capture(match, SPAN("container"))};
    return target.namespace.len > 0 || !match->route
               ? target
               : target_of_log_file(match->segments.items, match->segments.count);
}

void pod_target_write(struct buf *out, const struct pod_target *target)
{
    const struct span parts[] = {target->namespace, target->pod, target->container};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        buf_printf(out, "%s%.*s", out->len > 0 && parts[i].len > 0 ? "/" : "", SPAN_ARG(parts[i]));
}

struct span target_query(struct span target)
{
    span_cut(&target, '?');
    return target;
}

// False if the text has a percent sign that starts no escape, which is then kept.
static bool decode(struct buf *out, struct span text)
{
    bool well_formed = true;
    out->len = 0;
    for (size_t i = 0; i < text.len; i++) {
        char byte = (char)(text.ptr[i] == '+' ? ' ' : text.ptr[i]);
        if (byte == '%' && i + 2 < text.len && isxdigit((unsigned char)text.ptr[i + 1]) &&
            isxdigit((unsigned char)text.ptr[i + 2])) {
            byte = (char)strtol((char[]){text.ptr[i + 1], text.ptr[i + 2], '\0'}, NULL, 16);
            i += 2;
        } else if (byte == '%') {
            well_formed = false;
        }
        buf_add(out, byte ? (struct span){&byte, 1} : SPAN(TEXT_NUL));
    }
    return well_formed;
}

bool query_next(struct span *query, const char *name, bool as_go_does, struct buf *value)
{
    while (query->len > 0) {
        struct span pair = span_cut(query, '&'), encoded = pair;
        decode(value, span_cut(&encoded, '='));
        if (span_is(buf_span(value), name) &&
            ((decode(value, encoded) && !span_has(pair, ';')) || !as_go_does))
            return true;
    }
    value->len = 0;
    return false;
}

static void write_argument(struct buf *out, struct span argument)
{
    bool quoted = argument.len == 0;
    for (size_t i = 0; i < argument.len; i++)
        quoted |= !isalnum((unsigned char)argument.ptr[i]) && !span_has(SPAN("-_./=:,@%+"), argument.ptr[i]);
    buf_add_text(out, out->len > 0 ? " " : "");
    buf_add_text(out, quoted ? "'" : "");
    for (size_t i = 0; i < argument.len; i++)
        buf_add(out, argument.ptr[i] == '\'' ? SPAN("'\\''") : (struct span){&argument.ptr[i], 1});
    buf_add_text(out, quoted ? "'" : "");
}

void query_write_command(struct buf *out, struct span query, const char *name, bool as_go_does)
{
    AUTO_BUF struct buf argument = {0};
    while (name && query_next(&query, name, as_go_does, &argument))
        write_argument(out, buf_span(&argument));
    out->failed |= argument.failed;
}

const char *command_parameter(struct span route)
{
    return span_is(route, "exec") ? "command" : span_is(route, "run") ? "cmd" : NULL;
}
