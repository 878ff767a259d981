#include "tools/session/archive.h"

#include "lib/formats/event.h"

#include <stdlib.h>

#define OUT_OF_MEMORY "out of memory"

// A line that waits for those before it, as text.
struct early_line {
    struct table_entry entry;
    struct session *session;
    struct buf text;
};

static void give_up(struct archive *archive, const char *problem)
{
    archive->problem = archive->problem ? archive->problem : problem;
}

static struct session *find(const struct archive *archive, struct span id)
{
    struct digest key;
    struct table_entry *entry = digest_of(id, &key) ? table_find(&archive->sessions, &key) : NULL;
    return entry ? CONTAINER_OF(entry, struct session, entry) : NULL;
}

// NULL if it is not wanted, or cannot be kept.
static struct session *find_or_add(struct archive *archive, struct span id)
{
    struct session *session = find(archive, id);
    if (session || !is_audit_id(id) || !span_starts_with(id, archive->only))
        return session;
    if (table_count(&archive->sessions) == ARCHIVE_SESSION_LIMIT) {
        give_up(archive, "the input has over 100,000 sessions; give fewer files at a time");
        return NULL;
    }
    if ((session = malloc(sizeof *session))) {
        *session = (struct session){.archive = archive, .exit_code = EXIT_CODE_UNKNOWN};
        if ((session->id = arena_string(&session->arena, id)) && digest_of(id, &session->entry.key) &&
            table_add(&archive->sessions, &session->entry))
            return session;
        session_free(session);
    }
    give_up(archive, OUT_OF_MEMORY);
    return NULL;
}

static void on_moment(void *context, const struct moment *moment)
{
    struct session *session = context;
    if (session->archive->take)
        session->archive->take(session->archive, session, moment);
}

static size_t memory_of(const struct session *session)
{
    return session->decoder ? decoder_memory(session->decoder) : 0;
}

static void close_session(struct archive *archive, struct session *session)
{
    bool was_open = session->digest != NULL;
    archive->waiting -= memory_of(session);
    session_close(session);
    if (was_open && archive->closed)
        archive->closed(archive, session);
}

static void take_in_turn(struct archive *archive, struct session *session, const struct stored_line *line)
{
    archive->waiting -= memory_of(session);
    if (!session_take_line(session, line, archive->key, on_moment))
        give_up(archive, OUT_OF_MEMORY);
    archive->waiting += memory_of(session);
    if (session->ended)
        close_session(archive, session);
}

static bool key_of_line(const struct session *session, uint64_t number, struct digest *key)
{
    const struct span parts[] = {span_of(session->id), {(const char *)&number, sizeof number}};
    return digest_parts(parts, COUNT_OF(parts), key);
}

static struct early_line *find_early_line(struct archive *archive, const struct session *session,
                                          uint64_t number)
{
    struct digest key;
    struct table_entry *entry =
        key_of_line(session, number, &key) ? table_find(&archive->early_lines, &key) : NULL;
    return entry ? CONTAINER_OF(entry, struct early_line, entry) : NULL;
}

static void drop_early_line(struct archive *archive, struct early_line *early)
{
    archive->waiting -= sizeof *early + early->text.capacity;
    table_remove(&archive->early_lines, &early->entry);
    buf_free(&early->text);
    free(early);
}

static void keep_early_line(struct archive *archive, struct session *session, const struct stored_line *line)
{
    struct early_line *early = calloc(1, sizeof *early);
    if (!early) {
        give_up(archive, OUT_OF_MEMORY);
        return;
    }
    early->session = session;
    stored_line_write(&early->text, line);
    archive->waiting += sizeof *early + early->text.capacity;
    if (early->text.failed || !key_of_line(session, line->head.number, &early->entry.key) ||
        !table_add(&archive->early_lines, &early->entry)) {
        give_up(archive, OUT_OF_MEMORY);
        drop_early_line(archive, early);
    }
}

static void take_early_lines(struct archive *archive, struct session *session)
{
    for (struct early_line *early;
         !archive->problem && (early = find_early_line(archive, session, session->next_number));) {
        AUTO_JSON cJSON *json = json_parse(span_trim(buf_span(&early->text)));
        struct stored_line line;
        drop_early_line(archive, early);
        if (stored_line_read(json, &line))
            take_in_turn(archive, session, &line);
    }
}

static void take_line(struct archive *archive, const struct stored_line *line)
{
    struct session *session = archive->problem ? NULL : find_or_add(archive, line->head.id);
    if (!session)
        return;
    session->has_lines = true;
    if (line->head.number == session->next_number) {
        take_in_turn(archive, session, line);
        take_early_lines(archive, session);
    } else if (line->head.number > session->next_number &&
               !find_early_line(archive, session, line->head.number)) {
        keep_early_line(archive, session, line);
    }
    if (archive->waiting > ARCHIVE_WAITING_LIMIT)
        give_up(archive,
                "over 256 MiB wait for lines that have not come; sort the input by the member \"line\"");
}

// What the recording itself says stands, and replaces this when it comes later.
static void note(struct session *session, const char **place, struct span text)
{
    if (!*place && text.len > 0 && !(*place = arena_string(&session->arena, text)))
        give_up(session->archive, OUT_OF_MEMORY);
}

static struct span annotation(const cJSON *event, const char *name)
{
    return span_of(json_get_string(json_get_object(event, "annotations"), name));
}

static void take_facts(struct session *session, const cJSON *event)
{
    const cJSON *annotations = json_get_object(event, "annotations");
    const cJSON *object = json_get_object(event, "objectRef");
    const struct {
        const char **place;
        const cJSON *from;
        const char *name;
    } facts[] = {
        {&session->expected_sha256, annotations, ANNOTATION_PREFIX "recording-sha256"},
        {&session->lack, annotations, ANNOTATION_PREFIX "recording-error"},
        {&session->outcome, annotations, ANNOTATION_PREFIX "outcome"},
        {&session->failure, json_get_object(event, "responseStatus"), "message"},
        {&session->labels[LABEL_NODE], annotations, ANNOTATION_PREFIX "node"},
        {&session->labels[LABEL_USER], json_get_object(event, "user"), "username"},
        {&session->labels[LABEL_NAMESPACE], object, "namespace"},
        {&session->labels[LABEL_POD], object, "name"},
        {&session->labels[LABEL_SUBRESOURCE], object, "subresource"},
    };
    for (size_t i = 0; i < COUNT_OF(facts); i++)
        note(session, facts[i].place, span_of(json_get_string(facts[i].from, facts[i].name)));
}

static void take_last_event(struct archive *archive, const cJSON *event, struct span sha256)
{
    struct session *session = find_or_add(archive, span_of(json_get_string(event, "auditID")));
    uint64_t omitted;
    if (!session)
        return;
    if (session->expected_sha256 && !span_is(sha256, session->expected_sha256))
        session->alteration = "two audit events give different digests for it";
    take_facts(session, event);
    session->has_last_event = session->names_recording = true;
    // A gate of 0.2.0 states only the error.
    session->is_partial |= span_is(annotation(event, ANNOTATION_PREFIX "recording-state"), "partial") ||
                           annotation(event, ANNOTATION_PREFIX "recording-error").len > 0;
    if (span_to_uint(annotation(event, ANNOTATION_PREFIX "recording-omitted-bytes"), UINT64_MAX, &omitted))
        session->omitted = omitted;
    if (!session_take_status(session, annotation(event, ANNOTATION_PREFIX "exit-status")))
        give_up(archive, OUT_OF_MEMORY);
}

enum record_kind archive_take_record(void *context, const struct record *record)
{
    const cJSON *annotations = json_get_object(record->json, "annotations");
    const char *sha256 = json_get_string(annotations, ANNOTATION_PREFIX "recording-sha256");
    struct stored_line line;
    if (sha256 && is_audit_event(record->json))
        take_last_event(context, record->json, span_of(sha256));
    if (!is_recording_line(record->json))
        return RECORD_OTHER;
    if (!stored_line_read(record->json, &line))
        return RECORD_DAMAGED;
    take_line(context, &line);
    return RECORD_TAKEN;
}

void archive_take_event(void *context, const struct log_event *event)
{
    bool may_be_recorded = !event->at_api_server && event->result == REQUEST_ALLOWED &&
                           (span_is(event->route, "exec") || span_is(event->route, "attach"));
    struct session *session = may_be_recorded ? find_or_add(context, event->id) : find(context, event->id);
    if (!session || event->at_api_server || session->person)
        return;
    note(session, &session->person, event->person.text);
    if (session->target.len == 0)
        buf_add(&session->target, event->target);
    note(session, &session->users.ptr, event->person.users);
    session->users.len = session->users.ptr ? event->person.users.len : 0;
    session->time = session->time != 0 ? session->time : event->time;
}

static void drop_early_lines(struct archive *archive)
{
    for (struct table_entry *entry; (entry = table_oldest(&archive->early_lines));) {
        struct early_line *early = CONTAINER_OF(entry, struct early_line, entry);
        early->session->alteration = "a line is missing or damaged, and what follows it cannot be read";
        drop_early_line(archive, early);
    }
}

bool archive_finish(struct archive *archive, struct error *error)
{
    drop_early_lines(archive);
    LIST_EACH (link, &archive->sessions.by_age)
        close_session(archive, CONTAINER_OF(link, struct session, entry.age));
    return !archive->problem || fail(error, "%s", archive->problem);
}

void archive_free(struct archive *archive)
{
    archive->take = NULL;
    drop_early_lines(archive);
    for (struct table_entry *entry; (entry = table_oldest(&archive->sessions));) {
        table_remove(&archive->sessions, entry);
        session_free(CONTAINER_OF(entry, struct session, entry));
    }
    table_free(&archive->sessions);
    table_free(&archive->early_lines);
    EVP_PKEY_free(archive->key);
}

static bool was_recorded(const struct session *session)
{
    return session->has_lines || session->expected_sha256;
}

struct session *archive_find(const struct archive *archive, struct span id)
{
    struct session *session = find(archive, id);
    return session && was_recorded(session) ? session : NULL;
}

struct session *archive_next(const struct archive *archive, const struct session *session)
{
    for (struct link *link = session ? session->entry.age.next : archive->sessions.by_age.first; link;
         link = link->next)
        if (was_recorded(CONTAINER_OF(link, struct session, entry.age)))
            return CONTAINER_OF(link, struct session, entry.age);
    return NULL;
}
