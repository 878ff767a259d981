// Readers that share one snapshot, as the relay's do: each has its own cursor and its own view.
#include "gate/relay/snapshot_body.h"
#include "harness.h"

enum habit {
    STEADY,  // reads whenever its turn comes
    LEAVING, // goes away when about half of the body has arrived
    STALLED, // reads nothing until the body is whole, like one that comes late
};

struct reader {
    const char *namespace; // NULL for that of the test
    enum habit habit;
    struct view_options options;
    struct view *view;
    struct snapshot_cursor cursor;
    struct buf out;
};

// False once it has caught up.
static bool read_once(struct reader *reader, struct snapshot_body *body, bool is_whole)
{
    struct span piece = is_whole && reader->options.kind == VIEW_TENANT_METRICS
                            ? snapshot_body_sift(body, &reader->cursor, reader->options.namespace)
                            : snapshot_body_read(body, &reader->cursor);
    if (!view_feed(reader->view, piece, &reader->out))
        ck_abort_msg("%s", view_error(reader->view));
    return piece.len > 0;
}

static void leave(struct reader *reader)
{
    view_free(reader->view);
    reader->view = NULL;
    buf_free(&reader->out);
}

// The last reader frees the blocks behind it, as it does for a body that is too large to keep.
static void read_to_the_end(struct reader *reader, struct snapshot_body *body, struct span input,
                            bool is_last)
{
    while (read_once(reader, body, true))
        if (is_last)
            snapshot_body_drop_read(body, &reader->cursor);
    ck_assert(view_finish(reader->view, &reader->out));

    AUTO_BUF struct buf alone = {0};
    ck_assert_pstr_eq(run_view(reader->options, input, 4 * input.len, &alone), NULL);
    ck_assert(span_equal(buf_span(&reader->out), buf_span(&alone)));
}

void run_views_on_a_snapshot(struct view_options options, struct span input)
{
    static const size_t longest_arrivals[] = {100, 5000, 3 * SNAPSHOT_BLOCK_SIZE};
    struct reader readers[] = {{.habit = LEAVING},
                               {.habit = STEADY},
                               {.namespace = "b", .habit = STEADY},
                               {.namespace = "aa", .habit = STALLED},
                               {.habit = STALLED}};
    for (struct reader *reader = readers; reader < readers + COUNT_OF(readers); reader++) {
        reader->options = options;
        reader->options.namespace = reader->namespace ? span_of(reader->namespace) : options.namespace;
        ck_assert((reader->view = view_new(&reader->options)));
    }

    struct snapshot_body body = {0};
    size_t longest = PICK(longest_arrivals);
    for (struct span rest = input; rest.len > 0;) {
        struct span arrival = span_head(rest, random_below(longest + 1));
        if (!snapshot_body_add(&body, arrival))
            ck_abort_msg("out of memory");
        rest = span_skip(rest, arrival.len);
        for (size_t turns = random_below(2 * COUNT_OF(readers)); turns > 0; turns--) {
            struct reader *reader = &PICK(readers);
            if (reader->habit == LEAVING && rest.len < input.len / 2)
                leave(reader);
            else if (reader->habit != STALLED)
                read_once(reader, &body, false);
        }
    }

    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        if (readers[i].habit != LEAVING)
            read_to_the_end(&readers[i], &body, input, i + 1 == COUNT_OF(readers));
        leave(&readers[i]);
    }
    snapshot_body_free(&body);
}
