// Random pod lists and summaries, against a reference that prunes a whole cJSON tree by shapes.json.
#include "harness.h"
#include "lib/base/file.h"

#define SEEDS 60

static cJSON *shapes;

static const cJSON *resolve(const cJSON *shape)
{
    const cJSON *found = cJSON_IsString(shape) ? json_get_member(shapes, shape->valuestring) : shape;
    if (!found) // an assertion that passes costs a system call
        ck_abort_msg("no shape is named %s", shape->valuestring);
    return found;
}

static cJSON *random_scalar(void)
{
    static const char *const scalars[] = {
        "true",     "null",      "0",
        "-12.5e3",  "\"a\"",     "\"\"",
        "\"\\\\\"", "\"é😀\\n\"", "\"\\\"}},{\\\"metadata\\\":{\\\"namespace\\\":\\\"a\\\"}\"",
    };
    return cJSON_Parse(PICK(scalars));
}

static void set(cJSON *object, const char *name, cJSON *value)
{
    cJSON_DeleteItemFromObjectCaseSensitive(object, name);
    cJSON_AddItemToObject(object, name, value);
}

// NOLINTBEGIN(misc-no-recursion): shapes.json has no cycle
static cJSON *generate(const cJSON *shape)
{
    static const char *const free_names[] = {"namespace",
                                             "x",
                                             "keep.io/x",
                                             "keep.io",
                                             "kubectl.kubernetes.io/x",
                                             "kubectl.kubernetes.io/last-applied-configuration"};
    shape = resolve(shape);
    if (cJSON_IsNumber(shape))
        return random_scalar();
    cJSON *value = cJSON_IsArray(shape) ? cJSON_CreateArray() : cJSON_CreateObject();
    if (cJSON_IsArray(shape)) {
        for (size_t i = random_below(3); i > 0; i--)
            cJSON_AddItemToArray(value, generate(shape->child));
    } else if (strchr("*@", shape->child->string[0])) {
        for (size_t i = random_below(5); i > 0; i--)
            set(value, PICK(free_names), random_scalar());
    } else {
        size_t count = (size_t)cJSON_GetArraySize(shape);
        for (size_t i = 0; i <= count; i++) {
            const cJSON *member = cJSON_GetArrayItem(shape, (int)random_below(count));
            set(value, member->string + strspn(member->string, "-?"), generate(member));
        }
        if (random_below(4) == 0)
            set(value, "future",
                cJSON_Parse("{\"metadata\":{\"namespace\":\"a\"},\"podRef\":{\"namespace\":\"a\"}}"));
    }
    return value;
}

static const cJSON *shape_of_member(const cJSON *shape, const cJSON *object, const char *name)
{
    if (json_get_member(shape, "@")) {
        bool listed = strncmp(name, "keep.io/", 8) == 0 || strncmp(name, "kubectl.", 8) == 0;
        return listed && strcmp(name, "kubectl.kubernetes.io/last-applied-configuration") != 0 ? shape->child
                                                                                               : NULL;
    }
    const cJSON *member;
    cJSON_ArrayForEach (member, shape) {
        bool claimed = member->string[0] == '?' && json_get_member(object, "pvcRef");
        if (strcmp(member->string, "*") == 0 || strcmp(member->string + claimed, name) == 0)
            return member;
    }
    return NULL;
}

static void prune(cJSON *value, const cJSON *shape)
{
    shape = resolve(shape);
    for (cJSON *child = value->child, *next; child; child = next) {
        next = child->next;
        const cJSON *inner =
            cJSON_IsArray(value) ? shape->child : shape_of_member(shape, value, child->string);
        if (inner)
            prune(child, inner);
        else
            cJSON_Delete(cJSON_DetachItemViaPointer(value, child));
    }
}
// NOLINTEND(misc-no-recursion)

static void add_random_items(cJSON *list, const cJSON *shape, const char *owner, size_t most)
{
    static const char *const namespaces[] = {"a", "a", "b", "aa"};
    for (size_t i = random_below(most); i > 0; i--) {
        cJSON *item = generate(shape);
        if (!json_get_member(item, owner))
            cJSON_AddObjectToObject(item, owner);
        set(cJSON_GetObjectItem(item, owner), "namespace", cJSON_CreateString(PICK(namespaces)));
        cJSON_AddItemToArray(list, item);
    }
}

static void check_against_reference(enum view_kind kind, const char *namespace, int seed)
{
    AUTO_BUF struct buf text = {0}, out = {0};
    struct error error;
    ck_assert(file_read("shapes.json", NULL, &text, &error));
    shapes = json_parse_strict(buf_span(&text));
    random_seed(seed);

    bool stats = kind == VIEW_TENANT_STATS;
    const char *owner = stats ? "podRef" : "metadata";
    const cJSON *shape = json_get_member(shapes, stats ? "podStats" : "pod");
    AUTO_JSON cJSON *document =
        cJSON_Parse(stats ? "{\"node\":{\"nodeName\":\"n\",\"cpu\":{}}}"
                          : "{\"kind\":\"PodList\",\"apiVersion\":\"v1\",\"metadata\":{}}");
    cJSON *list = cJSON_AddArrayToObject(document, stats ? "pods" : "items");
    add_random_items(list, shape, owner, seed % 20 ? 10 : 150); // a few fill several blocks of a snapshot

    char *input = seed % 2 ? cJSON_Print(document) : cJSON_PrintUnformatted(document);
    run_view_every_way(options_for(kind, namespace), span_of(input), &out);
    run_views_on_a_snapshot(options_for(kind, namespace), span_of(input));
    cJSON_free(input);

    cJSON_DeleteItemFromObject(cJSON_GetObjectItem(document, "node"), "cpu");
    for (cJSON *item = list->child, *next; item; item = next) {
        next = item->next;
        if (*namespace && !json_string_is(json_get_object(item, owner), "namespace", namespace))
            cJSON_Delete(cJSON_DetachItemViaPointer(list, item));
        else if (kind != VIEW_TENANT_PODS)
            prune(item, shape);
    }
    AUTO_JSON cJSON *actual = json_parse_strict(buf_span(&out));
    ck_assert_msg(cJSON_Compare(actual, document, true), "seed %d gave %.2000s", seed, buf_string(&out));
    cJSON_Delete(shapes);
}

START_TEST(tenant_pods_match_the_reference)
{
    check_against_reference(VIEW_TENANT_PODS, "a", _i);
}

START_TEST(redacted_pods_match_the_reference)
{
    check_against_reference(VIEW_REDACTED_PODS, _i % 3 ? "" : "a", _i);
}

START_TEST(tenant_stats_match_the_reference)
{
    check_against_reference(VIEW_TENANT_STATS, "a", _i);
}

void unit_tests(TCase *tests)
{
    tcase_add_loop_test(tests, tenant_pods_match_the_reference, 0, SEEDS);
    tcase_add_loop_test(tests, redacted_pods_match_the_reference, 0, SEEDS);
    tcase_add_loop_test(tests, tenant_stats_match_the_reference, 0, SEEDS);
}
