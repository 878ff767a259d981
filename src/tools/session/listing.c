#include "tools/session/listing.h"

#include "tools/logs/target.h"
#include "tools/session/remarks.h"
#include "tools/session/transcript.h"

#include <stdlib.h>

#define REMARKED_SESSION_LIMIT 20

static int compare_sessions(const void *left, const void *right)
{
    const struct session *a = *(const struct session *const *)left,
                         *b = *(const struct session *const *)right;
    return a->started != b->started ? (a->started < b->started ? -1 : 1) : strcmp(a->id, b->id);
}

// The kubelet refused it, or could not be reached, and nothing of it was stored.
static bool never_ran(const struct session *session)
{
    return session->has_last_event && !session->was_opened && !session->has_lines &&
           !session->names_recording;
}

bool session_list_select(struct session_list *list, const struct archive *archive)
{
    if (!(list->items = calloc(table_count(&archive->sessions) + 1, sizeof(struct session *))))
        return false;
    // Without its first line or an event, nothing says that a session is not among those asked for.
    for (const struct session *session = NULL; (session = archive_next(archive, session));) {
        bool is_headless = session->has_lines && session->next_number == 0 && !session->has_gate_event;
        if (!never_ran(session) && (is_headless || session_is_selected(session, archive->selection)))
            list->items[list->count++] = session;
    }
    qsort(list->items, list->count, sizeof(struct session *), compare_sessions);
    return true;
}

struct text_search {
    struct line_sink sink;
    struct span text;
};

static void search_line(struct line_sink *sink, const struct text_line *line)
{
    sink->is_done |= span_contains_fold(line->text, CONTAINER_OF(sink, struct text_search, sink)->text);
}

bool session_list_search(struct session_list *list, struct archive *archive, const char *text,
                         struct notices *notices, struct error *error)
{
    AUTO_BUF struct buf lack = {0};
    size_t kept = 0, sealed = 0, partial = 0;
    for (size_t i = 0; i < list->count; i++) {
        AUTO_BUF struct buf command = {0};
        const struct session *session = list->items[i];
        session_write_command(&command, session);
        struct text_search search = {
            {search_line, .is_done = span_contains_fold(buf_span(&command), span_of(text))}, span_of(text)};
        if (command.failed)
            return fail_memory(error);
        if (!search.sink.is_done && !transcript_read(archive, session, INPUT_AS_LINES, &search.sink, error))
            return false;
        if (search.sink.is_done)
            list->items[kept++] = session;
        else if (session->locked)
            sealed++;
        else
            partial += !session_is_whole(session);
    }
    list->count = kept;
    if (sealed > 0)
        notices_add_failure(
            notices, "sealed recordings were not searched (%zu); give their private key with --key", sealed);
    if (partial > 0)
        buf_printf(
            &lack,
            "sessions without a whole recording may hold the text too (%zu); list them without --grep\n",
            partial);
    notices_add_lacks(notices, &lack);
    return true;
}

bool session_list_write_notices(const struct session_list *list, struct notices *notices)
{
    AUTO_BUF struct buf summary = {0};
    size_t counts[INTEGRITY_COUNT] = {0}, remarked = 0;
    bool sound = true;
    for (size_t i = 0; i < list->count; i++) {
        const struct session *session = list->items[i];
        counts[session_integrity(session)]++;
        sound &= session_is_sound(session);
        if (!session_is_sound(session) ||
            ((session->is_partial || session_was_cut(session)) && remarked++ < REMARKED_SESSION_LIMIT))
            session_write_remarks(&notices->all, session);
    }
    for (enum integrity integrity = INTEGRITY_PARTIAL; integrity <= INTEGRITY_UNRECORDED; integrity++)
        if (counts[integrity] > 0)
            buf_printf(&summary, "%s%zu %s", summary.len > 0 ? ", " : "", counts[integrity],
                       integrity_names[integrity]);
    if (summary.len > 0)
        notices_add(notices, "not every session has a whole recording: %s", buf_string(&summary));
    return sound;
}

enum list_field {
    NUMBER, // tells the rows apart
    ID,
    PERSON,
    POD,
    CONTAINER,
    NODE,
    TERMINAL,
    DURATION,
    EXIT_CODE,
    STATE,
    COMMAND,
    REMARKS,
    FIELD_COUNT
};

static bool knows_query(const struct session *session)
{
    return target_query(buf_span(&session->target)).len > 0;
}

static void add_row(struct tally *rows, const struct session *session, bool with_remarks)
{
    struct buf texts[FIELD_COUNT] = {0};
    buf_add_uint(&texts[NUMBER], rows->count);
    buf_add_text(&texts[ID], session->id);
    buf_add(&texts[PERSON], session_person(session));
    buf_printf(&texts[POD], "%.*s/%.*s", SPAN_ARG(session_label(session, LABEL_NAMESPACE)),
               SPAN_ARG(session_label(session, LABEL_POD)));
    buf_add(&texts[CONTAINER], session_container(session));
    buf_add(&texts[NODE], session_label(session, LABEL_NODE));
    buf_add_text(&texts[TERMINAL], session_has_terminal(session) ? "yes" : knows_query(session) ? "no" : "");
    session_write_duration(&texts[DURATION], session);
    if (session->exit_code != EXIT_CODE_UNKNOWN)
        buf_printf(&texts[EXIT_CODE], "%d", session->exit_code);
    session_write_state(&texts[STATE], session);
    session_write_activity(&texts[COMMAND], session);
    if (with_remarks)
        session_write_reasons(&texts[REMARKS], session);

    struct span fields[FIELD_COUNT];
    for (size_t i = 0; i < FIELD_COUNT; i++) {
        fields[i] = buf_span(&texts[i]);
        rows->left_out += texts[i].failed;
    }
    tally_note(rows, fields, FIELD_COUNT, NUMBER + 1, session_time(session));
    for (size_t i = 0; i < FIELD_COUNT; i++)
        buf_free(&texts[i]);
}

struct sheet session_list_sheet(const struct session_list *list, struct tally *rows, bool with_remarks)
{
    rows->size_limit = SIZE_MAX; // the archive has bounded them
    for (size_t i = 0; i < list->count; i++)
        add_row(rows, list->items[i], with_remarks);
    return (struct sheet){"Sessions",
                          "sessions",
                          rows,
                          {
                              {"Time", NULL, COLUMN_FIRST, 0},
                              {"Person", NULL, COLUMN_TEXT, PERSON},
                              {"Pod", NULL, COLUMN_TEXT, POD},
                              {"Container", NULL, COLUMN_WORD, CONTAINER},
                              {"Node", NULL, COLUMN_TEXT, NODE},
                              {"TTY", NULL, COLUMN_WORD, TERMINAL},
                              {"Duration", NULL, COLUMN_WORD, DURATION},
                              {"Exit", NULL, COLUMN_WORD, EXIT_CODE},
                              {"Recording", NULL, COLUMN_WORD, STATE},
                              {"ID", NULL, COLUMN_TEXT, ID},
                              {"Command", NULL, with_remarks ? COLUMN_NOTE : COLUMN_TEXT, COMMAND},
                              {with_remarks ? "Why" : NULL, NULL, COLUMN_NOTE, REMARKS},
                          }};
}

static bool emit_session(struct emitter *emitter, const struct session *session)
{
    AUTO_BUF struct buf command = {0};
    AUTO_BUF struct buf remarks = {0};
    char time[TIME_TEXT_SIZE];
    session_write_command(&command, session);
    session_write_remarks(&remarks, session);
    emit_map(emitter, NULL);
    emit_string(emitter, "id", span_of(session->id));
    emit_string(emitter, "time", time_format(session_time(session), time));
    emit_string(emitter, "person", session_person(session));
    emit_string(emitter, "attribution", span_of(attribution_names[session->attribution]));
    for (enum label label = LABEL_USER; label < LABEL_PERSON; label++)
        emit_string(emitter, label_names[label], session_label(session, label));
    emit_string(emitter, "container", session_container(session));
    if (knows_query(session))
        emit_bool(emitter, "tty", session_has_terminal(session));
    emit_string(emitter, "command", buf_span(&command));
    emit_number(emitter, "durationMillis", session_duration(session) / 1000);
    if (session->exit_code != EXIT_CODE_UNKNOWN)
        emit_number(emitter, "exitCode", (uint64_t)session->exit_code);
    emit_string(emitter, "outcome", span_of(session->outcome));
    emit_string(emitter, "integrity", span_of(integrity_names[session_integrity(session)]));
    emit_bool(emitter, "digestMatches", session_matches_digest(session));
    emit_number(emitter, "omittedBytes", session->omitted);
    emit_bool(emitter, "cut", session_was_cut(session));
    emit_bool(emitter, "locked", session->locked);
    emit_string(emitter, "doubt", span_of(session->doubt));
    emit_lines(emitter, "remarks", buf_span(&remarks));
    emit_end(emitter);
    return !command.failed && !remarks.failed;
}

bool session_list_emit(struct emitter *emitter, const char *key, const struct session_list *list)
{
    bool ok = true;
    emit_list(emitter, key);
    for (size_t i = 0; i < list->count; i++)
        ok &= emit_session(emitter, list->items[i]);
    emit_end(emitter);
    return ok;
}
