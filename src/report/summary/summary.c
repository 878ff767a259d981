#include "report/summary/summary.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

_Static_assert(TALLY_COUNTS == REQUEST_RESULT_COUNT, "a row counts each result");

static void decode_query_value(struct buf *out, struct span text)
{
    for (size_t i = 0; i < text.len; i++) {
        char byte = (char)(text.ptr[i] == '+' ? ' ' : text.ptr[i]);
        if (byte == '%' && i + 2 < text.len && isxdigit((unsigned char)text.ptr[i + 1]) &&
            isxdigit((unsigned char)text.ptr[i + 2])) {
            byte = (char)strtol((char[]){text.ptr[i + 1], text.ptr[i + 2], '\0'}, NULL, 16);
            i += 2;
        }
        buf_add(out, byte ? (struct span){&byte, 1} : SPAN(TEXT_NUL));
    }
}

// As a shell would need it, so that the bounds of each argument show.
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

// Only the parameter that the kubelet reads on the route: any other could be a decoy.
static void write_command(struct buf *out, struct span route, struct span query)
{
    const char *wanted = span_is(route, "exec") ? "command" : span_is(route, "run") ? "cmd" : NULL;
    AUTO_BUF struct buf text = {0};
    while (wanted && query.len > 0) {
        struct span value = span_cut(&query, '&');
        buf_clear(&text);
        decode_query_value(&text, span_cut(&value, '='));
        if (!span_is(buf_span(&text), wanted))
            continue;
        buf_clear(&text);
        decode_query_value(&text, value);
        write_argument(out, buf_span(&text));
        out->failed |= text.failed;
    }
}

static void count(struct tally *tally, const struct span *fields, size_t field_count, size_t key_count,
                  const struct log_event *event)
{
    struct tally_row *row = tally_note(tally, fields, field_count, key_count, event->time);
    if (row)
        row->counts[event->result]++;
}

static void count_command(struct summary *summary, const struct log_event *event, struct span user,
                          const struct match *match)
{
    static const char *const parts[] = {"namespace", "pod", "container"};
    AUTO_BUF struct buf target = {0};
    AUTO_BUF struct buf command = {0};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        struct span part = match_capture(match, span_of(parts[i]));
        buf_printf(&target, "%s%.*s", target.len > 0 && part.len > 0 ? "/" : "", SPAN_ARG(part));
    }
    struct span route = span_of(match->route->name), query = event->target;
    span_cut(&query, '?');
    write_command(&command, route, query);
    char status[16] = "";
    if (event->status != 0)
        snprintf(status, sizeof status, "%d", event->status);

    struct span fields[] = {user,
                            route,
                            event->node,
                            buf_span(&target),
                            span_of(request_result_names[event->result]),
                            span_of(status),
                            buf_span(&command)};
    if (target.failed || command.failed)
        summary->commands.left_out++;
    else
        count(&summary->commands, fields, COUNT_OF(fields), COUNT_OF(fields), event);
}

void summary_take(void *context, const struct log_event *event)
{
    struct summary *summary = context;
    struct match match = log_event_match(event, summary->policy, &summary->path);
    struct span user = event->user;
    struct span route = event->at_api_server && match.route ? span_of(match.route->name) : event->route;
    summary->commands.left_out += summary->path.decoded.failed;
    summary->totals[event->result]++;
    summary->stale_count += event->stale;
    timeline_add(&summary->timeline, event->time, event->result);
    count(&summary->calls, (struct span[]){user, route}, 2, 2, event);

    if (event->result == REQUEST_REFUSED)
        count(&summary->refusals, (struct span[]){user, route, event->outcome, event->message}, 4, 3, event);
    if (event->result == REQUEST_ALLOWED && (event->legacy || event->at_api_server)) {
        struct span way = event->legacy ? SPAN("gate") : SPAN("apiserver");
        summary->legacy_count++;
        count(&summary->legacy, (struct span[]){user, route, way}, 3, 3, event);
    }
    // Callers who are nobody must not crowd out the commands that were run.
    if (match.route && match.route->sensitive && user.len > 0)
        count_command(summary, event, user, &match);
}

bool summary_finish(struct summary *summary, struct buf *notices)
{
    tally_sort(&summary->calls, false);
    tally_sort(&summary->refusals, false);
    tally_sort(&summary->legacy, false);
    tally_sort(&summary->commands, true);

    struct sheet sheets[SUMMARY_SHEETS];
    bool complete = true;
    summary_sheets(summary, sheets);
    for (const struct sheet *sheet = sheets; sheet < sheets + SUMMARY_SHEETS; sheet++) {
        if (sheet->tally->left_out > 0)
            buf_printf(notices,
                       "the table \"%s\" is full and lacks %" PRIu64
                       " requests; narrow it with --user or --since\n",
                       sheet->title, sheet->tally->left_out);
        complete &= sheet->tally->left_out == 0;
    }
    return complete;
}

void summary_free(struct summary *summary)
{
    tally_free(&summary->calls);
    tally_free(&summary->refusals);
    tally_free(&summary->commands);
    tally_free(&summary->legacy);
    path_free(&summary->path);
}
