#include "tools/logs/reader.h"

#include "tools/logs/gke.h"

#include <inttypes.h>

static void take_as_it_is(struct log_reader *reader, const struct log_event *event)
{
    AUTO_BUF struct buf text = {0};
    struct log_event named = *event;
    named.person = (struct person){PERSON_DIRECT, .text = event->user};
    if (people_is_api_server(&reader->people, event)) {
        named.person = (struct person){PERSON_UNKNOWN, .text = SPAN("unknown")};
    } else if (event->impersonator.len > 0) {
        person_write(&text, event->impersonator, event->user);
        named.person.text = buf_span(&text);
        reader->out_of_memory |= text.failed;
    }
    reader->take(reader->context, &named);
}

// A summary stands for many requests at many times, so it cannot be joined.
static void take_request(void *context, const struct log_event *event)
{
    struct log_reader *reader = context;
    if (event->at_api_server)
        people_add_api_call(&reader->people, event);
    if (event->pod_call.subresource.len > 0 || (reader->wants && !reader->wants(reader->context, event)))
        return;
    if (!people_is_api_server(&reader->people, event) || event->count != 1 ||
        !people_hold(&reader->people, event))
        take_as_it_is(reader, event);
}

static enum record_kind read_event(struct log_reader *reader, const cJSON *json)
{
    struct log_event event;
    enum event_kind kind = log_event_read(json, &event);
    if (kind == EVENT_DAMAGED)
        return RECORD_DAMAGED;
    if (kind != EVENT_UNRELATED && !event.at_api_server)
        gaps_add(&reader->gaps, &event);
    if (kind == EVENT_MARK)
        return RECORD_TAKEN;
    reader->events++;
    reader->unrelated_events += kind == EVENT_UNRELATED;
    reader->api_pod_events += event.pod_call.subresource.len > 0;
    if (kind == EVENT_UNRELATED || event.at_api_server)
        people_note_api_time(&reader->people, event.millis);
    if (kind == EVENT_REQUEST && !requests_add(&reader->requests, &event, json))
        reader->out_of_memory = true;
    return RECORD_TAKEN;
}

static enum record_kind read_cloud_audit_entry(struct log_reader *reader, const cJSON *entry)
{
    AUTO_BUF struct buf text = {0};
    cloud_audit_write_event(&text, entry);
    AUTO_JSON cJSON *json = text.failed ? NULL : json_parse(buf_span(&text));
    reader->out_of_memory |= !json;
    return json ? read_event(reader, json) : RECORD_DAMAGED;
}

static enum record_kind take_record(void *context, const struct record *record)
{
    struct log_reader *reader = context;
    const cJSON *json = record->json;
    enum record_kind kind = reader->peek ? reader->peek(reader->context, record) : RECORD_OTHER;
    reader->taken_by_peek += kind == RECORD_TAKEN;
    if (kind != RECORD_OTHER)
        return kind;
    if (is_audit_event(json))
        return read_event(reader, json);
    if (is_cloud_audit_entry(json))
        return read_cloud_audit_entry(reader, json);
    // The lines of recorded sessions are often kept or shipped with the log, and a list can be empty.
    bool is_harmless = json_get_string(json, "recording") ||
                       (is_audit_event_list(json) && cJSON_GetArraySize(json_get_array(json, "items")) == 0);
    return is_harmless ? RECORD_TAKEN : RECORD_OTHER;
}

void log_reader_init(struct log_reader *reader, log_event_fn *take, void *context)
{
    *reader = (struct log_reader){
        .take = take,
        .context = context,
        .records = {.take = take_record, .context = reader, .noun = "audit event"},
        .requests = {take_request, reader, REQUESTS_OPEN_SIZE_LIMIT, .taken.limit = REQUESTS_RECENT_LIMIT},
        .people.size_limit = PEOPLE_SIZE_LIMIT,
    };
}

static void write_notices(const struct log_reader *reader, struct buf *notices)
{
    if (reader->events == 0)
        buf_add_text(notices, reader->records.results[LINE_WAS_READ].count == 0
                                  ? "the input is empty\n"
                                  : "the input has no audit event\n");
    else if (reader->events == reader->unrelated_events)
        buf_add_text(
            notices,
            "these events are neither a gate's nor about nodes/proxy; does the API server's audit policy record it?\n");
    else if (reader->events == reader->unrelated_events + reader->api_pod_events)
        buf_add_text(notices,
                     "these are only the API server's events about pods; give the gate's log beside them\n");
    if (reader->requests.taken_early > 0)
        buf_printf(notices,
                   "too many requests were open at once, so %" PRIu64 " were counted without their answer\n",
                   reader->requests.taken_early);
    if (reader->requests.taken.forgot)
        buf_printf(
            notices,
            "if these logs overlap, copies of an event more than %zu requests apart were counted twice\n",
            reader->requests.taken.limit);
    gaps_describe(&reader->gaps, notices);
    people_write_notices(&reader->people, notices);
}

bool log_reader_finish(struct log_reader *reader, struct error *error)
{
    struct record_reader *records = &reader->records;
    if (!record_reader_finish(records, error))
        return false;
    reader->out_of_memory |= !requests_finish(&reader->requests);
    people_name_all(&reader->people, reader->take, reader->context);
    gaps_finish(&reader->gaps);
    write_notices(reader, &records->notices);
    if (reader->out_of_memory || reader->people.out_of_memory || records->notices.failed)
        return fail_memory(error);
    if (reader->events + reader->taken_by_peek > 0 || record_reader_skipped(records) == 0)
        return true;
    struct span notices = buf_span(&records->notices), first = span_cut(&notices, '\n');
    return fail(error, "found no audit event, and %.*s; expected audit.k8s.io/v1 events in JSON",
                SPAN_ARG(first));
}

void log_reader_free(struct log_reader *reader)
{
    gaps_free(&reader->gaps);
    people_free(&reader->people);
    requests_free(&reader->requests);
    record_reader_free(&reader->records);
}
