// Puts a view between the upstream's answer and the reply: checks that the answer is what the view reads, and
// gives the view's output a head of its own. The sender owns the view and its output, until
// view_sender_close.
#pragma once

#include "gate/relay/reply.h"
#include "gate/views/view.h"
#include "lib/base/error.h"

// Zeroed memory is a closed sender.
struct view_sender {
    const struct view_options *options;
    struct view *view;
    struct buf output;
};

// In both, any other outcome than OK comes with an error. Feeding sends nothing yet.
enum outcome view_sender_open(struct view_sender *sender, const struct view_options *options,
                              const struct head *answer, struct error *error);
enum outcome view_sender_feed(struct view_sender *sender, struct span input, bool is_last,
                              struct error *error);
// Sends the output so far. The head waits for a good amount of it, so that most failures can still be a 502.
// `age` is empty unless the answer is reused.
void view_sender_send(struct view_sender *sender, struct reply *reply, struct span age, bool is_last);
// In place of feeding and sending: the whole output of the same view of the same answer.
void view_sender_send_finished(const struct view_sender *sender, struct reply *reply, struct span age,
                               struct span view);
size_t view_sender_memory(const struct view_sender *sender);
void view_sender_close(struct view_sender *sender);
