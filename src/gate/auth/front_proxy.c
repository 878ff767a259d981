#include "gate/auth/front_proxy.h"

#include "gate/kube/list_watch.h"
#include "lib/base/log.h"
#include "lib/net/pem.h"

#include <stdlib.h>

#define CONFIG_MAP "extension-apiserver-authentication"

struct front_proxy {
    const struct front_proxy_options *options;
    struct client_trust *trust;
    struct arena texts; // of the settings from the ConfigMap
    struct watch *ca_watch;
    struct object_store store;
    struct list_watch *follower;
};

// The parsers keep no other unknown headers.
static bool check_header_names(const struct header_names *headers, struct error *error)
{
    const struct strings *lists[] = {&headers->username, &headers->uid, &headers->group,
                                     &headers->extra_prefix};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (size_t j = 0; j < lists[i]->count; j++)
            if (!span_equal_fold(span_head(span_of(lists[i]->items[j]), 2), SPAN("x-")))
                return fail(error, "the name of the request header \"%s\" must start with X-",
                            lists[i]->items[j]);
    return headers->username.count > 0 || fail(error, "no request header is named for the user");
}

static bool adopt(struct front_proxy *proxy, struct span pem, const struct front_proxy_options *settings,
                  struct error *error)
{
    int64_t expiry;
    X509_STORE *store =
        check_header_names(&settings->headers, error) ? pem_read_trust(pem, &expiry, error) : NULL;
    if (!store)
        return false;
    X509_STORE_free(proxy->trust->front_proxy.store);
    proxy->trust->front_proxy =
        (struct front_proxy_trust){true, store, settings->allowed_names, settings->headers};
    proxy->trust->generation++;
    return true;
}

static bool load_file(void *context, struct file_set *files, struct error *error)
{
    struct front_proxy *proxy = context;
    AUTO_BUF struct buf pem = {0};
    return (file_read(proxy->options->ca_file, files, &pem, error) &&
            adopt(proxy, buf_span(&pem), proxy->options, error)) ||
           fail_in(error, "--requestheader-client-ca-file");
}

// Each list is a JSON array inside a string. One that is absent or empty is an empty list.
static bool read_list(const cJSON *data, const char *key, struct arena *arena, struct strings *list,
                      struct error *error)
{
    struct span text = span_of(json_get_string(data, key));
    AUTO_JSON cJSON *array = json_parse(text.len > 0 ? text : SPAN("[]"));
    const cJSON *item;
    list->items = arena_alloc(arena, (size_t)cJSON_GetArraySize(array), sizeof(char *));
    if (!list->items || !(cJSON_IsArray(array) || cJSON_IsNull(array)))
        return fail(error, "%s is not a list", key);
    cJSON_ArrayForEach (item, array)
        if (!cJSON_IsString(item) ||
            !(list->items[list->count++] = arena_string(arena, span_of(item->valuestring))))
            return fail(error, "%s is not a list of strings", key);
    return true;
}

static bool put_config_map(struct object_store *store, const cJSON *object)
{
    struct front_proxy *proxy = CONTAINER_OF(store, struct front_proxy, store);
    const cJSON *data = json_get_object(object, "data");
    struct front_proxy_options settings = {0};
    struct header_names *headers = &settings.headers;
    AUTO_ARENA struct arena texts = {0};
    struct error error;
    if (!span_is(object_metadata(object, "name"), CONFIG_MAP))
        return true;
    if (read_list(data, "requestheader-allowed-names", &texts, &settings.allowed_names, &error) &&
        read_list(data, "requestheader-username-headers", &texts, &headers->username, &error) &&
        read_list(data, "requestheader-uid-headers", &texts, &headers->uid, &error) &&
        read_list(data, "requestheader-group-headers", &texts, &headers->group, &error) &&
        read_list(data, "requestheader-extra-headers-prefix", &texts, &headers->extra_prefix, &error) &&
        adopt(proxy, span_of(json_get_string(data, "requestheader-client-ca-file")), &settings, &error)) {
        struct arena former = proxy->texts;
        proxy->texts = texts;
        texts = former;
    } else {
        log_often("the ConfigMap kube-system/" CONFIG_MAP " does not describe a front proxy: %s", error.text);
    }
    return true;
}

static bool keep_after_deletion(struct object_store *store, const cJSON *object)
{
    (void)store, (void)object;
    return true;
}

static void keep_after_list(struct object_store *store)
{
    (void)store;
}

struct front_proxy *front_proxy_new(const struct front_proxy_options *options, struct client_trust *trust,
                                    struct error *error)
{
    static const struct object_store_type type = {"ConfigMapList", put_config_map, keep_after_deletion,
                                                  keep_after_list};
    struct front_proxy *proxy = malloc(sizeof *proxy);
    if (!proxy) {
        error_set(error, "out of memory");
        return NULL;
    }
    *proxy = (struct front_proxy){.options = options, .trust = trust, .store.type = &type};
    trust->front_proxy.is_expected = true;
    if (!options->ca_file || (proxy->ca_watch = watch_new("front_proxy_ca", load_file, proxy, error)))
        return proxy;
    front_proxy_free(proxy);
    return NULL;
}

bool front_proxy_start(struct front_proxy *proxy, struct remote *api)
{
    if (proxy->options->ca_file)
        return true;
    proxy->follower = list_watch_new(&(struct list_watch_options){
        .api = api,
        .resource = "ConfigMap kube-system/" CONFIG_MAP,
        .path = "/api/v1/namespaces/kube-system/configmaps",
        .field_selector = "metadata.name=" CONFIG_MAP,
        .store = &proxy->store,
    });
    return proxy->follower != NULL;
}

void front_proxy_free(struct front_proxy *proxy)
{
    if (!proxy)
        return;
    list_watch_free(proxy->follower);
    watch_free(proxy->ca_watch);
    X509_STORE_free(proxy->trust->front_proxy.store);
    arena_free(&proxy->texts);
    free(proxy);
}
