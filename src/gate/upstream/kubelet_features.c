#include "gate/upstream/kubelet_features.h"

#include "lib/base/backoff.h"
#include "lib/base/log.h"
#include "lib/http/transfer.h"
#include "lib/net/loop.h"

#include <stdlib.h>

#define REFRESH_INTERVAL (5 * MINUTE)
#define BACKOFF ((struct backoff){2 * SECOND, 10 * SECOND})
#define FETCH_TIMEOUT (10 * SECOND)
#define METRICS_SIZE_LIMIT (8 * MIB)
#define SERIES "kubernetes_feature_enabled{name=\""

// A kubelet lists every feature that it has, so one that is missing is off too.
static void read_features(struct kubelet_features *features, struct span metrics)
{
    static const char *const starts[FEATURE_COUNT] = {
        [FEATURE_FINE_GRAINED] = SERIES "KubeletFineGrainedAuthz\"",
        [FEATURE_FLAGZ] = SERIES "ComponentFlagz\"",
        [FEATURE_STATUSZ] = SERIES "ComponentStatusz\"",
        [FEATURE_ALLOCATED_PODS] = SERIES "KubeletAllocatedPodsEndpoint\"",
    };
    for (size_t feature = FEATURE_NONE + 1; feature < FEATURE_COUNT; feature++) {
        features->is_off[feature] = true;
        for (struct span rest = metrics; rest.len > 0;) {
            struct span line = span_cut(&rest, '\n');
            if (span_starts_with(line, span_of(starts[feature])) && span_ends_with(line, SPAN("} 1")))
                features->is_off[feature] = false;
        }
    }
}

static void on_fetched(void *context, const struct transfer_result *result)
{
    struct kubelet_features *features = context;
    if (result->status == 200 && span_contains(result->body, SPAN(SERIES)))
        read_features(features, result->body);
    else
        log_often(
            "--observe-only: cannot read the kubelet's feature gates from its /metrics (status %d), for which "
            "the gate needs get nodes/metrics",
            result->status);
    features->transfer = NULL;
    features->failures = result->status == 200 ? 0 : features->failures + 1;
    timer_start(features->next_fetch,
                features->failures == 0 ? REFRESH_INTERVAL : backoff_pause(BACKOFF, features->failures, 0));
}

static void fetch_features(void *context)
{
    struct kubelet_features *features = context;
    const struct transfer_request request = {.path = SPAN("/metrics"),
                                             .accept = "text/plain",
                                             .timeout = FETCH_TIMEOUT,
                                             .size_limit = METRICS_SIZE_LIMIT};
    if (!(features->transfer = transfer_start(features->kubelet, &request, on_fetched, features)))
        timer_start(features->next_fetch, backoff_pause(BACKOFF, ++features->failures, 0));
}

struct kubelet_features *kubelet_features_new(struct remote *kubelet)
{
    struct kubelet_features *features = calloc(1, sizeof *features);
    if (!features || !(features->next_fetch = timer_new(fetch_features, features))) {
        free(features);
        return NULL;
    }
    features->kubelet = kubelet;
    timer_start(features->next_fetch, 0);
    return features;
}

void kubelet_features_free(struct kubelet_features *features)
{
    if (!features)
        return;
    transfer_cancel(features->transfer);
    timer_free(features->next_fetch);
    free(features);
}
