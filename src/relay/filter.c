#include "relay/filter.h"

#define OUTPUT_BEFORE_HEAD (32 * KIB)

enum outcome filter_open(struct filter *filter, const struct view_options *options, const struct head *answer,
                         struct error *error)
{
    struct span content_type = head_get(answer, HEADER_CONTENT_TYPE);
    struct span media_type = span_trim(span_cut(&content_type, ';'));
    filter->options = options;
    if (answer->status != 200) {
        error_set(error, "its status is %d", answer->status);
        return OUTCOME_VIEW_FAILED;
    }
    if (!span_equal_fold(media_type, span_of(view_types[options->kind].input_media_type)) ||
        head_has(answer, HEADER_CONTENT_ENCODING)) {
        error_set(error, "it is not in the format that was asked for");
        return OUTCOME_VIEW_FAILED;
    }
    filter->view = view_new(options);
    return filter->view ? OUTCOME_OK : OUTCOME_OUT_OF_MEMORY;
}

enum outcome filter_feed(struct filter *filter, struct span input, bool is_last, struct error *error)
{
    if (is_last ? view_finish(filter->view, &filter->output)
                : view_feed(filter->view, input, &filter->output))
        return OUTCOME_OK;
    error_set(error, "%s", view_error(filter->view));
    return OUTCOME_VIEW_FAILED;
}

void filter_send(struct filter *filter, struct reply *reply, struct span age, bool is_last)
{
    if (reply->status == 0 && !is_last && filter->output.len < OUTPUT_BEFORE_HEAD)
        return;
    if (reply->status == 0) {
        struct head response;
        head_reset(&response);
        response.status = 200;
        response.length = is_last ? (int64_t)filter->output.len : LENGTH_UNKNOWN;
        head_add(&response, HEADER_CONTENT_TYPE,
                 span_of(view_types[filter->options->kind].output_content_type));
        head_add(&response, HEADER_VARY, header_types[HEADER_ACCEPT_ENCODING].name);
        if (filter->options->gzip)
            head_add(&response, HEADER_CONTENT_ENCODING, SPAN("gzip"));
        if (age.len > 0)
            head_add(&response, HEADER_AGE, age);
        reply_start(reply, &response);
    }
    reply_write(reply, buf_span(&filter->output));
    buf_clear(&filter->output);
}

size_t filter_memory(const struct filter *filter)
{
    return filter->view ? view_memory(filter->view) + filter->output.capacity : 0;
}

void filter_close(struct filter *filter)
{
    view_free(filter->view);
    buf_free(&filter->output);
    *filter = (struct filter){0};
}
