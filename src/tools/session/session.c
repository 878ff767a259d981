#include "tools/session/session.h"

#include "lib/base/base64.h"
#include "lib/base/clock.h"
#include "lib/base/outcome.h"
#include "tools/logs/target.h"
#include "tools/output/text.h"
#include "tools/session/unseal.h"

#include <stdlib.h>

#define TARGET_LIMIT MIB // above what any gate takes

const char *const integrity_names[INTEGRITY_COUNT] = {"verified", "whole",      "unverified",
                                                      "partial",  "unfinished", "altered",
                                                      "missing",  "unrecorded", "not given"};

struct session *session_new(struct span id)
{
    struct session *session = malloc(sizeof *session);
    if (!session)
        return NULL;
    *session = (struct session){.exit_code = EXIT_CODE_UNKNOWN, .attribution = PERSON_UNKNOWN};
    if ((session->id = arena_string(&session->arena, id)))
        return session;
    free(session);
    return NULL;
}

// False when out of memory.
static bool keep(struct session *session, const char **place, struct span text)
{
    return text.len == 0 || (*place = arena_string(&session->arena, text));
}

static bool begin(struct session *session, const struct recording_line *head, EVP_PKEY *key)
{
    AUTO_BUF struct buf envelope = {0};
    for (enum label label = 0; label < LABEL_SEALED_KEY; label++)
        if (!keep(session, &session->labels[label], head->labels[label]))
            return false;
    if (!clock_read_timestamp(head->labels[LABEL_TIME], &session->started))
        session->alteration = "its first line has no valid time";
    if (head->labels[LABEL_SEALED_KEY].len > 0) {
        if (key && base64_decode(head->labels[LABEL_SEALED_KEY], &envelope))
            session->cipher = unseal_begin(key, buf_span(&envelope));
        session->locked = !session->cipher;
    }
    return (session->digest = EVP_MD_CTX_new()) && EVP_DigestInit_ex2(session->digest, EVP_sha256(), NULL);
}

static bool take_target(struct session *session, enum line_type type, struct span data)
{
    if (type == LINE_START)
        buf_clear(&session->target);
    if (session->target.len + data.len > TARGET_LIMIT)
        session->alteration = "its request is longer than a gate takes";
    else
        buf_add(&session->target, data);
    return !session->target.failed;
}

static void on_moment(void *context, const struct moment *moment)
{
    struct session *session = context;
    if (moment->channel == CHANNEL_RESIZE && session->columns == 0) {
        session->columns = moment->columns;
        session->rows = moment->rows;
    }
    if (session->take)
        session->take(session->context, moment);
}

static bool decode(struct session *session, enum line_type type, struct span data)
{
    if (type == LINE_START || type == LINE_REQUEST)
        return take_target(session, type, data);
    if (type == LINE_END || type == LINE_LIMIT)
        return keep(session, type == LINE_END ? &session->outcome : &session->lack, data);
    if (type == LINE_OMITTED) {
        if (!span_to_uint(span_cut(&data, ' '), UINT64_MAX, &session->omitted))
            session->alteration = "the count of the bytes that it lacks is no number";
        return true;
    }
    if (!session->decoder && !(session->decoder = calloc(1, sizeof *session->decoder)))
        return false;
    session->decoder->take = on_moment;
    session->decoder->context = session;
    // The server's answers are no longer kept, so input may rightly come without one.
    session->decoder->spdy.lacks_answers = session->has_limit;
    if (type == LINE_PROTOCOL)
        decoder_choose(session->decoder, data);
    else if (type == LINE_STATUS)
        decoder_add_status(session->decoder, data);
    else
        decoder_feed(session->decoder, type == LINE_INPUT ? FROM_CALLER : FROM_SERVER, session->micros, data);
    return !session->decoder->status.failed && !session->decoder->resizes.failed;
}

bool session_take_line(struct session *session, const struct stored_line *line, EVP_PKEY *key,
                       struct buf *text)
{
    AUTO_BUF struct buf stored = {0};
    AUTO_BUF struct buf opened = {0};
    session->next_number++;
    if (session->ended) {
        session->alteration = "lines follow its last line";
        return true;
    }
    size_t head_len = stored_line_write(text, line);
    if (text->failed || (line->head.number == 0 && !begin(session, &line->head, key)) ||
        !EVP_DigestUpdate(session->digest, text->data, text->len))
        return false;
    session->micros = MAX(session->micros, line->head.micros);
    session->ended = line->head.type == LINE_END;
    session->was_opened |= line->head.type == LINE_PROTOCOL;
    if (line->head.type == LINE_PROTOCOL)
        session->opened_micros = session->micros;
    session->has_limit |= line->head.type == LINE_LIMIT;
    session->is_partial |= session->has_limit;

    // After a line that cannot be read, the frames of the protocol are lost.
    if (session->locked || session->alteration)
        return true;
    if (!base64_decode(line->data, &stored))
        session->alteration = "a line's data is not base64";
    else if (session->cipher && !unseal_line(session->cipher, line->head.number,
                                             span_head(buf_span(text), head_len), buf_span(&stored), &opened))
        session->alteration = "a line's seal is broken";
    else
        return decode(session, line->head.type, buf_span(session->cipher ? &opened : &stored));
    return !stored.failed && !opened.failed;
}

static bool asked_for(const struct session *session, const char *parameter)
{
    AUTO_BUF struct buf value = {0};
    struct span query = target_query(buf_span(&session->target));
    // The second form is the API server's.
    return query_next(&query, parameter, true, &value) &&
           (span_is(buf_span(&value), "1") || (!session->has_lines && span_is(buf_span(&value), "true")));
}

bool session_has_terminal(const struct session *session)
{
    return asked_for(session, "tty");
}

// From v4 on, the server ends with a Kubernetes Status. The versions before it send a text if it failed.
static bool take_status(struct session *session, struct span text)
{
    AUTO_JSON cJSON *status = json_parse(span_trim(text));
    int code = exec_status_exit_code(text);
    if (code != EXIT_CODE_UNKNOWN)
        session->exit_code = code;
    return code != EXIT_CODE_UNKNOWN || session->failure ||
           keep(session, &session->failure, status ? span_of(json_get_string(status, "message")) : text);
}

void session_close(struct session *session)
{
    if (session->decoder) {
        decoder_finish(session->decoder);
        session->doubt = session->decoder->sink.doubt;
        if (!take_status(session, buf_span(&session->decoder->status)))
            session->doubt = "memory ran out";
        buf_free(&session->decoder->status);
        if (!session->doubt && session->decoder->had_input && !asked_for(session, "input"))
            session->doubt = "the caller sent input without having asked to, which the server drops";
    }
    if (session->digest)
        sha256_finish(session->digest, session->sha256);
    free(session->decoder);
    EVP_MD_CTX_free(session->digest);
    EVP_CIPHER_CTX_free(session->cipher);
    session->decoder = NULL;
    session->digest = NULL;
    session->cipher = NULL;
}

void session_free(struct session *session)
{
    session_close(session);
    buf_free(&session->target);
    buf_free(&session->kept.extents);
    arena_free(&session->arena);
    free(session);
}

bool session_matches_digest(const struct session *session)
{
    return !session->alteration && session->expected_sha256 &&
           strcmp(session->sha256, session->expected_sha256) == 0;
}

const char *session_alteration(const struct session *session)
{
    if (session->alteration || !session->expected_sha256 || session_matches_digest(session) ||
        (session->awaits_rest && !session->ended))
        return session->alteration;
    return session->ended ? "its SHA-256 is not the one in its audit event"
                          : "it ends early, and its SHA-256 is not the one in its audit event";
}

enum integrity session_integrity(const struct session *session)
{
    if (!session->has_lines && session->has_state)
        return session->state;
    // Only the last event of a gate of 0.2.0 says whether it recorded.
    if (!session->has_lines)
        return session->names_recording || (session->has_gate_event && !session->has_last_event)
                   ? INTEGRITY_MISSING
                   : INTEGRITY_UNRECORDED;
    if (session_alteration(session))
        return INTEGRITY_ALTERED;
    if (session->is_partial || (session_matches_digest(session) && !session->ended))
        return INTEGRITY_PARTIAL;
    return !session->ended            ? INTEGRITY_UNFINISHED
           : session->expected_sha256 ? INTEGRITY_VERIFIED
                                      : INTEGRITY_UNVERIFIED;
}

void session_write_command(struct buf *out, const struct session *session)
{
    struct span subresource = session_label(session, LABEL_SUBRESOURCE);
    if (!span_is(subresource, "attach") && !span_is(subresource, "portforward"))
        query_write_command(out, target_query(buf_span(&session->target)), "command", true);
}

bool session_is_sound(const struct session *session)
{
    return session_integrity(session) != INTEGRITY_ALTERED && !session->doubt;
}

bool session_is_whole(const struct session *session)
{
    return session_integrity(session) <= INTEGRITY_UNVERIFIED && !session->doubt;
}

bool session_was_cut(const struct session *session)
{
    struct span outcome = span_of(session->outcome);
    return session->was_opened && outcome.len > 0 && !span_is(outcome, outcomes[OUTCOME_OK].label) &&
           !span_is(outcome, outcomes[OUTCOME_CALLER_LEFT].label);
}

// The path is /exec/NAMESPACE/POD/CONTAINER, and may have the pod's UID before the container.
struct span session_container(const struct session *session)
{
    struct span query = buf_span(&session->target), path = span_cut(&query, '?'), last = SPAN("");
    size_t count = 0;
    for (; path.len > 0; count++)
        last = span_cut(&path, '/');
    return count > 4 ? last : SPAN("");
}

struct span session_person(const struct session *session)
{
    return session->person ? span_of(session->person) : session_label(session, LABEL_USER);
}

// A session that no gate saw may have been on any node.
bool session_may_be_selected(const struct session *session, const struct selection *selection)
{
    return span_starts_with(span_of(session->id), span_of(selection->id)) &&
           selection_has_time(selection, session_time(session)) &&
           (!session->labels[LABEL_NODE] ||
            selection_has_node(selection, session_label(session, LABEL_NODE))) &&
           selection_has_pod(selection, session_label(session, LABEL_NAMESPACE),
                             session_label(session, LABEL_POD));
}

bool session_is_selected(const struct session *session, const struct selection *selection)
{
    return session_may_be_selected(session, selection) &&
           selection_has_user(selection, session_label(session, LABEL_USER), session->users);
}
