#include "tools/session/archive.h"

#include <stdlib.h>

#define OUT_OF_MEMORY "out of memory"

// A line that waits for those before it, as text.
struct early_line {
    struct table_entry entry;
    struct session *session;
    struct buf text;
};

void archive_give_up(struct archive *archive, const char *problem)
{
    archive->problem = archive->problem ? archive->problem : problem;
}

void archive_charge(struct archive *archive, size_t size)
{
    if ((archive->text_size += size) > ARCHIVE_TEXT_LIMIT)
        archive_give_up(archive, "the sessions' commands take over 512 MiB; give fewer files at a time");
}

// What the recording itself says stands, and replaces this when it comes later.
void archive_note(struct archive *archive, struct session *session, const char **place, struct span text)
{
    if (*place || text.len == 0)
        return;
    archive_charge(archive, text.len);
    if (!(*place = arena_string(&session->arena, text)))
        archive_give_up(archive, OUT_OF_MEMORY);
}

static struct session *find(const struct archive *archive, struct span id, struct span scope,
                            struct digest *key)
{
    struct table_entry *entry =
        digest_parts((struct span[]){id, scope}, 2, key) ? table_find(&archive->sessions, key) : NULL;
    return entry ? CONTAINER_OF(entry, struct session, entry) : NULL;
}

struct session *archive_find(const struct archive *archive, struct span id)
{
    return table_count(&archive->sessions) > 0 ? find(archive, id, SPAN(""), &(struct digest){0}) : NULL;
}

struct session *archive_find_or_add(struct archive *archive, struct span id, struct span scope)
{
    struct digest key = {0};
    struct session *session = find(archive, id, scope, &key);
    if (session || archive->problem || (scope.len == 0 && !is_audit_id(id)) ||
        !span_starts_with(id, span_of(archive->selection->id)))
        return session;
    if (table_count(&archive->sessions) == ARCHIVE_SESSION_LIMIT) {
        archive_give_up(archive, ARCHIVE_TOO_MANY);
        return NULL;
    }
    if ((session = session_new(is_audit_id(id) ? id : SPAN("-")))) {
        session->entry.key = key;
        if (table_add(&archive->sessions, &session->entry))
            return session;
        session_free(session);
    }
    archive_give_up(archive, OUT_OF_MEMORY);
    return NULL;
}

void archive_remove(struct archive *archive, struct session *session)
{
    archive->text_size -= MIN(archive->text_size, session->target.len);
    table_remove(&archive->sessions, &session->entry);
    session_free(session);
}

static size_t memory_of(const struct session *session)
{
    return session->decoder ? decoder_memory(session->decoder) : 0;
}

static void close_session(struct archive *archive, struct session *session)
{
    archive->waiting -= memory_of(session);
    session_close(session);
}

static void keep_for_replay(struct archive *archive, struct session *session, struct span text)
{
    session->kept.is_cut |= session->kept.size >= archive->keep_limit || session->locked ||
                            !session_may_be_selected(session, archive->selection);
    if (!session->kept.is_cut && text.len > 0 && !spool_add(&archive->spool, &session->kept, text))
        archive_give_up(archive, "the recordings cannot be kept in a temporary file; select fewer, or set "
                                 "TMPDIR to a folder with more room");
}

static void take_in_turn(struct archive *archive, struct session *session, const struct stored_line *line)
{
    AUTO_BUF struct buf text = {0};
    archive->waiting -= memory_of(session);
    if (!session_take_line(session, line, archive->key, &text))
        archive_give_up(archive, OUT_OF_MEMORY);
    archive->waiting += memory_of(session);
    if (line->head.type != LINE_INPUT && line->head.type != LINE_OUTPUT)
        archive_charge(archive, text.len);
    keep_for_replay(archive, session, buf_span(&text));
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
        archive_give_up(archive, OUT_OF_MEMORY);
        return;
    }
    early->session = session;
    stored_line_write(&early->text, line);
    archive->waiting += sizeof *early + early->text.capacity;
    if (early->text.failed || !key_of_line(session, line->head.number, &early->entry.key) ||
        !table_add(&archive->early_lines, &early->entry)) {
        archive_give_up(archive, OUT_OF_MEMORY);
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

void archive_take_line(struct archive *archive, const struct stored_line *line)
{
    archive->expects_recordings = true;
    if (archive->forgets_whole)
        archive_give_up(archive, ARCHIVE_TOO_MANY);
    struct session *session = archive->problem ? NULL : archive_find_or_add(archive, line->head.id, SPAN(""));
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
        archive_give_up(
            archive, "over 256 MiB wait for lines that have not come; sort the input by the member \"line\"");
}

static void drop_early_lines(struct archive *archive)
{
    for (struct table_entry *entry; (entry = table_oldest(&archive->early_lines));) {
        struct early_line *early = CONTAINER_OF(entry, struct early_line, entry);
        early->session->alteration = "a line is missing or damaged, and what follows it cannot be read";
        drop_early_line(archive, early);
    }
}

void archive_finish(struct archive *archive)
{
    drop_early_lines(archive);
    for (struct session *session = NULL; (session = archive_next(archive, session));)
        close_session(archive, session);
}

struct session *archive_next(const struct archive *archive, const struct session *session)
{
    struct link *link = session ? session->entry.age.next : archive->sessions.by_age.first;
    return link ? CONTAINER_OF(link, struct session, entry.age) : NULL;
}

struct replay {
    struct session *copy;
    EVP_PKEY *key;
    const bool *stop;
    bool failed;
};

static bool replay_line(void *context, struct span text)
{
    struct replay *replay = context;
    AUTO_JSON cJSON *json = json_parse(text);
    AUTO_BUF struct buf again = {0};
    struct stored_line line;
    replay->failed =
        !stored_line_read(json, &line) || !session_take_line(replay->copy, &line, replay->key, &again);
    return !replay->failed && !*replay->stop;
}

bool archive_replay(struct archive *archive, const struct session *session, moment_fn *take, void *context,
                    const bool *stop, struct error *error)
{
    struct replay replay = {session_new(span_of(session->id)), archive->key, .stop = stop};
    if (!replay.copy)
        return fail_memory(error);
    replay.copy->take = take;
    replay.copy->context = context;
    bool was_read = spool_each_line(&archive->spool, &session->kept, replay_line, &replay);
    session_close(replay.copy);
    // The first reading has found every other doubt.
    replay.failed |= replay.copy->doubt && !session->doubt && !*stop && !session->kept.is_cut;
    session_free(replay.copy);
    return (was_read || fail(error, "cannot read a temporary file")) &&
           (!replay.failed || fail_memory(error));
}

void archive_free(struct archive *archive)
{
    drop_early_lines(archive);
    for (struct session *session; (session = archive_next(archive, NULL));)
        archive_remove(archive, session);
    table_free(&archive->sessions);
    table_free(&archive->early_lines);
    spool_free(&archive->spool);
    EVP_PKEY_free(archive->key);
}
