#include "tools/report/report.h"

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

static void count_nodes_proxy(struct report *report, const struct request_text *request)
{
    const struct log_event *event = request->event;
    // The API server's own event of a relayed call is counted, so the gate's event of it is not.
    bool is_counted_there = event->person.candidates.len > 0;
    bool through_api_server = event->at_api_server || (event->relayed && !is_counted_there);
    // The API server itself holds nodes/proxy, but kubectl logs and kubectl exec do not need it.
    bool is_legacy = event->legacy && event->person.attribution == PERSON_DIRECT;
    if (event->result != REQUEST_ALLOWED || !(is_legacy || through_api_server))
        return;
    report->legacy_count += event->count;
    count(&report->tables[TABLE_LEGACY], request,
          with_person(request, ROW([ROW_RESULT] = through_api_server ? SPAN("apiserver") : SPAN("gate"))));
}

// Of a call that is one too many, it is not known which of the like calls it is, and so where it came from.
static void count_unlogged(struct report *report, const struct request_text *request)
{
    const struct log_event *event = request->event;
    struct span *row = with_target(request, ROW([ROW_RESULT] = span_of(event->person.suspicion)));
    row[ROW_TARGET] = request->target.len > 0 ? request->target : path_of(event);
    row[ROW_DETAIL] = event->person.attribution == PERSON_MISSING ? event->peer : SPAN("");
    count(&report->tables[TABLE_UNLOGGED], request, row);
}

static void count_command(struct report *report, const struct request_text *request)
{
    const struct log_event *event = request->event;
    char status[16] = "";
    if (event->status != 0)
        snprintf(status, sizeof status, "%d", event->status);
    struct span *row = with_person(request, with_target(request, ROW([ROW_DETAIL] = span_of(status))));
    row[ROW_RESULT] = span_of(request_result_names[event->result]);
    count(&report->tables[TABLE_COMMANDS], request, row);
}

static void count_request(struct report *report, const struct request_text *request,
                          const struct match *match, const struct pod_target *target)
{
    const struct log_event *event = request->event;
    report->totals[event->result] += event->count;
    report->stale_count += event->stale ? event->count : 0;
    report->has_people |= !span_equal(event->person.text, event->user);
    timeline_add(&report->timeline, event->time, event->result, event->count);
    add_row(&report->tables[TABLE_CALLS], (struct span[]){event->user, request->route}, CALLS_FIELDS,
            CALLS_FIELDS, event);
    if (event->result == REQUEST_REFUSED)
        count(&report->tables[TABLE_REFUSALS], request,
              ROW([ROW_RESULT] = event->outcome, [ROW_EXAMPLE] = event->message));
    count_nodes_proxy(report, request);
    if (event->person.suspicion)
        count_unlogged(report, request);

    // Callers who are nobody must not crowd out what others did.
    if (!match->route || event->user.len == 0)
        return;
    if (match->route->sensitive)
        count_command(report, &(struct request_text){event, span_of(match->route->name), request->target,
                                                     request->command});
    else if (target->container.len > 0)
        count(&report->tables[TABLE_POD_LOGS], request,
              with_person(request, with_target(request, ROW([ROW_RESULT] = span_of(
                                                                request_result_names[event->result])))));
}

void report_take(void *context, const struct log_event *event)
{
    struct report *report = context;
    struct match match = log_event_match(event, report->policy, &report->path);
    struct pod_target target = pod_target_of(&match);
    struct span matched = span_of(match.route ? match.route->name : NULL);
    AUTO_BUF struct buf target_text = {0};
    AUTO_BUF struct buf command = {0};
    pod_target_write(&target_text, &target);
    query_write_command(&command, target_query(event->target), command_parameter(matched), false);
    report->tables[TABLE_COMMANDS].left_out +=
        report->path.decoded.failed || target_text.failed || command.failed;

    struct request_text request = {event, event->at_api_server ? matched : event->route,
                                   buf_span(&target_text), buf_span(&command)};
    if (event->count > 0)
        count_request(report, &request, &match, &target);
    if (event->would_refuse.len > 0) {
        report->would_refuse_count += MAX(event->count, 1);
        count(&report->tables[TABLE_WOULD_REFUSE], &request,
              ROW([ROW_RESULT] = event->would_refuse, [ROW_EXAMPLE] = path_of(event)));
    }
}

void report_finish(struct report *report)
{
    for (enum report_table table = 0; table < TABLE_COUNT; table++)
        tally_sort(&report->tables[table], table == TABLE_COMMANDS || table == TABLE_UNLOGGED);
}

uint64_t report_total(const struct report *report)
{
    return report->totals[REQUEST_ALLOWED] + report->totals[REQUEST_REFUSED] +
           report->totals[REQUEST_UNDECIDED];
}

const struct tally_row *report_find_calls(const struct report *report, struct span user, struct span route)
{
    return tally_find(&report->tables[TABLE_CALLS], (struct span[]){user, route}, CALLS_FIELDS);
}

void report_free(struct report *report)
{
    for (enum report_table table = 0; table < TABLE_COUNT; table++)
        tally_free(&report->tables[table]);
    path_free(&report->path);
}
