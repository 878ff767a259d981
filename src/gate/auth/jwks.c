#include "gate/auth/jwks.h"

#include "lib/base/backoff.h"
#include "lib/base/log.h"
#include "lib/http/transfer.h"
#include "lib/net/loop.h"

#include <stdlib.h>

#define REFRESH_INTERVAL HOUR
#define BACKOFF ((struct backoff){MINUTE, 5 * MINUTE})
// However many tokens name an unknown key.
#define SHORTEST_INTERVAL (5 * SECOND)
#define FETCH_TIMEOUT (5 * SECOND)
// The Date header has whole seconds, and is a little old when it arrives.
#define DATE_MARGIN (FETCH_TIMEOUT + SECOND)
#define NOTABLE_SKEW MINUTE

struct jwks {
    struct remote *api;
    struct key_set keys;
    struct timer *next_fetch;
    struct transfer *transfer;
    int64_t fetched_at;
    bool failing;
    unsigned attempts;           // since the last that succeeded
    int64_t server_clock_offset; // the API server's time less loop_now(), or 0 if it has never said
};

int64_t jwks_now(const struct jwks *jwks)
{
    int64_t own = clock_wall_micros() / 1000;
    return jwks->server_clock_offset != 0 ? MIN(own, loop_now() + jwks->server_clock_offset + DATE_MARGIN)
                                          : own;
}

static void note_server_clock(struct jwks *jwks, int64_t date)
{
    jwks->server_clock_offset = date * SECOND - loop_now();
    int64_t lead = clock_wall_micros() / 1000 - date * SECOND;
    if (lead > NOTABLE_SKEW)
        log_warning(
            "this node's clock is %lld s ahead of the API server's, whose time now judges tokens; set it right",
            (long long)(lead / SECOND));
}

static void on_fetched(void *context, const struct transfer_result *result)
{
    struct jwks *jwks = context;
    struct key_set keys = {0};
    bool good = result->status == 200 && key_set_parse(&keys, result->body);
    if (result->date > 0)
        note_server_clock(jwks, result->date);
    if (good) {
        key_set_free(&jwks->keys);
        jwks->keys = keys;
    } else if (!jwks->failing && result->status != 0) {
        log_warning(
            "cannot read the cluster's signing keys: %s answered %d; tokens that no known key signed share "
            "--unverified-token-qps",
            JWKS_PATH, result->status);
    }
    jwks->failing = !good && (jwks->failing || result->status != 0);
    jwks->transfer = NULL;
    jwks->attempts = good ? 0 : jwks->attempts;
    timer_start(jwks->next_fetch, good ? REFRESH_INTERVAL : backoff_pause(BACKOFF, jwks->attempts, 0));
}

static void fetch_keys(void *context)
{
    struct jwks *jwks = context;
    const struct transfer_request request = {
        .path = SPAN(JWKS_PATH),
        .accept = JWKS_MEDIA_TYPE,
        .timeout = FETCH_TIMEOUT,
        .size_limit = JWKS_SIZE_LIMIT,
    };
    if (jwks->transfer)
        return;
    jwks->fetched_at = loop_now();
    timer_start(jwks->next_fetch, backoff_pause(BACKOFF, ++jwks->attempts, 0));
    jwks->transfer = transfer_start(jwks->api, &request, on_fetched, jwks);
}

struct jwks *jwks_new(struct remote *api)
{
    struct jwks *jwks = calloc(1, sizeof *jwks);
    if (!jwks || !(jwks->next_fetch = timer_new(fetch_keys, jwks))) {
        free(jwks);
        return NULL;
    }
    jwks->api = api;
    fetch_keys(jwks);
    return jwks;
}

void jwks_free(struct jwks *jwks)
{
    if (!jwks)
        return;
    transfer_cancel(jwks->transfer);
    timer_free(jwks->next_fetch);
    key_set_free(&jwks->keys);
    free(jwks);
}

enum token_standing jwks_screen(struct jwks *jwks, struct span token)
{
    enum token_standing standing = token_screen(&jwks->keys, token, jwks_now(jwks) / SECOND);
    if (standing == TOKEN_UNKNOWN_KEY && !jwks->transfer)
        timer_start(jwks->next_fetch, jwks->fetched_at + SHORTEST_INTERVAL - loop_now());
    return standing;
}

size_t jwks_key_count(const struct jwks *jwks)
{
    return jwks->keys.count;
}
