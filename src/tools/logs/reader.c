#include "tools/logs/reader.h"

#include "tools/logs/gke.h"

#include <inttypes.h>

static void take_request(void *context, const struct log_event *event)
{
    struct log_reader *reader = context;
    reader->events_without_decision += event->lacks_decision && !event->is_addendum;
    if (event->at_api_server)
        calls_add_api_call(&reader->people.calls, event);
    if (event->pod_call.subresource.len == 0 &&
        (!reader->wants || reader->wants(reader->people.context, event)))
        people_add_request(&reader->people, event);
}

static enum entry_kind read_event(struct log_reader *reader, const cJSON *json)
{
    struct log_event event;
    enum event_kind kind = log_event_read(json, &event);
    if (kind == EVENT_DAMAGED)
        return ENTRY_DAMAGED;
    if (kind == EVENT_MARK || (kind == EVENT_REQUEST && !event.at_api_server))
        gaps_add(&reader->gaps, &event);
    if (kind == EVENT_MARK)
        return ENTRY_TAKEN;
    reader->events++;
    reader->unrelated_events += kind == EVENT_UNRELATED;
    reader->events_without_decision += kind == EVENT_UNREADABLE;
    reader->api_pod_events += event.pod_call.subresource.len > 0;
    if (kind == EVENT_UNRELATED || event.at_api_server)
        people_note_api_time(&reader->people, event.millis);
    if (kind != EVENT_REQUEST)
        return ENTRY_TAKEN;
    if (reader->see && !event.at_api_server)
        reader->see(reader->people.context, &event);
    reader->out_of_memory |= !requests_add(&reader->requests, &event, json);
    calls_note_stage(&reader->people.calls, &event);
    return ENTRY_TAKEN;
}

static enum entry_kind read_cloud_audit_entry(struct log_reader *reader, const cJSON *entry)
{
    AUTO_BUF struct buf text = {0};
    cloud_audit_write_event(&text, entry);
    AUTO_JSON cJSON *json = text.failed ? NULL : json_parse(buf_span(&text));
    reader->out_of_memory |= !json;
    return json ? read_event(reader, json) : ENTRY_DAMAGED;
}

static enum entry_kind take_entry(void *context, cJSON *json)
{
    struct log_reader *reader = context;
    // Whoever may write only one of the two must not get it read as the other.
    if (json_get_string(json, "recording") && (is_audit_event(json) || is_cloud_audit_entry(json)))
        return ENTRY_DAMAGED;
    if (is_audit_event(json)) {
        event_restore_objects(json);
        return read_event(reader, json);
    }
    if (is_cloud_audit_entry(json))
        return read_cloud_audit_entry(reader, json);
    enum entry_kind kind =
        reader->take_other ? reader->take_other(reader->people.context, json) : ENTRY_OTHER;
    reader->other_entries += kind == ENTRY_TAKEN;
    // What is known of sessions is often kept or shipped with the log, and a list can be empty.
    bool is_harmless = json_get_string(json, "recording") || json_string_is(json, "kind", "Session") ||
                       (is_audit_event_list(json) && cJSON_GetArraySize(json_get_array(json, "items")) == 0);
    return kind == ENTRY_OTHER && is_harmless ? ENTRY_TAKEN : kind;
}

void log_reader_init(struct log_reader *reader, log_event_fn *take, void *context)
{
    *reader = (struct log_reader){
        .entries = {.take = take_entry, .context = reader, .noun = "audit event"},
        .requests = {take_request, reader, REQUESTS_OPEN_SIZE_LIMIT, .taken.limit = REQUESTS_RECENT_LIMIT},
        .people = {.take = take, .context = context, .calls.size_limit = CALLS_SIZE_LIMIT},
    };
}

static void write_notices(const struct log_reader *reader, struct notices *notices)
{
    AUTO_BUF struct buf gaps = {0};
    if (reader->events + reader->other_entries == 0)
        notices_add(notices,
                    reader->entries.results[LINE_WAS_READ].count + entry_reader_skipped(&reader->entries) == 0
                        ? "the input is empty"
                        : "the input has no audit event");
    else if (reader->other_entries == 0 &&
             reader->events == reader->unrelated_events + reader->api_pod_events)
        notices_add(notices,
                    reader->api_pod_events > 0
                        ? "these are only the API server's events about pods; give the gate's log beside them"
                        : "these events are neither a gate's nor about nodes/proxy; does the API server's "
                          "audit policy record it?");
    if (reader->events_without_decision > 0)
        notices_add_failure(notices,
                            "the decision of %" PRIu64 " request%s cannot be read; export the logs with the "
                            "member \"annotations\"",
                            reader->events_without_decision, reader->events_without_decision == 1 ? "" : "s");
    if (reader->requests.taken_early > 0)
        notices_add_failure(
            notices, "too many requests were open at once, so %" PRIu64 " were counted without their answer",
            reader->requests.taken_early);
    if (reader->requests.taken.forgot)
        notices_add(
            notices,
            "if these logs overlap, copies of an event more than %zu requests apart were counted twice",
            reader->requests.taken.limit);
    gaps_describe(&reader->gaps, &gaps);
    notices_add_lacks(notices, &gaps);
}

bool log_reader_finish(struct log_reader *reader, struct error *error)
{
    struct entry_reader *entries = &reader->entries;
    if (!entry_reader_finish(entries, error))
        return false;
    reader->out_of_memory |= !requests_finish(&reader->requests);
    if (reader->before_join)
        reader->before_join(reader->people.context);
    gaps_finish(&reader->gaps);
    write_notices(reader, &entries->notices);
    people_finish(&reader->people, &entries->notices);
    if (reader->out_of_memory || reader->people.out_of_memory || entries->notices.all.failed)
        return fail_memory(error);
    return entry_reader_check(entries, error) &&
           (reader->events + reader->other_entries > 0 || entry_reader_skipped(entries) == 0 ||
            fail(error, "found no audit event; expected audit.k8s.io/v1 events in JSON"));
}

void log_reader_free(struct log_reader *reader)
{
    gaps_free(&reader->gaps);
    calls_free(&reader->people.calls);
    requests_free(&reader->requests);
    entry_reader_free(&reader->entries);
}
