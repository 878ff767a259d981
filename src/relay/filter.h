// Puts a view between the upstream's answer and the reply: checks that the answer is what the view reads, and
// gives the view's output a head of its own. The filter owns the view and its output, until filter_close.
#pragma once

#include "base/error.h"
#include "relay/reply.h"
#include "views/view.h"

// Zeroed memory is a closed filter.
struct filter {
    const struct view_options *options;
    struct view *view;
    struct buf output;
};

// In both, any other outcome than OK comes with an error. Feeding sends nothing yet.
enum outcome filter_open(struct filter *filter, const struct view_options *options, const struct head *answer,
                         struct error *error);
enum outcome filter_feed(struct filter *filter, struct span input, bool is_last, struct error *error);
// Sends the output so far. The head waits for a good amount of it, so that most failures can still be a 502.
// `age` is empty unless the answer is reused.
void filter_send(struct filter *filter, struct reply *reply, struct span age, bool is_last);
size_t filter_memory(const struct filter *filter);
void filter_close(struct filter *filter);
