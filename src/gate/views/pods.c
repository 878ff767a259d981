// The views that answer with a PodList. docs/formats.md repeats the allow-list as a promise to users.
#include "gate/views/allow.h"
#include "gate/views/envelope.h"

static bool is_kept_annotation(const struct filter *filter, struct span name)
{
    // That annotation is a second copy of the whole spec, and an escape could disguise its name.
    if (span_has(name, '\\') || span_contains(name, SPAN("last-applied-configuration")))
        return false;
    const struct strings *prefixes = &filter->options.annotation_prefixes;
    for (size_t i = 0; i < prefixes->count; i++)
        if (span_starts_with(name, span_of(prefixes->items[i])))
            return true;
    return false;
}

// clang-format off
static const struct field annotations[] = {{.matches = is_kept_annotation}, END};

static const struct field metadata[] = {
    SCALAR("name"), SCALAR("generateName"), SCALAR("namespace"), SCALAR("uid"), SCALAR("resourceVersion"),
    SCALAR("generation"), SCALAR("creationTimestamp"), SCALAR("deletionTimestamp"),
    SCALAR("deletionGracePeriodSeconds"),
    OBJECT("labels", scalar_map),
    OBJECT("annotations", annotations),
    OBJECT("ownerReferences", FIELDS(SCALAR("apiVersion"), SCALAR("kind"), SCALAR("name"), SCALAR("uid"),
                                     SCALAR("controller"), SCALAR("blockOwnerDeletion"))),
    END,
};

static const struct field resources[] = {
    OBJECT("limits", scalar_map),
    OBJECT("requests", scalar_map),
    OBJECT("claims", FIELDS(SCALAR("name"), SCALAR("request"))),
    END,
};

static const struct field container[] = {
    SCALAR("name"), SCALAR("image"), SCALAR("imagePullPolicy"), SCALAR("restartPolicy"),
    SCALAR("targetContainerName"),
    OBJECT("ports", FIELDS(SCALAR("name"), SCALAR("containerPort"), SCALAR("hostPort"), SCALAR("hostIP"),
                           SCALAR("protocol"))),
    OBJECT("resources", resources),
    END,
};

static const struct field spec[] = {
    SCALAR("nodeName"), SCALAR("serviceAccountName"), SCALAR("hostNetwork"), SCALAR("hostUsers"),
    SCALAR("restartPolicy"), SCALAR("priority"), SCALAR("priorityClassName"), SCALAR("runtimeClassName"),
    SCALAR("schedulerName"),
    OBJECT("containers", container),
    OBJECT("initContainers", container),
    OBJECT("ephemeralContainers", container),
    OBJECT("resources", resources),
    OBJECT("overhead", scalar_map),
    OBJECT("resourceClaims", FIELDS(SCALAR("name"), SCALAR("resourceClaimName"),
                                    SCALAR("resourceClaimTemplateName"))),
    OBJECT("workloadRef", FIELDS(SCALAR("name"), SCALAR("podGroup"), SCALAR("podGroupReplicaKey"))),
    OBJECT("schedulingGroup", FIELDS(SCALAR("podGroupName"))),
    END,
};

static const struct field container_state[] = {
    OBJECT("waiting", FIELDS(SCALAR("reason"))),
    OBJECT("running", FIELDS(SCALAR("startedAt"))),
    OBJECT("terminated", FIELDS(SCALAR("exitCode"), SCALAR("signal"), SCALAR("reason"), SCALAR("startedAt"),
                                SCALAR("finishedAt"), SCALAR("containerID"))),
    END,
};

static const struct field container_status[] = {
    SCALAR("name"), SCALAR("ready"), SCALAR("started"), SCALAR("restartCount"), SCALAR("image"),
    SCALAR("imageID"), SCALAR("containerID"),
    OBJECT("state", container_state),
    OBJECT("lastState", container_state),
    OBJECT("resources", resources),
    OBJECT("allocatedResources", scalar_map),
    OBJECT("allocatedResourcesStatus",
           FIELDS(SCALAR("name"), OBJECT("resources", FIELDS(SCALAR("resourceID"), SCALAR("health"))))),
    END,
};

static const struct field status[] = {
    SCALAR("phase"), SCALAR("reason"), SCALAR("observedGeneration"), SCALAR("hostIP"), SCALAR("podIP"),
    SCALAR("startTime"), SCALAR("qosClass"),
    OBJECT("hostIPs", FIELDS(SCALAR("ip"))),
    OBJECT("podIPs", FIELDS(SCALAR("ip"))),
    OBJECT("conditions", FIELDS(SCALAR("type"), SCALAR("status"), SCALAR("reason"), SCALAR("observedGeneration"),
                                SCALAR("lastProbeTime"), SCALAR("lastTransitionTime"))),
    OBJECT("containerStatuses", container_status),
    OBJECT("initContainerStatuses", container_status),
    OBJECT("ephemeralContainerStatuses", container_status),
    OBJECT("resources", resources),
    OBJECT("allocatedResources", scalar_map),
    OBJECT("resourceClaimStatuses", FIELDS(SCALAR("name"), SCALAR("resourceClaimName"))),
    OBJECT("extendedResourceClaimStatus",
           FIELDS(SCALAR("resourceClaimName"),
                  OBJECT("requestMappings", FIELDS(SCALAR("containerName"), SCALAR("resourceName"),
                                                   SCALAR("requestName"))))),
    END,
};

static const struct field redacted_pod[] = {
    OBJECT("metadata", metadata), OBJECT("spec", spec), OBJECT("status", status), END,
};

// The envelope has to look into the metadata, so that is not copied in one piece.
#define ALL_OTHERS {.matches = is_any_name, .rule = RULE_WHOLE}
static const struct field whole_pod[] = {OBJECT("metadata", FIELDS(ALL_OTHERS)), ALL_OTHERS, END};
// clang-format on

static void check_kind(struct filter *filter, struct buf *kind)
{
    if (!span_equal(buf_span(kind), SPAN("\"PodList\"")))
        filter_fail(filter, "not a PodList");
    buf_clear(kind);
}

#define OPENING "{\"kind\":\"PodList\",\"apiVersion\":\"v1\",\"metadata\":{},\"items\":["

const struct envelope_input pod_list_input = {
    .header = SCALAR("kind"),
    .list = "items",
    .owner = "metadata",
    .read_header = check_kind,
};

static const struct field list_metadata[] = {SCALAR("resourceVersion"), SCALAR("continue"), END};

const struct envelope_input paged_pod_list_input = {
    .header = SCALAR("kind"),
    .paging = OBJECT("metadata", list_metadata),
    .list = "items",
    .owner = "metadata",
    .read_header = check_kind,
};

const struct envelope_format redacted_pods_format = {
    .input = &pod_list_input,
    .opening = OPENING,
    .closing = "]}\n",
    .item.members = redacted_pod,
};

const struct envelope_format tenant_pods_format = {
    .input = &pod_list_input,
    .opening = OPENING,
    .closing = "]}\n",
    .item.members = whole_pod,
};
