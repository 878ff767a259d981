// For every path of PATH_SIZE bytes, the decoder stays within its buffers. If it accepts the path, what is
// written upstream is accepted too, and has the same segments.
#include "lib/policy/match.h"
#include "proof.h"

static void prove_same(const struct path *first, const struct path *second)
{
    PROVE(first->count == second->count && first->trailing_slash == second->trailing_slash);
    size_t i = nondet_size();
    PROVE(i >= first->count || span_equal(first->segments[i], second->segments[i]));
}

int main(void)
{
    char text[PATH_SIZE], decoded[PATH_SIZE + 1];
    struct path path = {.decoded = {decoded, 0, sizeof decoded}};
    struct refusal refusal = {0};
    if (!path_parse(&path, (struct span){text, sizeof text}, &refusal))
        return 0;

#ifdef ROUND_TRIP
    char written[3 * PATH_SIZE], decoded_again[3 * PATH_SIZE];
    struct buf upstream = {written, 0, sizeof written};
    struct path again = {.decoded = {decoded_again, 0, sizeof decoded_again}};
    // A route that passes the whole path on, either as it is or through a pattern.
    struct part rest = {PART_REST, SPAN("p")};
    struct route_path form = {.pattern = {"/{p...}", &rest, 1}, .upstream = {"/{p...}", &rest, 1}};
    struct route route = {.is_observe_only = path.count == 0 || nondet_bool()};
    match_write_upstream_path(
        &upstream, &(struct match){&route, &form, {path.segments, path.count, path.trailing_slash}});
    PROVE(path_parse(&again, buf_span(&upstream), &refusal));
    prove_same(&path, &again);
#endif
    return 0;
}
