#include "gate/relay/view_sender.h"

#include "gate/views/device_list.h"

#define OUTPUT_BEFORE_HEAD (32 * KIB)

enum outcome view_sender_open(struct view_sender *sender, const struct view_options *options,
                              const struct head *answer, struct error *error)
{
    struct span content_type = head_get(answer, HEADER_CONTENT_TYPE);
    struct span media_type = span_trim(span_cut(&content_type, ';'));
    sender->options = options;
    if (answer->status != 200) {
        error_set(error, "its status is %d", answer->status);
        return OUTCOME_VIEW_FAILED;
    }
    if (!span_equal_fold(media_type, span_of(view_types[options->kind].input_media_type)) ||
        head_has(answer, HEADER_CONTENT_ENCODING)) {
        error_set(error, "it is not in the format that was asked for");
        return OUTCOME_VIEW_FAILED;
    }
    sender->view = view_new(options);
    return sender->view ? OUTCOME_OK : OUTCOME_OUT_OF_MEMORY;
}

enum outcome view_sender_feed(struct view_sender *sender, struct span input, bool is_last,
                              struct error *error)
{
    if (is_last ? view_finish(sender->view, &sender->output)
                : view_feed(sender->view, input, &sender->output))
        return OUTCOME_OK;
    error_set(error, "%s", view_error(sender->view));
    return view_error(sender->view) == no_such_device ? OUTCOME_UNKNOWN_POD : OUTCOME_VIEW_FAILED;
}

static void start_reply(const struct view_sender *sender, struct reply *reply, struct span age,
                        int64_t length)
{
    struct head response = ANSWER_HEAD(200, length);
    head_add(&response, HEADER_CONTENT_TYPE, span_of(view_types[sender->options->kind].output_content_type));
    head_add(&response, HEADER_VARY, header_types[HEADER_ACCEPT_ENCODING].name);
    if (sender->options->gzip)
        head_add(&response, HEADER_CONTENT_ENCODING, SPAN("gzip"));
    if (age.len > 0)
        head_add(&response, HEADER_AGE, age);
    reply_start(reply, &response);
}

void view_sender_send(struct view_sender *sender, struct reply *reply, struct span age, bool is_last)
{
    if (reply->status == 0 && !is_last && sender->output.len < OUTPUT_BEFORE_HEAD)
        return;
    if (reply->status == 0)
        start_reply(sender, reply, age, is_last ? (int64_t)sender->output.len : LENGTH_UNKNOWN);
    reply_write(reply, buf_span(&sender->output));
    buf_clear(&sender->output);
}

void view_sender_send_finished(const struct view_sender *sender, struct reply *reply, struct span age,
                               struct span view)
{
    start_reply(sender, reply, age, (int64_t)view.len);
    reply_write(reply, view);
}

size_t view_sender_memory(const struct view_sender *sender)
{
    return sender->view ? view_memory(sender->view) + sender->output.capacity : 0;
}

void view_sender_close(struct view_sender *sender)
{
    view_free(sender->view);
    buf_free(&sender->output);
    *sender = (struct view_sender){0};
}
