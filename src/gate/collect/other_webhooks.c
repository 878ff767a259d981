#include "gate/collect/other_webhooks.h"

#include "gate/kube/list_watch.h"
#include "lib/base/clock.h"
#include "lib/base/table.h"

#include <stdlib.h>

#define LONGEST_TIMEOUT (30 * SECOND)

// Only those that sessions pass through are kept.
struct configuration {
    struct table_entry entry;
    int64_t timeout;
    uint64_t listing;
};

struct other_webhooks {
    struct object_store store;
    struct list_watch *follower;
    struct table configurations;
};

static bool has_entry_starting(const cJSON *rule, const char *list, struct span start)
{
    const cJSON *entry;
    cJSON_ArrayForEach (entry, json_get_array(rule, list))
        if (span_starts_with(span_of(cJSON_GetStringValue(entry)), start))
            return true;
    return false;
}

static int64_t longest_timeout(const cJSON *configuration)
{
    const cJSON *webhook, *rule;
    int64_t longest = 0;
    cJSON_ArrayForEach (webhook, json_get_array(configuration, "webhooks")) {
        double seconds = cJSON_GetNumberValue(json_get_member(webhook, "timeoutSeconds"));
        int64_t timeout = seconds >= 1 && seconds <= 30 ? (int64_t)seconds * SECOND : LONGEST_TIMEOUT;
        cJSON_ArrayForEach (rule, json_get_array(webhook, "rules"))
            if ((has_entry_starting(rule, "operations", SPAN("CONNECT")) ||
                 has_entry_starting(rule, "operations", SPAN("*"))) &&
                (has_entry_starting(rule, "resources", SPAN("pods/")) ||
                 has_entry_starting(rule, "resources", SPAN("*/"))))
                longest = MAX(longest, timeout);
    }
    return longest;
}

static void forget(struct other_webhooks *webhooks, struct table_entry *entry)
{
    table_remove(&webhooks->configurations, entry);
    free(CONTAINER_OF(entry, struct configuration, entry));
}

static bool note(struct object_store *store, const cJSON *object, int64_t timeout)
{
    struct other_webhooks *webhooks = CONTAINER_OF(store, struct other_webhooks, store);
    struct digest key;
    if (!digest_of(object_metadata(object, "name"), &key))
        return false;
    struct table_entry *former = table_find(&webhooks->configurations, &key);
    if (former)
        forget(webhooks, former);
    struct configuration *configuration = timeout > 0 ? malloc(sizeof *configuration) : NULL;
    if (!configuration)
        return timeout == 0;
    *configuration = (struct configuration){.entry.key = key, .timeout = timeout, .listing = store->listing};
    if (table_add(&webhooks->configurations, &configuration->entry))
        return true;
    free(configuration);
    return false;
}

static bool put(struct object_store *store, const cJSON *object)
{
    return note(store, object, longest_timeout(object));
}

static bool drop(struct object_store *store, const cJSON *object)
{
    return note(store, object, 0);
}

static void sweep(struct object_store *store)
{
    struct other_webhooks *webhooks = CONTAINER_OF(store, struct other_webhooks, store);
    LIST_EACH (link, &webhooks->configurations.by_age) {
        struct configuration *configuration = CONTAINER_OF(link, struct configuration, entry.age);
        if (configuration->listing != store->listing)
            forget(webhooks, &configuration->entry);
    }
}

struct other_webhooks *other_webhooks_new(struct remote *api)
{
    static const struct object_store_type type = {"ValidatingWebhookConfigurationList", put, drop, sweep};
    struct other_webhooks *webhooks = calloc(1, sizeof *webhooks);
    if (!webhooks)
        return NULL;
    webhooks->store.type = &type;
    webhooks->follower = list_watch_new(&(struct list_watch_options){
        .api = api,
        .resource = "validatingwebhookconfigurations",
        .path = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
        .store = &webhooks->store,
    });
    if (webhooks->follower)
        return webhooks;
    free(webhooks);
    return NULL;
}

void other_webhooks_free(struct other_webhooks *webhooks)
{
    if (!webhooks)
        return;
    list_watch_free(webhooks->follower);
    table_free_with_members(&webhooks->configurations, offsetof(struct configuration, entry));
    free(webhooks);
}

bool other_webhooks_are_known(const struct other_webhooks *webhooks)
{
    return webhooks->store.listed;
}

int64_t other_webhooks_delay(const struct other_webhooks *webhooks)
{
    int64_t longest = webhooks->store.listed ? SECOND : LONGEST_TIMEOUT;
    LIST_EACH (link, &webhooks->configurations.by_age)
        longest = MAX(longest, CONTAINER_OF(link, struct configuration, entry.age)->timeout);
    return longest;
}
