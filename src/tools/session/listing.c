#include "tools/session/listing.h"

#include "tools/output/sheet.h"
#include "tools/session/remarks.h"

#include <inttypes.h>

enum field {
    STARTED, // to the microsecond, which orders the rows of one second
    ID,
    PERSON,
    POD,
    DURATION,
    EXIT_CODE,
    INTEGRITY,
    COMMAND,
    FIELD_COUNT
};

static struct span label_of(const struct session *session, enum label label)
{
    return span_of(session->labels[label]);
}

// Without the audit log, all that is known is who called the gate.
static struct span person_of(const struct session *session)
{
    return session->person ? span_of(session->person) : label_of(session, LABEL_USER);
}

static bool admits(const struct strings *list, struct span value)
{
    return list->count == 0 || strings_have(list, value);
}

static bool is_selected(const struct session *session, const struct session_filter *filter, struct span pod)
{
    bool has_user = admits(&filter->users, label_of(session, LABEL_USER));
    for (struct span rest = session->users; rest.len > 0;)
        has_user |= admits(&filter->users, span_cut(&rest, '\0'));
    return has_user && session->time >= filter->since &&
           admits(&filter->nodes, label_of(session, LABEL_NODE)) &&
           admits(&filter->namespaces, label_of(session, LABEL_NAMESPACE)) &&
           (admits(&filter->pods, pod) || admits(&filter->pods, label_of(session, LABEL_POD)));
}

static void write_duration(struct buf *out, uint64_t micros)
{
    uint64_t seconds = micros / 1000000;
    if (seconds >= 3600)
        buf_printf(out, "%" PRIu64 "h", seconds / 3600);
    if (seconds >= 60)
        buf_printf(out, "%" PRIu64 "m%" PRIu64 "s", seconds / 60 % 60, seconds % 60);
    else
        buf_printf(out, "%.1fs", (double)micros / 1e6);
}

// False when there is no room for it.
static bool add_row(struct tally *rows, const struct session *session, const struct session_filter *filter)
{
    struct buf texts[FIELD_COUNT] = {0};
    struct span fields[FIELD_COUNT];
    buf_add(&texts[STARTED], label_of(session, LABEL_TIME));
    buf_add_text(&texts[ID], session->id);
    buf_add(&texts[PERSON], person_of(session));
    buf_printf(&texts[POD], "%.*s/%.*s", SPAN_ARG(label_of(session, LABEL_NAMESPACE)),
               SPAN_ARG(label_of(session, LABEL_POD)));
    if (session->has_lines)
        write_duration(&texts[DURATION], session->micros);
    if (session->exit_code != EXIT_CODE_UNKNOWN)
        buf_printf(&texts[EXIT_CODE], "%d", session->exit_code);
    session_write_state(&texts[INTEGRITY], session);
    session_write_command(&texts[COMMAND], session);
    if (span_is(label_of(session, LABEL_SUBRESOURCE), "attach"))
        buf_add_text(&texts[COMMAND], "(attach)");

    bool added = true;
    for (size_t i = 0; i < FIELD_COUNT; i++) {
        fields[i] = buf_span(&texts[i]);
        added &= !texts[i].failed;
    }
    if (added && is_selected(session, filter, fields[POD]))
        added = tally_note(rows, fields, FIELD_COUNT, ID + 1, session->time) != NULL;
    for (size_t i = 0; i < FIELD_COUNT; i++)
        buf_free(&texts[i]);
    return added;
}

static void emit_session(struct emitter *emitter, const struct session *session, const struct tally_row *row)
{
    AUTO_BUF struct buf command = {0};
    AUTO_BUF struct buf remarks = {0};
    char time[TIME_TEXT_SIZE];
    session_write_command(&command, session);
    session_write_remarks(&remarks, session);
    emit_map(emitter, NULL);
    emit_string(emitter, "id", row->fields[ID]);
    emit_string(emitter, "time", time_format(session->time, time));
    emit_string(emitter, "person", person_of(session));
    for (enum label label = LABEL_USER; label < LABEL_PERSON; label++)
        emit_string(emitter, label_names[label], label_of(session, label));
    emit_string(emitter, "command", buf_span(&command));
    emit_number(emitter, "durationMillis", session->micros / 1000);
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
}

static void print_rows(FILE *out, const struct archive *archive, const struct tally *rows, bool json)
{
    const struct sheet sheet = {
        .title = "Recorded sessions",
        .tally = rows,
        .columns = {{"Time", NULL, COLUMN_FIRST, 0},
                    {"Person", NULL, COLUMN_TEXT, PERSON},
                    {"Pod", NULL, COLUMN_TEXT, POD},
                    {"Duration", NULL, COLUMN_TEXT, DURATION},
                    {"Exit", NULL, COLUMN_TEXT, EXIT_CODE},
                    {"Recording", NULL, COLUMN_TEXT, INTEGRITY},
                    {"ID", NULL, COLUMN_TEXT, ID},
                    {"Command", NULL, COLUMN_TEXT, COMMAND}},
    };
    if (!json) {
        sheet_print(out, &sheet);
        return;
    }
    struct emitter emitter = {.out = out};
    emit_map(&emitter, NULL);
    emit_list(&emitter, "sessions");
    for (size_t i = 0; i < rows->count; i++)
        emit_session(&emitter, archive_find(archive, rows->rows[i]->fields[ID]), rows->rows[i]);
    emit_end(&emitter);
    emit_end(&emitter);
}

bool listing_print(FILE *out, const struct archive *archive, const struct session_filter *filter, bool json,
                   struct buf *notices)
{
    struct tally rows = {0};
    bool complete = true, sound = true;
    for (const struct session *session = NULL; (session = archive_next(archive, session));)
        complete &= add_row(&rows, session, filter);
    tally_sort(&rows, true);
    print_rows(out, archive, &rows, json);

    for (size_t i = 0; i < rows.count; i++) {
        const struct session *session = archive_find(archive, rows.rows[i]->fields[ID]);
        sound &= session_is_sound(session);
        if (!session_is_sound(session) || session->is_partial || session_was_cut(session))
            session_write_remarks(notices, session);
    }
    if (!complete)
        buf_add_text(notices,
                     "this list is incomplete: there are more sessions than fit; narrow it with --since\n");
    tally_free(&rows);
    return complete && sound;
}
