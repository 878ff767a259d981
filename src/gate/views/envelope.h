// Streams a JSON document that holds one long list of pods, and keeps the allowed fields of the wanted
// namespace's pods. Here a pod's namespace is found, so here it is decided whose a pod is.
//
// A kubelet writes the namespace among a pod's first few hundred bytes. Those are held back; from then on the
// pod is either written as it comes or skipped, and its size costs no memory.
#pragma once

#include "gate/views/allow.h"

// For what is kept of a pod before its namespace. A pod of 1.5 MiB, the most that etcd takes, can grow
// sixfold in JSON, so even an upstream that writes the namespace last stays below this.
#define ENVELOPE_HELD_LIMIT (10 * MIB)
// For the allowed fields of a pod that a format converts. Past it, the format gets only the pod's metadata.
#define ENVELOPE_CONVERTED_LIMIT (256 * KIB)

// A kind of input. Its header and its list must be there.
struct envelope_input {
    struct field header;
    struct field paging; // optional: a member whose allowed fields go to the format's `write_closing`
    const char *list;
    const char *owner; // the member of an item that holds its namespace
    // Checks what the allow-list kept of the header. What it leaves there follows the output's `closing`, and
    // is followed by `ending`.
    void (*read_header)(struct filter *filter, struct buf *header);
    const char *ending;
};

// The allowed fields of one pod, as a JSON object.
struct held_item {
    struct buf *json; // may be changed
    struct span namespace;
    bool is_cut; // it was over the limit, and ends after its owner member
};

struct envelope_format {
    const struct envelope_input *input;
    const char *opening, *closing;
    // These two take their place in a format whose framing varies.
    void (*write_opening)(struct filter *filter);
    void (*write_closing)(struct filter *filter, struct span paging);
    struct field item; // must keep the owner member, with its name and namespace
    // Writes the output for one item. Without it, the allowed fields are the output.
    void (*convert)(struct filter *filter, const struct held_item *item);
};

extern const struct envelope_input pod_list_input, paged_pod_list_input;
extern const struct envelope_format redacted_pods_format, tenant_pods_format, tenant_stats_format,
    devices_format, device_metrics_format, device_list_format;

// Where in the document the scanner is. Each place is entered from the one that it is indented under, when
// that value starts, and is left for the same one when the value ends.
enum envelope_place {
    OUTSIDE,
    IN_DOCUMENT,  //  {
    IN_HEADER,    //    "kind": ...
    IN_LIST,      //    "items": [
    IN_ITEM,      //      {
    IN_OWNER,     //        "metadata": {
    IN_NAMESPACE, //          "namespace": ...
    IN_POD_NAME,  //          "name": ...   (only when one pod is wanted)
};

// An item starts UNDECIDED, and its namespace (with its name, if one pod is wanted) moves it on.
enum item_fate {
    UNDECIDED, // its allowed fields go to `held`
    STREAMED,  // they go to the output
    CONVERTED, // they go on to `held`, and at its end to the format's `convert`
    DROPPED,
};

// Starts zeroed, but for `format`. It owns its buffers, and must not move.
struct envelope {
    const struct envelope_format *format;
    struct json_scanner json;
    struct allow_copy copy;
    enum envelope_place place;
    bool seen_header, seen_paging, seen_list, seen_owner, seen_namespace, seen_name;
    unsigned keys_lacking; // how many of the namespace and the name have yet to match
    enum item_fate fate;
    size_t owner_end; // the length of `held` once the owner member was whole, or 0
    struct buf header, paging, held, namespace, pod_name;
    struct capped_buf out, key_sink;
};

// Returns how much of `input` it has read: all but a few bytes that need more to follow.
size_t envelope_read(struct envelope *envelope, struct filter *filter, struct span input);
// Only this closes the output, so that it is never a whole document unless the input was one.
void envelope_finish(struct envelope *envelope, struct filter *filter);
size_t envelope_memory(const struct envelope *envelope);
void envelope_free(struct envelope *envelope);
