#include "tools/session/session.h"

#include "lib/base/base64.h"
#include "lib/base/log.h"
#include "lib/formats/event.h"
#include "tools/logs/target.h"
#include "tools/output/text.h"
#include "tools/session/unseal.h"

#include <stdlib.h>

#define NUMBER_LIMIT (UINT64_C(1) << 53) // a JSON reader keeps every whole number up to this

const char *const integrity_names[INTEGRITY_COUNT] = {"verified", "unverified", "unfinished", "altered",
                                                      "missing"};

bool is_audit_id(struct span id)
{
    for (size_t i = 0; i < id.len; i++)
        if (!span_has(SPAN("0123456789abcdef-"), id.ptr[i]))
            return false;
    return id.len == AUDIT_ID_SIZE - 1;
}

bool is_recording_line(const cJSON *json)
{
    return json_get_string(json, "recording") && json_get_member(json, "line");
}

// Some log stores turn every value into a string.
static bool read_number(const cJSON *json, const char *name, uint64_t *value)
{
    const cJSON *number = json_get_member(json, name);
    if (!cJSON_IsNumber(number))
        return span_to_uint(span_of(cJSON_GetStringValue(number)), NUMBER_LIMIT, value);
    if (!(number->valuedouble >= 0 && number->valuedouble <= (double)NUMBER_LIMIT))
        return false;
    *value = (uint64_t)number->valuedouble;
    return (double)*value == number->valuedouble;
}

bool stored_line_read(const cJSON *json, struct stored_line *line)
{
    struct recording_line *head = &line->head;
    const char *data = json_get_string(json, "data");
    *line =
        (struct stored_line){.head.id = span_of(json_get_string(json, "recording")), .data = span_of(data)};
    while (head->type < LINE_TYPE_COUNT && !json_string_is(json, "type", line_type_names[head->type]))
        head->type++;
    for (enum label label = 0; head->type == LINE_START && label < LABEL_COUNT; label++)
        head->labels[label] = span_of(json_get_string(json, label_names[label]));
    return data && !span_has(line->data, '"') && !span_has(line->data, '\\') && !span_has(line->data, '\n') &&
           is_audit_id(head->id) && head->type < LINE_TYPE_COUNT &&
           read_number(json, "line", &head->number) && read_number(json, "micros", &head->micros) &&
           (head->type == LINE_START) == (head->number == 0) &&
           (head->type != LINE_START || (read_number(json, "version", &head->version) && head->version >= 1 &&
                                         head->version <= RECORDING_VERSION));
}

size_t stored_line_write(struct buf *out, const struct stored_line *line)
{
    line_write_head(out, &line->head);
    size_t head_len = out->len;
    buf_add(out, line->data);
    buf_add_text(out, LINE_TAIL);
    return head_len;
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
    if (!time_parse(head->labels[LABEL_TIME], &session->time))
        session->alteration = "its first line has no valid time";
    if (head->labels[LABEL_SEALED_KEY].len > 0) {
        if (key && base64_decode(head->labels[LABEL_SEALED_KEY], &envelope))
            session->cipher = unseal_begin(key, buf_span(&envelope));
        session->locked = !session->cipher;
    }
    return (session->digest = EVP_MD_CTX_new()) && EVP_DigestInit_ex2(session->digest, EVP_sha256(), NULL);
}

static bool decode(struct session *session, enum line_type type, struct span data, moment_fn *take)
{
    if (type == LINE_START || type == LINE_END)
        return keep(session, type == LINE_START ? &session->target : &session->outcome, data);
    if (!session->decoder && !(session->decoder = calloc(1, sizeof *session->decoder)))
        return false;
    session->decoder->take = take;
    session->decoder->context = session;
    if (type == LINE_PROTOCOL)
        decoder_choose(session->decoder, data);
    else
        decoder_feed(session->decoder, type == LINE_INPUT ? FROM_CALLER : FROM_SERVER, session->micros, data);
    return true;
}

bool session_take_line(struct session *session, const struct stored_line *line, EVP_PKEY *key,
                       moment_fn *take)
{
    AUTO_BUF struct buf text = {0};
    AUTO_BUF struct buf stored = {0};
    AUTO_BUF struct buf opened = {0};
    session->next_number++;
    if (session->ended) {
        session->alteration = "lines follow its last line";
        return true;
    }
    size_t head_len = stored_line_write(&text, line);
    if (text.failed || (line->head.number == 0 && !begin(session, &line->head, key)) ||
        !EVP_DigestUpdate(session->digest, text.data, text.len))
        return false;
    session->micros = MAX(session->micros, line->head.micros);
    session->ended = line->head.type == LINE_END;

    // After a line that cannot be read, the frames of the protocol are lost.
    if (session->locked || session->alteration)
        return true;
    if (!base64_decode(line->data, &stored))
        session->alteration = "a line's data is not base64";
    else if (session->cipher &&
             !unseal_line(session->cipher, line->head.number, span_head(buf_span(&text), head_len),
                          buf_span(&stored), &opened))
        session->alteration = "a line's seal is broken";
    else
        return decode(session, line->head.type, buf_span(session->cipher ? &opened : &stored), take);
    return !stored.failed && !opened.failed;
}

static bool asked_for(const struct session *session, const char *parameter)
{
    AUTO_BUF struct buf value = {0};
    struct span query = target_query(span_of(session->target));
    return query_next(&query, parameter, true, &value) && span_is(buf_span(&value), "1");
}

bool session_has_terminal(const struct session *session)
{
    return asked_for(session, "tty");
}

void session_close(struct session *session)
{
    if (session->decoder) {
        decoder_finish(session->decoder);
        session->exit_code = session->decoder->exit_code;
        session->doubt = session->decoder->sink.doubt;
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
    arena_free(&session->arena);
    free(session);
}

static const char *alteration_of(const struct session *session)
{
    if (session->alteration || !session->expected_sha256 ||
        strcmp(session->sha256, session->expected_sha256) == 0)
        return session->alteration;
    return session->ended ? "its SHA-256 is not the one in its audit event"
                          : "it ends early, and its SHA-256 is not the one in its audit event";
}

enum integrity session_integrity(const struct session *session)
{
    if (!session->has_lines)
        return INTEGRITY_MISSING;
    if (alteration_of(session))
        return INTEGRITY_ALTERED;
    return session->expected_sha256 ? INTEGRITY_VERIFIED
           : session->ended         ? INTEGRITY_UNVERIFIED
                                    : INTEGRITY_UNFINISHED;
}

void session_write_command(struct buf *out, const struct session *session)
{
    if (!span_is(span_of(session->labels[LABEL_SUBRESOURCE]), "attach"))
        query_write_command(out, target_query(span_of(session->target)), "command", true);
}

bool session_is_sound(const struct session *session)
{
    return session_integrity(session) != INTEGRITY_ALTERED && !session->doubt;
}

void session_write_remarks(struct buf *out, const struct session *session)
{
    enum integrity integrity = session_integrity(session);
    const struct {
        bool applies;
        const char *remark, *detail;
    } remarks[] = {
        {integrity == INTEGRITY_ALTERED, "was altered or shortened", alteration_of(session)},
        {integrity == INTEGRITY_UNVERIFIED, "is not verified",
         "give the gate's audit log too, which has its SHA-256"},
        {integrity == INTEGRITY_UNFINISHED, "is unfinished and not verified",
         "the session still runs, the gate was killed, or the file was cut"},
        {session->recording_error != NULL, "was ended by the gate", session->recording_error},
        {session->locked, "is sealed", "--key must name the private key that it was sealed to"},
        {session->doubt != NULL, "may not show exactly what ran", session->doubt},
    };
    for (size_t i = 0; i < COUNT_OF(remarks); i++) {
        if (!remarks[i].applies)
            continue;
        buf_printf(out, "the recording %s %s: ", session->id, remarks[i].remark);
        log_write_printable(out, span_of(remarks[i].detail));
        buf_add_char(out, '\n');
    }
}
