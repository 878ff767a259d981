#include "gate/auth/naming.h"

#define NAMING_TIMEOUT (SECOND * 9 / 10)
#define ANSWER_SIZE_LIMIT (2 * IDENTITY_SIZE_LIMIT)
#define CANDIDATES_SIZE_LIMIT KIB

void naming_read_answer(struct naming *naming, struct span body)
{
    AUTO_JSON cJSON *answer = json_parse_strict(body);
    naming->result = "unknown";
    if (json_string_is(answer, "naming", "unasked")) {
        naming->result = "unasked";
    } else if (json_string_is(answer, "naming", "ambiguous")) {
        naming->result = "ambiguous";
        buf_add(&naming->candidates,
                span_head(span_of(json_get_string(answer, "candidates")), CANDIDATES_SIZE_LIMIT));
    } else if (json_string_is(answer, "naming", "named") &&
               (naming->person = identity_from_user_info(json_get_object(answer, "user")))) {
        naming->result = "named";
    }
}

static void on_answer(void *context, const struct transfer_result *result)
{
    struct naming *naming = context;
    naming->transfer = NULL;
    collector_note_result(naming->collector, result, "name a session");
    naming_read_answer(naming, result->status == 200 ? result->body : SPAN(""));
    naming->done(naming);
}

void naming_start(struct naming *naming, struct collector_link *collector, struct party *party,
                  const char *audit_id, struct span target)
{
    AUTO_BUF struct buf question = {0};
    buf_add_char(&question, '{');
    json_write_member(&question, "id", span_of(audit_id));
    json_write_member(&question, "uri", target);
    buf_add_char(&question, '}');
    const struct transfer_request request = {.path = SPAN(COLLECTOR_PATH "/names"),
                                             .body = buf_span(&question),
                                             .timeout = NAMING_TIMEOUT,
                                             .size_limit = ANSWER_SIZE_LIMIT,
                                             .party = party};
    naming->collector = collector;
    if (!question.failed && !collector->is_silent &&
        (naming->transfer = transfer_start(collector->remote, &request, on_answer, naming)))
        return;
    naming_read_answer(naming, SPAN(""));
    naming->done(naming);
}

void naming_cancel(struct naming *naming)
{
    transfer_cancel(naming->transfer);
    naming->transfer = NULL;
}

void naming_free(struct naming *naming)
{
    naming_cancel(naming);
    identity_unref(naming->person);
    buf_free(&naming->candidates);
}
