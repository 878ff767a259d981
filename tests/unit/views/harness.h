// Runs views for the tests. The assertions take ' for ", which keeps the fixtures readable.
#pragma once

#include "gate/views/view.h"
#include "lib/base/json.h"
#include "unit.h"

#define POD_LIST(items) "{'kind':'PodList','apiVersion':'v1','metadata':{},'items':[" items "]}\n"
#define PICK(array) ((array)[random_below(COUNT_OF(array))])

// With the annotation prefixes "keep.io/" and "kubectl.".
struct view_options options_for(enum view_kind kind, const char *namespace);
void add_unquoted(struct buf *out, const char *text);

void random_seed(int seed);
size_t random_below(size_t limit);

// Feeds pieces of random lengths up to `longest`. Returns the view's error, or NULL.
const char *run_view(struct view_options options, struct span input, size_t longest, struct buf *out);
// Requires success, and the same output for several splits and through gzip.
void run_view_every_way(struct view_options options, struct span input, struct buf *out);

// Has several views, of this namespace and of others, read one growing snapshot of the input at random paces.
// Each that stays to the end must give what it gives alone.
void run_views_on_a_snapshot(struct view_options options, struct span input);

void assert_view(struct view_options options, const char *input, const char *expected);
// Also requires that the output is broken.
void assert_refused(struct view_options options, const char *input, const char *error_part);
