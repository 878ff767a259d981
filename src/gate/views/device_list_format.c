// Devices across nodes in the forms that Kubernetes' clients read: a list of Device objects, or a Table for
// kubectl to print. The input is one page of the API server's pods; device_list.h explains the paging.
#include "gate/views/device_formats.h"
#include "gate/views/device_list.h"
#include "lib/base/json.h"

#define API_VERSION "kubelet-gate/v1"
#define OBJECT_OPENING "{\"kind\":\"Device\",\"apiVersion\":\"" API_VERSION "\","
#define METADATA_OPENING "\"metadata\":{"

const char no_such_device[] = "there is no such device; kubectl get devices -o name lists them";

static const struct {
    const char *name, *description;
    enum device_field field;
    int priority; // kubectl shows those above 0 only with -o wide
} columns[] = {
    {"Pod", "The pod that holds the device.", DEVICE_POD, 0},
    {"Container", "The container that holds the device.", DEVICE_CONTAINER, 0},
    {"Node", "The node that runs the pod.", DEVICE_NODE, 0},
    {"Resource", "The extended resource, or the pod's name for a DRA claim.", DEVICE_RESOURCE, 0},
    {"Device", "The ID that the device plugin or DRA driver reports.", DEVICE_ID, 0},
    {"Health", "Healthy, Unhealthy, Unknown or Unreported.", DEVICE_HEALTH, 0},
    {"Pod Group", "The group that the pod is scheduled with.", DEVICE_POD_GROUP, 0},
    {"Resource Claim", "The ResourceClaim behind the claim or resource.", DEVICE_RESOURCE_CLAIM, 1},
    {"Request", "The request in the DRA claim.", DEVICE_REQUEST, 1},
    {"Workload", "The workload that the pod group belongs to.", DEVICE_WORKLOAD, 1},
    {"Message", "The DRA driver's explanation of the health.", DEVICE_MESSAGE, 1},
};

static void write_table_opening(struct buf *out, const char *version)
{
    buf_printf(out, "{\"kind\":\"Table\",\"apiVersion\":\"meta.k8s.io/%s\",\"columnDefinitions\":[", version);
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        buf_printf(
            out,
            "%s{\"name\":\"%s\",\"type\":\"string\",\"format\":\"\",\"description\":\"%s\",\"priority\":%d}",
            i > 0 ? "," : "", columns[i].name, columns[i].description, columns[i].priority);
    buf_add_text(out, "],\"rows\":[");
}

static bool is_one_object(const struct device_listing *listing)
{
    return listing->name.len > 0 && !listing->form.table_version;
}

static void write_opening(struct filter *filter)
{
    const struct device_listing *listing = &filter->options.listing;
    if (listing->form.table_version)
        write_table_opening(filter->out, listing->form.table_version);
    else if (!is_one_object(listing))
        buf_add_text(filter->out, "{\"kind\":\"DeviceList\",\"apiVersion\":\"" API_VERSION "\",\"items\":[");
}

// Writes a string that is made of two parts.
static void write_joined(struct filter *filter, struct span first, struct span second)
{
    AUTO_BUF struct buf text = {0};
    buf_add(&text, first);
    buf_add(&text, second);
    if (text.failed)
        filter_fail(filter, OUT_OF_MEMORY);
    json_write_string(filter->out, buf_span(&text));
}

// A device has no name of its own. Its pod's, with its number in that pod, is unique in the namespace.
static void write_name(struct filter *filter, struct buf *out, const struct device *device)
{
    buf_printf(out, "%.*s-%zu", SPAN_ARG(device->fields[DEVICE_POD]), device->number);
    if (out->failed)
        filter_fail(filter, OUT_OF_MEMORY);
}

static void write_metadata(struct filter *filter, const struct device *device)
{
    AUTO_BUF struct buf name = {0};
    write_name(filter, &name, device);
    buf_add_text(filter->out, METADATA_OPENING);
    json_write_member(filter->out, "name", buf_span(&name));
    json_write_member(filter->out, "namespace", device->fields[DEVICE_NAMESPACE]);
    buf_add_char(filter->out, '}');
}

static void write_object(struct filter *filter, const struct device *device)
{
    buf_add_text(filter->out, OBJECT_OPENING);
    write_metadata(filter, device);
    device_write_members(filter->out, device);
    json_write_member(filter->out, "node", device->fields[DEVICE_NODE]);
    buf_add_char(filter->out, '}');
}

static void write_row(struct filter *filter, const struct device *device)
{
    const struct device_listing *listing = &filter->options.listing;
    buf_add_text(filter->out, "{\"cells\":[");
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        struct span text = device->fields[columns[i].field];
        buf_add_text(filter->out, i > 0 ? "," : "");
        if (columns[i].field == DEVICE_RESOURCE && device->fields[DEVICE_CLAIM].len > 0)
            write_joined(filter, SPAN("claim:"), device->fields[DEVICE_CLAIM]);
        else
            json_write_string(filter->out, text.len > 0 ? text : SPAN("<none>"));
    }
    buf_add_text(filter->out, "],\"object\":");
    if (listing->form.row_object == ROW_OBJECT) {
        write_object(filter, device);
    } else if (listing->form.row_object == ROW_METADATA) {
        buf_printf(filter->out, "{\"kind\":\"PartialObjectMetadata\",\"apiVersion\":\"meta.k8s.io/%s\",",
                   listing->form.table_version);
        write_metadata(filter, device);
        buf_add_char(filter->out, '}');
    } else {
        buf_add_text(filter->out, "null");
    }
    buf_add_char(filter->out, '}');
}

static bool is_selected(struct filter *filter, const struct device *device)
{
    const struct device_listing *listing = &filter->options.listing;
    // A pod that is on no node holds nothing yet. Of an omitted pod, the node may not be known.
    bool is_placed =
        device->fields[DEVICE_NODE].len > 0 || span_is(device->fields[DEVICE_RESOURCE], DEVICES_OMITTED);
    if (!is_placed || listing->hidden_healths & 1U << device->health)
        return false;
    if (listing->name.len + listing->name_selector.len == 0)
        return true;
    AUTO_BUF struct buf name = {0};
    bool failed;
    write_name(filter, &name, device);
    bool has_name = device_listing_has_name(listing, buf_span(&name), &failed);
    return failed ? filter_fail(filter, OUT_OF_MEMORY) : has_name;
}

static void write_item(struct filter *filter, const struct device *device)
{
    (filter->options.listing.form.table_version ? write_row : write_object)(filter, device);
}

static void write_if_on_page(struct filter *filter, const struct device *device)
{
    const struct device_listing *listing = &filter->options.listing;
    if (!is_selected(filter, device))
        return;
    uint64_t position = filter->devices_matched++;
    if (position < listing->skip || (listing->limit > 0 && position - listing->skip >= listing->limit))
        return;
    filter_start_item(filter);
    write_item(filter, device);
}

static void write_line(struct filter *filter, const struct device *device)
{
    if (is_selected(filter, device))
        write_item(filter, device);
    buf_add_char(filter->out, '\n');
}

static void hand_over_devices(struct filter *filter, const struct held_item *item)
{
    const struct device_listing *listing = &filter->options.listing;
    AUTO_BUF struct buf lines = {0};
    struct buf *out = filter->out;
    filter->out = &lines;
    devices_each(filter, item, write_line);
    filter->out = out;

    AUTO_JSON cJSON *json = json_parse(buf_span(item->json));
    const cJSON *metadata = json_get_object(json, "metadata");
    const struct pod_devices pod = {item->namespace, span_of(json_get_string(metadata, "name")),
                                    span_of(json_get_string(metadata, "resourceVersion")), buf_span(&lines)};
    if (!filter->error && (!json || lines.failed || !listing->take_pod(listing->context, &pod)))
        filter_fail(filter, OUT_OF_MEMORY);
}

static void write_devices(struct filter *filter, const struct held_item *pod)
{
    if (filter->options.listing.take_pod)
        hand_over_devices(filter, pod);
    else
        devices_each(filter, pod, write_if_on_page);
}

static void write_closing(struct filter *filter, struct span paging)
{
    const struct device_listing *listing = &filter->options.listing;
    if (listing->name.len > 0 && filter->devices_matched == 0)
        filter_fail(filter, no_such_device);
    if (is_one_object(listing)) {
        buf_add_char(filter->out, '\n');
        return;
    }
    AUTO_JSON cJSON *metadata = json_parse(paging);
    AUTO_BUF struct buf token = {0};
    struct span version = span_of(json_get_string(metadata, "resourceVersion"));
    struct span pods_continue = span_of(json_get_string(metadata, "continue"));
    if ((paging.len > 0 && !metadata) ||
        !device_listing_continue(listing, filter->devices_matched, version, pods_continue, &token))
        filter_fail(filter, "a list whose resourceVersion or continue token cannot be used");
    if (token.failed)
        filter_fail(filter, OUT_OF_MEMORY);
    buf_add_text(filter->out, "],\"metadata\":{");
    json_write_member(filter->out, "resourceVersion", version);
    json_write_member(filter->out, "continue", buf_span(&token));
    buf_add_text(filter->out, "}}\n");
}

void device_event_write(struct buf *out, const struct device_listing *listing, const char *type,
                        struct span item, struct span version)
{
    const struct span opening = SPAN(OBJECT_OPENING METADATA_OPENING);
    buf_printf(out, "{\"type\":\"%s\",\"object\":", type);
    if (listing->form.table_version) {
        write_table_opening(out, listing->form.table_version);
        buf_add(out, item);
        buf_add_text(out, "]," METADATA_OPENING);
        json_write_member(out, "resourceVersion", version);
        buf_add_text(out, "}}");
    } else {
        buf_add(out, opening);
        json_write_member(out, "resourceVersion", version);
        buf_add_text(out, version.len > 0 ? "," : "");
        buf_add(out, span_skip(item, opening.len));
    }
    buf_add_text(out, "}\n");
}

const struct envelope_format device_list_format = {
    .input = &paged_pod_list_input,
    .write_opening = write_opening,
    .write_closing = write_closing,
    .item.members = device_pod_fields,
    .convert = write_devices,
};
