#include "tools/summary/summary.h"

#include "tools/logs/target.h"

_Static_assert(TALLY_COUNTS == REQUEST_RESULT_COUNT, "a row counts each result");

// Every request adds to this table, so its rows are short and more of them fit.
#define CALLS_FIELDS (ROW_ROUTE + 1)

// One request, as the tables show it.
struct request_text {
    const struct log_event *event;
    struct span route, target, command;
};

static void add_row(struct tally *tally, const struct span *fields, size_t field_count, size_t key_count,
                    const struct log_event *event)
{
    struct tally_row *row = tally_note(tally, fields, field_count, key_count, event->time);
    if (row)
        row->counts[event->result] += MAX(event->count, 1); // a late verdict has a count of 0
}

static void count(struct tally *tally, const struct request_text *request, struct span fields[ROW_FIELDS])
{
    fields[ROW_USER] = request->event->user;
    fields[ROW_ROUTE] = request->route;
    add_row(tally, fields, ROW_FIELDS, ROW_EXAMPLE, request->event);
}

static struct span *with_person(const struct request_text *request, struct span fields[ROW_FIELDS])
{
    const struct person *person = &request->event->person;
    fields[ROW_PERSON] = person->text;
    fields[ROW_ATTRIBUTION] = span_of(attribution_names[person->attribution]);
    fields[ROW_CANDIDATES] = person->candidates;
    return fields;
}

static struct span *with_target(const struct request_text *request, struct span fields[ROW_FIELDS])
{
    fields[ROW_NODE] = request->event->node;
    fields[ROW_TARGET] = request->target;
    fields[ROW_COMMAND] = request->command;
    return fields;
}

#define ROW(...) ((struct span[ROW_FIELDS]){__VA_ARGS__})

static struct span path_of(const struct log_event *event)
{
    struct span rest = event->target;
    return span_cut(&rest, '?');
}

static void count_nodes_proxy(struct summary *summary, const struct request_text *request)
{
    const struct log_event *event = request->event;
    // The API server's own event of a relayed call is counted, so the gate's event of it is not.
    bool is_counted_there = event->person.candidates.len > 0;
    bool through_api_server = event->at_api_server || (event->relayed && !is_counted_there);
    if (event->result != REQUEST_ALLOWED || !(event->legacy || through_api_server))
        return;
    summary->legacy_count += event->count;
    count(&summary->tables[TABLE_LEGACY], request,
          with_person(request, ROW([ROW_RESULT] = through_api_server ? SPAN("apiserver") : SPAN("gate"))));
}

// Of a call that is one too many, it is not known which of the like calls it is, and so where it came from.
static void count_unlogged(struct summary *summary, const struct request_text *request)
{
    const struct log_event *event = request->event;
    struct span *row = with_target(request, ROW([ROW_RESULT] = span_of(event->person.suspicion)));
    row[ROW_TARGET] = request->target.len > 0 ? request->target : path_of(event);
    row[ROW_DETAIL] = event->person.attribution == PERSON_MISSING ? event->peer : SPAN("");
    count(&summary->tables[TABLE_UNLOGGED], request, row);
}

static void count_command(struct summary *summary, const struct request_text *request)
{
    const struct log_event *event = request->event;
    char status[16] = "";
    if (event->status != 0)
        snprintf(status, sizeof status, "%d", event->status);
    struct span *row = with_person(request, with_target(request, ROW([ROW_DETAIL] = span_of(status))));
    row[ROW_RESULT] = span_of(request_result_names[event->result]);
    count(&summary->tables[TABLE_COMMANDS], request, row);

    bool may_be_tunnel = event->result == REQUEST_ALLOWED && (event->status == 101 || event->status == 0);
    if (summary->keeps_tunnels && may_be_tunnel && !event->at_api_server) {
        row[ROW_DETAIL] = event->claimed_command;
        row[ROW_EXAMPLE] = event->id;
        add_row(&summary->tunnels, row, ROW_FIELDS, ROW_FIELDS, event);
    }
}

static void count_request(struct summary *summary, const struct request_text *request,
                          const struct match *match, const struct pod_target *target)
{
    const struct log_event *event = request->event;
    summary->totals[event->result] += event->count;
    summary->stale_count += event->stale ? event->count : 0;
    summary->has_people |= !span_equal(event->person.text, event->user);
    timeline_add(&summary->timeline, event->time, event->result, event->count);
    add_row(&summary->tables[TABLE_CALLS], (struct span[]){event->user, request->route}, CALLS_FIELDS,
            CALLS_FIELDS, event);
    if (event->result == REQUEST_REFUSED)
        count(&summary->tables[TABLE_REFUSALS], request,
              ROW([ROW_RESULT] = event->outcome, [ROW_EXAMPLE] = event->message));
    count_nodes_proxy(summary, request);
    if (event->person.suspicion)
        count_unlogged(summary, request);

    // Callers who are nobody must not crowd out what others did.
    if (!match->route || event->user.len == 0)
        return;
    if (match->route->sensitive)
        count_command(summary, &(struct request_text){event, span_of(match->route->name), request->target,
                                                      request->command});
    else if (target->container.len > 0)
        count(&summary->tables[TABLE_POD_LOGS], request,
              with_person(request, with_target(request, ROW([ROW_RESULT] = span_of(
                                                                request_result_names[event->result])))));
}

void summary_take(void *context, const struct log_event *event)
{
    struct summary *summary = context;
    struct match match = log_event_match(event, summary->policy, &summary->path);
    struct pod_target target = pod_target_of(&match);
    struct span matched = span_of(match.route ? match.route->name : NULL);
    AUTO_BUF struct buf target_text = {0};
    AUTO_BUF struct buf command = {0};
    pod_target_write(&target_text, &target);
    query_write_command(&command, target_query(event->target), command_parameter(matched), false);
    summary->tables[TABLE_COMMANDS].left_out +=
        summary->path.decoded.failed || target_text.failed || command.failed;

    struct request_text request = {event, event->at_api_server ? matched : event->route,
                                   buf_span(&target_text), buf_span(&command)};
    if (event->count > 0)
        count_request(summary, &request, &match, &target);
    if (event->would_refuse.len > 0) {
        summary->would_refuse_count += MAX(event->count, 1);
        count(&summary->tables[TABLE_WOULD_REFUSE], &request,
              ROW([ROW_RESULT] = event->would_refuse, [ROW_EXAMPLE] = path_of(event)));
    }
}

void summary_finish(struct summary *summary)
{
    for (enum summary_table table = 0; table < TABLE_COUNT; table++)
        tally_sort(&summary->tables[table], table == TABLE_COMMANDS || table == TABLE_UNLOGGED);
    tally_sort(&summary->tunnels, true);
}

uint64_t summary_total(const struct summary *summary)
{
    return summary->totals[REQUEST_ALLOWED] + summary->totals[REQUEST_REFUSED] +
           summary->totals[REQUEST_UNDECIDED];
}

const struct tally_row *summary_find_calls(const struct summary *summary, struct span user, struct span route)
{
    return tally_find(&summary->tables[TABLE_CALLS], (struct span[]){user, route}, CALLS_FIELDS);
}

void summary_free(struct summary *summary)
{
    for (enum summary_table table = 0; table < TABLE_COUNT; table++)
        tally_free(&summary->tables[table]);
    tally_free(&summary->tunnels);
    path_free(&summary->path);
}
