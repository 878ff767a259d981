#include "tools/session/facts.h"

#include "lib/base/clock.h"
#include "lib/base/percent.h"
#include "lib/formats/event.h"
#include "tools/logs/target.h"

struct fact {
    const char **place;
    const cJSON *from;
    const char *name;
};

static void note_facts(struct archive *archive, struct session *session, const struct fact *facts,
                       size_t count)
{
    for (size_t i = 0; i < count; i++)
        archive_note(archive, session, facts[i].place, event_text(facts[i].from, facts[i].name));
}

// Only the first event has a long URL whole, and the collector's row has less still.
static void note_target(struct archive *archive, struct session *session, struct span target)
{
    if (target.len <= session->target.len || (session->next_number > 0 && !session->locked))
        return;
    archive_charge(archive, target.len - session->target.len);
    buf_clear(&session->target);
    buf_add(&session->target, target);
    if (session->target.failed)
        archive_give_up(archive, "out of memory");
}

static void note_end(struct archive *archive, struct session *session, struct span sha256, struct span time)
{
    int64_t ended;
    if (session->expected_sha256 && sha256.len > 0 && !span_is(sha256, session->expected_sha256))
        session->alteration = "two audit events give different digests for it";
    archive_note(archive, session, &session->expected_sha256, sha256);
    session->has_last_event = true;
    if (clock_read_timestamp(time, &ended) && ended > session->started)
        session->duration = (uint64_t)(ended - session->started);
}

static void note_last_event(struct archive *archive, struct session *session, const struct log_event *event)
{
    const cJSON *annotations = event_member(event->json, "annotations");
    struct span error = event_text(annotations, ANNOTATION_PREFIX "recording-error");
    uint64_t number;
    note_end(archive, session, event_text(annotations, ANNOTATION_PREFIX "recording-sha256"),
             event->stage_time);
    archive_note(archive, session, &session->outcome, event->outcome);
    archive_note(archive, session, &session->failure, event->message);
    archive_note(archive, session, &session->lack, error);
    // A gate of 0.2.0 states only the error.
    session->is_partial |=
        span_is(event_text(annotations, ANNOTATION_PREFIX "recording-state"), "partial") || error.len > 0;
    if (event_number(annotations, ANNOTATION_PREFIX "recording-omitted-bytes", INT64_MAX, &number))
        session->omitted = number;
    if (event_number(annotations, ANNOTATION_PREFIX "exit-code", INT32_MAX, &number))
        session->exit_code = (int)number;
}

static void forget_if_plain(struct archive *archive, struct session *session)
{
    if (!archive->may_forget || !session->has_last_event || session->has_lines || session->has_state ||
        session->is_partial || session_was_cut(session) ||
        (session->names_recording && !archive->forgets_whole))
        return;
    archive->forgotten_unrecorded += session->was_opened && !session->names_recording &&
                                     session_may_be_selected(session, archive->selection);
    archive_remove(archive, session);
}

static void make_room(struct archive *archive)
{
    if (!archive->may_forget || archive->expects_recordings || archive->forgets_whole ||
        table_count(&archive->sessions) < ARCHIVE_SESSION_LIMIT)
        return;
    archive->forgets_whole = true;
    LIST_EACH (link, &archive->sessions.by_age)
        forget_if_plain(archive, CONTAINER_OF(link, struct session, entry.age));
}

static bool is_terminal_tunnel(const struct log_event *event)
{
    return event->result == REQUEST_ALLOWED &&
           (span_is(event->route, "exec") || span_is(event->route, "attach"));
}

void facts_see_event(struct archive *archive, const struct log_event *event)
{
    const cJSON *annotations = event_member(event->json, "annotations");
    bool names_recording =
        event->result == REQUEST_ALLOWED && (event_member(annotations, ANNOTATION_PREFIX "recording") ||
                                             event_member(annotations, ANNOTATION_PREFIX "recording-sha256"));
    if ((!names_recording && !is_terminal_tunnel(event)) ||
        !selection_has_time(archive->selection, event->time))
        return;
    make_room(archive);
    struct session *session = archive_find_or_add(archive, event->id, SPAN(""));
    if (!session)
        return;
    const cJSON *object = event_member(event->json, "objectRef");
    const struct fact facts[] = {
        {&session->labels[LABEL_NODE], annotations, ANNOTATION_PREFIX "node"},
        {&session->labels[LABEL_USER], event_member(event->json, "user"), "username"},
        {&session->labels[LABEL_NAMESPACE], object, "namespace"},
        {&session->labels[LABEL_POD], object, "name"},
        {&session->labels[LABEL_SUBRESOURCE], object, "subresource"},
    };
    note_facts(archive, session, facts, COUNT_OF(facts));
    archive_note(archive, session, &session->claimed_command, event->claimed_command);
    note_target(archive, session, event->target);
    if (session->started == 0 && !clock_read_timestamp(event->received, &session->started))
        session->started = event->millis * 1000;
    session->has_gate_event = true;
    session->was_opened |= event->status == 101;
    bool is_last = span_is(event->stage, "ResponseComplete");
    // The first event names the file before it is made, which may then fail.
    if (is_last || !session->has_last_event)
        session->names_recording = names_recording;
    if (is_last)
        note_last_event(archive, session, event);
    forget_if_plain(archive, session);
}

static void set_person(struct archive *archive, struct session *session, const struct person *person)
{
    session->person = session->users.ptr = NULL;
    archive_note(archive, session, &session->person, person->text);
    archive_note(archive, session, &session->users.ptr, person->users);
    session->users.len = session->users.ptr ? person->users.len : 0;
    session->attribution = person->attribution;
}

void facts_take_person(struct archive *archive, const struct log_event *event)
{
    struct session *session =
        event->at_api_server || event->is_addendum ? NULL : archive_find(archive, event->id);
    if (session && (!session->person || event->person.attribution != PERSON_UNKNOWN))
        set_person(archive, session, &event->person);
}

// Of the form that a gate would have seen.
static void write_path(struct buf *out, const struct session *session, struct span container)
{
    struct span subresource = session_label(session, LABEL_SUBRESOURCE);
    const struct span segments[] = {subresource, session_label(session, LABEL_NAMESPACE),
                                    session_label(session, LABEL_POD), container};
    for (size_t i = 0; i < COUNT_OF(segments) && segments[i].len > 0; i++) {
        buf_add_char(out, '/');
        percent_encode(out, segments[i]);
    }
}

// Its client may have chosen the ID, even that of a recording.
void facts_take_unseen(struct archive *archive, const struct log_event *event)
{
    AUTO_BUF struct buf container = {0};
    AUTO_BUF struct buf target = {0};
    const struct selection *selection = archive->selection;
    if (!selection_has_time(selection, event->time) ||
        !selection_has_pod(selection, event->pod_call.namespace, event->pod_call.name))
        return;
    uint64_t number = archive->unseen_count++;
    struct session *session =
        archive_find_or_add(archive, event->id, (struct span){(const char *)&number, sizeof number});
    if (!session)
        return;
    archive_note(archive, session, &session->labels[LABEL_NAMESPACE], event->pod_call.namespace);
    archive_note(archive, session, &session->labels[LABEL_POD], event->pod_call.name);
    archive_note(archive, session, &session->labels[LABEL_SUBRESOURCE], event->pod_call.subresource);
    struct span query = event->target;
    query_next(&query, "container", true, &container);
    write_path(&target, session, buf_span(&container));
    buf_printf(&target, "?%.*s", SPAN_ARG(event->target));
    note_target(archive, session, buf_span(&target));
    set_person(archive, session, &event->person);
    session->started = event->millis * 1000;
    session->was_opened = true;
    if (target.failed || container.failed)
        archive_give_up(archive, "out of memory");
}

static void note_row_target(struct archive *archive, struct session *session, const cJSON *spec)
{
    AUTO_BUF struct buf target = {0};
    const cJSON *command = json_get_array(spec, "command"), *argument;
    write_path(&target, session, event_text(spec, "container"));
    buf_add_text(&target, cJSON_IsTrue(json_get_member(spec, "tty")) ? "?tty=1" : "?");
    cJSON_ArrayForEach (argument, command) {
        buf_add_text(&target, "&command=");
        percent_encode(&target, span_of(cJSON_GetStringValue(argument)));
    }
    buf_add_text(&target, cJSON_IsTrue(json_get_member(spec, "commandTruncated")) ? TRUNCATION_SIGN : "");
    if (session->target.len == 0)
        note_target(archive, session, buf_span(&target));
    if (target.failed)
        archive_give_up(archive, "out of memory");
}

static void note_row_status(struct archive *archive, struct session *session, const cJSON *status)
{
    struct span state = event_text(status, "recording"), message = event_text(status, "message");
    bool is_unseen = span_is(state, "unrecorded");
    uint64_t code;
    session->awaits_rest = span_is(state, "unfinished");
    session->is_partial |= span_is(state, "partial");
    session->names_recording |= !is_unseen && !span_is(state, "none");
    session->has_gate_event |= !is_unseen;
    session->was_opened |= !span_is(state, "none") || event_member(status, "bytesSent");
    archive_note(archive, session, session->is_partial || is_unseen ? &session->lack : &session->failure,
                 message);
    archive_note(archive, session, &session->outcome, event_text(status, "outcome"));
    if (event_member(status, "ended"))
        note_end(archive, session, event_text(status, "recordingSHA256"), event_text(status, "ended"));
    if (event_number(status, "exitCode", INT32_MAX, &code))
        session->exit_code = (int)code;
}

struct row_person {
    struct archive *archive;
    struct session *session;
};

static void take_row_person(void *context, const struct log_event *event)
{
    const struct row_person *row = context;
    if (!row->session->person)
        set_person(row->archive, row->session, &event->person);
}

static void note_row_person(struct archive *archive, struct session *session, const cJSON *spec)
{
    struct people people = {.take = take_row_person, .context = &(struct row_person){archive, session}};
    struct span naming = event_text(spec, "naming");
    people_pass_on(&people,
                   &(struct log_event){
                       .user = event_text(spec, "user"),
                       .naming = span_is(naming, "direct") ? SPAN("") : naming,
                       .witnessed = event_text(spec, span_is(naming, "named") ? "person" : "candidates"),
                   });
    if (people.out_of_memory)
        archive_give_up(archive, "out of memory");
}

struct session *facts_take_row(struct archive *archive, const cJSON *row, struct notices *notices)
{
    const cJSON *metadata = json_get_object(row, "metadata"), *spec = json_get_object(row, "spec");
    const cJSON *status = json_get_object(row, "status");
    const struct selection *selection = archive->selection;
    struct span node = event_text(spec, "node");
    bool is_unseen = json_string_is(status, "recording", "unrecorded");
    int64_t started = 0;
    if (node.len > 0 && !selection_has_node(selection, node))
        return NULL;
    if (json_string_is(status, "recording", "unlisted")) {
        notices_add_failure(notices, "the collector's list for %.10s lacks sessions: %.*s",
                            event_text(spec, "started").ptr, SPAN_ARG(event_text(status, "message")));
        return NULL;
    }
    if ((clock_read_timestamp(event_text(spec, "started"), &started) &&
         !selection_has_time(selection, started / MICROS_PER_SECOND)) ||
        (json_string_is(spec, "type", "portforward") && !is_unseen) ||
        !selection_has_pod(selection, event_text(metadata, "namespace"), event_text(spec, "pod")))
        return NULL;
    struct session *session =
        archive_find_or_add(archive, event_text(metadata, "name"), is_unseen ? SPAN("row") : SPAN(""));
    if (!session)
        return NULL;
    const struct fact facts[] = {
        {&session->labels[LABEL_NAMESPACE], metadata, "namespace"},
        {&session->labels[LABEL_NODE], spec, "node"},
        {&session->labels[LABEL_USER], spec, "user"},
        {&session->labels[LABEL_POD], spec, "pod"},
        {&session->labels[LABEL_SUBRESOURCE], spec, "type"},
    };
    note_facts(archive, session, facts, COUNT_OF(facts));
    session->started = session->started != 0 ? session->started : started;
    note_row_target(archive, session, spec);
    note_row_status(archive, session, status);
    note_row_person(archive, session, spec);
    return session;
}

enum entry_kind facts_take_entry(struct archive *archive, const cJSON *json, struct notices *notices)
{
    struct stored_line line;
    if (json_string_is(json, "kind", "Session") && !is_recording_line(json)) {
        facts_take_row(archive, json, notices);
        return ENTRY_TAKEN;
    }
    if (!is_recording_line(json))
        return ENTRY_OTHER;
    if (!stored_line_read(json, &line))
        return ENTRY_DAMAGED;
    archive_take_line(archive, &line);
    return ENTRY_TAKEN;
}

static void offer_recording(const struct session *session, struct people *people)
{
    AUTO_BUF struct buf path = {0};
    AUTO_BUF struct buf times = {0};
    write_path(&path, session, SPAN(""));
    clock_write_timestamp(&times, session->started + (int64_t)session->opened_micros);
    size_t closing_at = times.len;
    clock_write_timestamp(&times, session->started + (int64_t)session->micros);
    struct log_event event = {
        .id = span_of(session->id),
        .stage = SPAN("ResponseStarted"),
        .received = session_label(session, LABEL_TIME),
        .stage_time = span_head(buf_span(&times), closing_at),
        .time = session_time(session),
        .millis = session->started / 1000,
        .user = session_label(session, LABEL_USER),
        .node = session_label(session, LABEL_NODE),
        .naming = session_label(session, LABEL_NAMING),
        .witnessed = session_label(session, LABEL_PERSON),
        .target = buf_span(session->target.len > 0 ? &session->target : &path),
        .lacks_query = session->target.len == 0,
        .status = session->was_opened ? 101 : 0,
    };
    people->out_of_memory |= path.failed || times.failed;
    people_add_request(people, &event);
    calls_note_stage(&people->calls, &event);
    event.stage = SPAN("ResponseComplete");
    event.stage_time = span_skip(buf_span(&times), closing_at);
    if (session->ended)
        calls_note_stage(&people->calls, &event);
}

void facts_offer_recordings(struct archive *archive, struct people *people)
{
    for (struct session *session = NULL; (session = archive_next(archive, session));)
        if (session->next_number > 0 && !session->has_gate_event &&
            selection_has_time(archive->selection, session_time(session)))
            offer_recording(session, people);
}
