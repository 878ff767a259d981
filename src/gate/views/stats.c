// A tenant's Summary. Pod entries go through an allow-list too, because the kubelet repeats figures of the
// node's own file systems in them.
#include "gate/views/allow.h"
#include "gate/views/envelope.h"

// clang-format off
#define USAGE SCALAR("time"), SCALAR("usedBytes"), SCALAR("inodesUsed")
#define TRAFFIC SCALAR("name"), SCALAR("rxBytes"), SCALAR("rxErrors"), SCALAR("txBytes"), SCALAR("txErrors")

static const struct field pressure[] = {SCALAR("total"), SCALAR("avg10"), SCALAR("avg60"), SCALAR("avg300"), END};
static const struct field psi[] = {OBJECT("full", pressure), OBJECT("some", pressure), END};
static const struct field io[] = {SCALAR("time"), OBJECT("psi", psi), END};
static const struct field swap[] = {SCALAR("time"), SCALAR("swapAvailableBytes"), SCALAR("swapUsageBytes"), END};

static const struct field cpu[] = {
    SCALAR("time"), SCALAR("usageNanoCores"), SCALAR("usageCoreNanoSeconds"), OBJECT("psi", psi), END,
};

static const struct field memory[] = {
    SCALAR("time"), SCALAR("availableBytes"), SCALAR("usageBytes"), SCALAR("workingSetBytes"), SCALAR("rssBytes"),
    SCALAR("pageFaults"), SCALAR("majorPageFaults"), OBJECT("psi", psi), END,
};

static const struct field container[] = {
    SCALAR("name"), SCALAR("startTime"),
    OBJECT("cpu", cpu), OBJECT("memory", memory), OBJECT("io", io), OBJECT("swap", swap),
    OBJECT("rootfs", FIELDS(USAGE)),
    OBJECT("logs", FIELDS(SCALAR("time"), SCALAR("usedBytes"))), // its inodesUsed can be the node's
    OBJECT("accelerators", FIELDS(SCALAR("make"), SCALAR("model"), SCALAR("id"), SCALAR("memoryTotal"),
                                  SCALAR("memoryUsed"), SCALAR("dutyCycle"))),
    END,
};

// Only a claim has a capacity of its own. For any other volume, the kubelet gives the node's.
static const struct field volume[] = {
    USAGE, SCALAR("name"), OBJECT("volumeHealthStats", FIELDS(SCALAR("abnormal"))),
    GUARD("pvcRef", FIELDS(SCALAR("name"), SCALAR("namespace"))),
    GUARDED("availableBytes"), GUARDED("capacityBytes"), GUARDED("inodesFree"), GUARDED("inodes"),
    END,
};

static const struct field pod[] = {
    OBJECT("podRef", FIELDS(SCALAR("name"), SCALAR("namespace"), SCALAR("uid"))),
    SCALAR("startTime"),
    OBJECT("containers", container),
    OBJECT("cpu", cpu), OBJECT("memory", memory), OBJECT("io", io), OBJECT("swap", swap),
    OBJECT("network", FIELDS(SCALAR("time"), TRAFFIC, OBJECT("interfaces", FIELDS(TRAFFIC)))),
    OBJECT("volume", volume),
    OBJECT("ephemeral-storage", FIELDS(USAGE)),
    OBJECT("process_stats", FIELDS(SCALAR("process_count"))),
    END,
};

// A Summary must have a node, and agents label what they collect with its name.
static const struct field node[] = {SCALAR("nodeName"), END};
// clang-format on

static void check_node(struct filter *filter, struct buf *kept)
{
    struct span text = buf_span(kept);
    if (span_is(text, "{}") || span_is(text, "{\"nodeName\":null}")) {
        buf_clear(kept);
        buf_add_text(kept, "{\"nodeName\":\"\"}");
    } else if (!span_starts_with(text, SPAN("{\"nodeName\":\""))) {
        filter_fail(filter, UNEXPECTED_TYPE);
    }
}

static const struct envelope_input summary_input = {
    .header = OBJECT("node", node),
    .list = "pods",
    .owner = "podRef",
    .read_header = check_node,
    .ending = "}\n",
};

const struct envelope_format tenant_stats_format = {
    .input = &summary_input,
    .opening = "{\"pods\":[",
    .closing = "],\"node\":",
    .item.members = pod,
};
