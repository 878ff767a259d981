#include "gate/views/devices.h"

#include "lib/base/json.h"

#include <stdlib.h>

#define ENTRY_OVERHEAD 128 // about what the names of its members or labels add to an entry

// clang-format off
static const struct field container_fields[] = {
    SCALAR("name"),
    OBJECT("resources", FIELDS(OBJECT("limits", scalar_map),
                               OBJECT("claims", FIELDS(SCALAR("name"), SCALAR("request"))))),
    END,
};

static const struct field container_status_fields[] = {
    SCALAR("name"),
    OBJECT("allocatedResourcesStatus",
           FIELDS(SCALAR("name"),
                  OBJECT("resources", FIELDS(SCALAR("resourceID"), SCALAR("health"), SCALAR("message"))))),
    END,
};

static const struct field claim_fields[] = {SCALAR("name"), SCALAR("resourceClaimName"), END};

static const struct field spec_fields[] = {
    SCALAR("nodeName"),
    OBJECT("containers", container_fields),
    OBJECT("initContainers", container_fields),
    OBJECT("resourceClaims", claim_fields),
    OBJECT("workloadRef", FIELDS(SCALAR("name"), SCALAR("podGroup"), SCALAR("podGroupReplicaKey"))),
    OBJECT("schedulingGroup", FIELDS(SCALAR("podGroupName"))),
    END,
};

static const struct field status_fields[] = {
    SCALAR("phase"),
    OBJECT("containerStatuses", container_status_fields),
    OBJECT("initContainerStatuses", container_status_fields),
    OBJECT("resourceClaimStatuses", claim_fields),
    OBJECT("extendedResourceClaimStatus",
           FIELDS(SCALAR("resourceClaimName"),
                  OBJECT("requestMappings", FIELDS(SCALAR("containerName"), SCALAR("resourceName"),
                                                   SCALAR("requestName"))))),
    END,
};

const struct field device_pod_fields[] = {
    OBJECT("metadata", FIELDS(SCALAR("name"), SCALAR("namespace"), SCALAR("uid"), SCALAR("resourceVersion"))),
    OBJECT("spec", spec_fields),
    OBJECT("status", status_fields),
    END,
};
// clang-format on

const char *const health_names[HEALTH_COUNT] = {
    [HEALTH_HEALTHY] = "Healthy",
    [HEALTH_UNREPORTED] = "Unreported",
    [HEALTH_UNKNOWN] = "Unknown",
    [HEALTH_UNHEALTHY] = "Unhealthy",
};

enum key {
    KEY_CONTAINER,
    KEY_RESOURCE,
    KEY_CLAIM,
    KEY_REQUEST,
    KEY_DEVICE,
    KEY_COUNT,
};

// A row of one of the survey's lists, which are sorted, so that a pod with thousands of them costs little.
struct entry {
    struct span key[KEY_COUNT];
    enum health health;
    struct span text;
};

// What is known of one pod. Its text lives in the pod's cJSON tree.
struct survey {
    struct filter *filter;
    struct buf held;   // what containers hold; the text is the health message
    struct buf claims; // a claim or an extended resource; the text is the ResourceClaim behind it
    struct buf
        extended; // a request of the pod's special ResourceClaim; the text is the resource that it serves
    size_t entry_count;
};

// NULL if the member is absent or null. Fails the filter if it, or `object`, is of another type.
static const cJSON *member_at(struct survey *survey, const cJSON *object, const char *name,
                              cJSON_bool (*has_type)(const cJSON *))
{
    const cJSON *member = json_get_member(object, name);
    if (has_type(member))
        return member;
    if ((object && !cJSON_IsObject(object)) || (member && !cJSON_IsNull(member)))
        filter_fail(survey->filter, UNEXPECTED_TYPE);
    return NULL;
}

static const cJSON *object_at(struct survey *survey, const cJSON *object, const char *name)
{
    return member_at(survey, object, name, cJSON_IsObject);
}

static const cJSON *array_at(struct survey *survey, const cJSON *object, const char *name)
{
    return member_at(survey, object, name, cJSON_IsArray);
}

static struct span text_at(struct survey *survey, const cJSON *object, const char *name)
{
    return span_of(cJSON_GetStringValue(member_at(survey, object, name, cJSON_IsString)));
}

static void add(struct survey *survey, struct buf *entries, struct entry entry)
{
    if (++survey->entry_count <= DEVICE_ENTRY_LIMIT)
        buf_add(entries, (struct span){(const char *)&entry, sizeof entry});
    if (entries->failed)
        filter_fail(survey->filter, OUT_OF_MEMORY);
}

static int compare_text(struct span a, struct span b)
{
    int order = a.len > 0 && b.len > 0 ? memcmp(a.ptr, b.ptr, MIN(a.len, b.len)) : 0;
    return order != 0 ? order : (a.len > b.len) - (a.len < b.len);
}

static int compare_first_keys(const struct entry *a, const struct entry *b, size_t count)
{
    int order = 0;
    for (size_t i = 0; i < count && order == 0; i++)
        order = compare_text(a->key[i], b->key[i]);
    return order;
}

static int compare_keys(const void *a, const void *b)
{
    return compare_first_keys(a, b, KEY_COUNT);
}

// Of several reports on one device, the worst comes last.
static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    int order = compare_keys(a, b);
    if (order == 0)
        order = (int)a->health - (int)b->health;
    return order != 0 ? order : compare_text(a->text, b->text);
}

static void sort(struct buf *entries)
{
    size_t count = entries->len / sizeof(struct entry);
    if (count > 0)
        qsort(entries->data, count, sizeof(struct entry), compare_entries);
}

// Empties the text of all entries in a sorted list that have the same keys, unless they agree on it.
static void forget_ambiguous(struct buf *list)
{
    struct entry *entries = (void *)list->data;
    size_t count = list->len / sizeof *entries;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && compare_keys(&entries[first], &entries[end]) == 0)
            end++;
        if (!span_equal(entries[first].text, entries[end - 1].text))
            for (size_t i = first; i < end; i++)
                entries[i].text = SPAN("");
    }
}

// The text of the entry with the keys of `wanted` in a sorted list, or the empty span.
static struct span look_up(const struct buf *entries, const struct entry *wanted)
{
    const struct entry *found =
        bsearch(wanted, buf_span(entries).ptr, entries->len / sizeof *wanted, sizeof *wanted, compare_keys);
    return found ? found->text : SPAN("");
}

// Kubernetes' own resources have no domain or one under kubernetes.io, apart from DRA's device classes.
static bool is_device_resource(struct span name)
{
    if (span_starts_with(name, SPAN("deviceclass.resource.kubernetes.io/")))
        return true;
    return span_has(name, '/') && !span_contains(name, SPAN("kubernetes.io/"));
}

static void add_requests(struct survey *survey, const cJSON *container)
{
    const struct entry base = {.key[KEY_CONTAINER] = text_at(survey, container, "name"),
                               .health = HEALTH_UNREPORTED};
    const cJSON *resources = object_at(survey, container, "resources");

    const cJSON *limits = object_at(survey, resources, "limits");
    const cJSON *limit;
    cJSON_ArrayForEach (limit, limits) {
        struct entry entry = base;
        entry.key[KEY_RESOURCE] = span_of(limit->string);
        if (is_device_resource(entry.key[KEY_RESOURCE]) && !span_is(span_of(limit->valuestring), "0"))
            add(survey, &survey->held, entry);
    }

    const cJSON *claims = array_at(survey, resources, "claims");
    const cJSON *claim;
    cJSON_ArrayForEach (claim, claims) {
        struct entry entry = base;
        entry.key[KEY_CLAIM] = text_at(survey, claim, "name");
        entry.key[KEY_REQUEST] = text_at(survey, claim, "request");
        add(survey, &survey->held, entry);
    }
}

static enum health health_of(struct span text)
{
    if (text.len == 0)
        return HEALTH_UNREPORTED;
    if (span_is(text, health_names[HEALTH_HEALTHY]))
        return HEALTH_HEALTHY;
    return span_is(text, health_names[HEALTH_UNHEALTHY]) ? HEALTH_UNHEALTHY : HEALTH_UNKNOWN;
}

// A report is named after a resource, or claim:NAME/REQUEST. Where DRA stands behind an extended resource,
// NAME is the pod's special ResourceClaim, and the report is filed under the resource that the container
// asked for.
static struct entry subject_of_report(const struct survey *survey, struct span container, struct span name)
{
    struct entry resource = {.key[KEY_CONTAINER] = container, .health = HEALTH_UNREPORTED}, claim = resource;
    if (!span_starts_with(name, SPAN("claim:"))) {
        resource.key[KEY_RESOURCE] = name;
        return resource;
    }
    span_cut(&name, ':');
    claim.key[KEY_CLAIM] = span_cut(&name, '/');
    claim.key[KEY_REQUEST] = name;
    resource.key[KEY_RESOURCE] = look_up(&survey->extended, &claim);
    return resource.key[KEY_RESOURCE].len > 0 ? resource : claim;
}

static void add_reports(struct survey *survey, const cJSON *container_status)
{
    struct span container = text_at(survey, container_status, "name");
    const cJSON *reports = array_at(survey, container_status, "allocatedResourcesStatus");
    const cJSON *report;
    cJSON_ArrayForEach (report, reports) {
        struct entry entry = subject_of_report(survey, container, text_at(survey, report, "name"));
        const cJSON *devices = array_at(survey, report, "resources");
        if (!devices || !devices->child)
            add(survey, &survey->held, entry);
        const cJSON *device;
        cJSON_ArrayForEach (device, devices) {
            entry.key[KEY_DEVICE] = text_at(survey, device, "resourceID");
            entry.health = health_of(text_at(survey, device, "health"));
            entry.text = text_at(survey, device, "message");
            add(survey, &survey->held, entry);
        }
    }
}

// The spec names a shared ResourceClaim, and the status one that was made from a template.
static void add_claim_name(struct survey *survey, const cJSON *claim)
{
    struct entry entry = {.key[KEY_CLAIM] = text_at(survey, claim, "name"),
                          .text = text_at(survey, claim, "resourceClaimName")};
    if (entry.text.len > 0)
        add(survey, &survey->claims, entry);
}

// DRA can also stand behind an extended resource.
static void add_extended_claim(struct survey *survey, const cJSON *extended)
{
    struct span claim = text_at(survey, extended, "resourceClaimName");
    const cJSON *mappings = array_at(survey, extended, "requestMappings"), *mapping;
    cJSON_ArrayForEach (mapping, mappings) {
        struct span container = text_at(survey, mapping, "containerName");
        struct span resource = text_at(survey, mapping, "resourceName");
        struct entry backing = {.key = {[KEY_CONTAINER] = container, [KEY_RESOURCE] = resource},
                                .text = claim};
        add(survey, &survey->claims, backing);

        struct entry request = {.key = {[KEY_CONTAINER] = container, [KEY_CLAIM] = claim}, .text = resource};
        add(survey, &survey->extended, request); // for a report on the whole claim, which names no request
        request.key[KEY_REQUEST] = text_at(survey, mapping, "requestName");
        add(survey, &survey->extended, request);
    }
    sort(&survey->extended);
    forget_ambiguous(&survey->extended);
}

static void add_each(struct survey *survey, const cJSON *object, const char *name,
                     void (*add_one)(struct survey *, const cJSON *))
{
    const cJSON *array = array_at(survey, object, name);
    const cJSON *element;
    cJSON_ArrayForEach (element, array)
        add_one(survey, element);
}

static struct span find_resource_claim(const struct survey *survey, const struct entry *held)
{
    struct entry wanted = {.key[KEY_CLAIM] = held->key[KEY_CLAIM]};
    if (held->key[KEY_CLAIM].len == 0) {
        wanted.key[KEY_CONTAINER] = held->key[KEY_CONTAINER];
        wanted.key[KEY_RESOURCE] = held->key[KEY_RESOURCE];
    }
    return look_up(&survey->claims, &wanted);
}

// A bare request gives way to any report on what it asked for, and a report to a worse one.
static bool gives_way(const struct entry *entry, const struct entry *next)
{
    bool bare = entry->key[KEY_DEVICE].len == 0 && entry->health == HEALTH_UNREPORTED;
    return compare_first_keys(entry, next, bare ? KEY_DEVICE : KEY_COUNT) == 0;
}

static struct device describe_pod(struct survey *survey, const cJSON *pod, struct span namespace)
{
    const cJSON *metadata = object_at(survey, pod, "metadata"), *spec = object_at(survey, pod, "spec");
    const cJSON *workload = object_at(survey, spec, "workloadRef");
    struct span group = text_at(survey, object_at(survey, spec, "schedulingGroup"), "podGroupName");
    struct device device = {0};
    device.fields[DEVICE_NAMESPACE] = namespace;
    device.fields[DEVICE_POD] = text_at(survey, metadata, "name");
    device.fields[DEVICE_POD_UID] = text_at(survey, metadata, "uid");
    device.fields[DEVICE_WORKLOAD] = text_at(survey, workload, "name");
    device.fields[DEVICE_POD_GROUP] = group.len > 0 ? group : text_at(survey, workload, "podGroup");
    device.fields[DEVICE_POD_GROUP_REPLICA_KEY] = text_at(survey, workload, "podGroupReplicaKey");
    device.fields[DEVICE_NODE] = text_at(survey, spec, "nodeName");
    return device;
}

static void survey_pod(struct survey *survey, const cJSON *pod)
{
    const cJSON *spec = object_at(survey, pod, "spec"), *status = object_at(survey, pod, "status");
    // A finished pod keeps its last report for good, however the device fares.
    struct span phase = text_at(survey, status, "phase");
    if (span_is(phase, "Succeeded") || span_is(phase, "Failed"))
        return;
    add_each(survey, spec, "resourceClaims", add_claim_name);
    add_each(survey, status, "resourceClaimStatuses", add_claim_name);
    add_extended_claim(survey, object_at(survey, status, "extendedResourceClaimStatus"));
    add_each(survey, spec, "initContainers", add_requests);
    add_each(survey, spec, "containers", add_requests);
    add_each(survey, status, "initContainerStatuses", add_reports);
    add_each(survey, status, "containerStatuses", add_reports);
    sort(&survey->claims);
    sort(&survey->held);
}

// Returns about how large the entries are. With a NULL `write`, it does nothing else.
static size_t write_entries(struct survey *survey, struct device device, device_writer *write)
{
    size_t count = survey->held.len / sizeof(struct entry), size = 0;
    const struct entry *entries = (const void *)survey->held.data;
    for (size_t i = 0; i < count && !survey->filter->error; i++) {
        const struct entry *entry = &entries[i];
        if (i + 1 < count && gives_way(entry, entry + 1))
            continue;
        device.fields[DEVICE_CONTAINER] = entry->key[KEY_CONTAINER];
        device.fields[DEVICE_RESOURCE] = entry->key[KEY_RESOURCE];
        device.fields[DEVICE_CLAIM] = entry->key[KEY_CLAIM];
        device.fields[DEVICE_REQUEST] = entry->key[KEY_REQUEST];
        device.fields[DEVICE_RESOURCE_CLAIM] = find_resource_claim(survey, entry);
        device.fields[DEVICE_ID] = entry->key[KEY_DEVICE];
        device.fields[DEVICE_HEALTH] = span_of(health_names[entry->health]);
        device.fields[DEVICE_MESSAGE] = entry->text;
        device.health = entry->health;
        size += ENTRY_OVERHEAD;
        for (size_t field = 0; field < DEVICE_FIELD_COUNT; field++)
            size += device.fields[field].len;
        if (write)
            write(survey->filter, &device);
        device.number++;
    }
    return size;
}

// cJSON would end a string at U+0000.
static void replace_nul_escapes(struct buf *json)
{
    for (struct span rest = buf_span(json); span_cut(&rest, '\\'), rest.len > 0; rest = span_skip(rest, 1))
        if (span_starts_with(rest, SPAN("u0000")))
            memcpy(json->data + (rest.ptr - json->data), "ufffd", sizeof "ufffd" - 1);
}

void devices_each(struct filter *filter, const struct held_item *item, device_writer *write)
{
    replace_nul_escapes(item->json);
    // The scanner has checked this text, so only memory can be lacking.
    AUTO_JSON cJSON *pod = cJSON_ParseWithLength(item->json->data, item->json->len);
    if (!pod)
        filter_fail(filter, OUT_OF_MEMORY);
    struct survey survey = {.filter = filter};
    survey_pod(&survey, pod);
    struct device device = describe_pod(&survey, pod, item->namespace);

    size_t size_limit = MIN(DEVICE_GROWTH_LIMIT * item->json->len, DEVICE_OUTPUT_LIMIT);
    if (item->is_cut || survey.entry_count > DEVICE_ENTRY_LIMIT ||
        write_entries(&survey, device, NULL) > size_limit) {
        device.fields[DEVICE_RESOURCE] = SPAN(DEVICES_OMITTED);
        device.health = HEALTH_UNKNOWN;
        device.fields[DEVICE_HEALTH] = span_of(health_names[device.health]);
        device.fields[DEVICE_MESSAGE] =
            SPAN("this pod has too many containers, resources or devices to list");
        write(filter, &device);
    } else {
        write_entries(&survey, device, write);
    }
    buf_free(&survey.held);
    buf_free(&survey.claims);
    buf_free(&survey.extended);
}
