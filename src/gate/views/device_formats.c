#include "gate/views/device_formats.h"

#include "lib/base/json.h"

// One family only: a second could not be kept together without holding it back until the last pod.
#define FAMILY "kubelet_gate_device_health"

static const struct {
    const char *member, *label;
} names[DEVICE_FIELD_COUNT] = {
    [DEVICE_NAMESPACE] = {"namespace", "namespace"},
    [DEVICE_POD] = {"pod", "pod"},
    [DEVICE_POD_UID] = {"podUID", "pod_uid"},
    [DEVICE_CONTAINER] = {"container", "container"},
    [DEVICE_RESOURCE] = {"resource", "resource"},
    [DEVICE_CLAIM] = {"claim", "claim"},
    [DEVICE_REQUEST] = {"request", "request"},
    [DEVICE_RESOURCE_CLAIM] = {"resourceClaim", "resource_claim"},
    [DEVICE_ID] = {"device", "device"},
    [DEVICE_HEALTH] = {"health", "health"},
    [DEVICE_MESSAGE] = {"message", NULL}, // each new wording would start a series, and restart an alert
    [DEVICE_WORKLOAD] = {"workload", "workload"},
    [DEVICE_POD_GROUP] = {"podGroup", "pod_group"},
    [DEVICE_POD_GROUP_REPLICA_KEY] = {"podGroupReplicaKey", "pod_group_replica_key"},
};

void device_write_members(struct buf *out, const struct device *device)
{
    for (size_t i = 0; i < DEVICE_FIELD_COUNT; i++)
        if (names[i].member)
            json_write_member(out, names[i].member, device->fields[i]);
}

static void write_object(struct filter *filter, const struct device *device)
{
    filter_start_item(filter);
    buf_add_char(filter->out, '{');
    device_write_members(filter->out, device);
    buf_add_char(filter->out, '}');
}

static void write_label_value(struct buf *out, struct span text)
{
    for (size_t i = 0; i < text.len; i++) {
        char byte = text.ptr[i];
        if (byte == '\\' || byte == '"')
            buf_add_char(out, '\\');
        if (byte == '\n')
            buf_add(out, SPAN("\\n"));
        else
            buf_add_char(out, byte);
    }
}

static void write_sample(struct filter *filter, const struct device *device)
{
    const char *before = FAMILY "{";
    for (size_t i = 0; i < DEVICE_FIELD_COUNT; i++) {
        if (!names[i].label || device->fields[i].len == 0)
            continue;
        buf_add_text(filter->out, before);
        buf_add_text(filter->out, names[i].label);
        buf_add(filter->out, SPAN("=\""));
        write_label_value(filter->out, device->fields[i]);
        before = "\",";
    }
    buf_add(filter->out, SPAN("\"} 1\n"));
}

static void write_objects(struct filter *filter, const struct held_item *pod)
{
    devices_each(filter, pod, write_object);
}

static void write_samples(struct filter *filter, const struct held_item *pod)
{
    devices_each(filter, pod, write_sample);
}

const struct envelope_format devices_format = {
    .input = &pod_list_input,
    .opening = "{\"kind\":\"DeviceList\",\"apiVersion\":\"kubelet-gate/v1\",\"items\":[",
    .closing = "]}\n",
    .item.members = device_pod_fields,
    .convert = write_objects,
};

const struct envelope_format device_metrics_format = {
    .input = &pod_list_input,
    .opening = "# HELP " FAMILY " A device that a container holds, with its state in the health label.\n"
               "# TYPE " FAMILY " gauge\n",
    .closing = "",
    .item.members = device_pod_fields,
    .convert = write_samples,
};
