// Finds what a gate needs to stand in for this node's kubelet, and keeps copies of it in steer's folder.
//
// A TLS handshake with the kubelet shows its certificate, and the names of the CAs that it trusts for
// clients. The key is the one on the node's disk that fits that certificate, which also proves that it was
// the kubelet that answered. No other key is copied, and so serve never sees the node's client certificate.
#pragma once

#include "lib/base/buf.h"
#include "lib/base/document.h"
#include "lib/net/address.h"

struct kubelet_search {
    const char *dir; // of the notes
    uint16_t port;
    const char *node_ip;       // or NULL
    struct strings key_dirs;   // each is searched, and nothing below it
    struct strings client_cas; // files; none if serve has a client CA of its own
    const char *cluster_ca;    // a file, whose CAs may sign the kubelet's next certificate; or NULL
    bool shares_key;
};

// Zeroed memory has found nothing yet.
struct kubelet {
    struct address address;
    struct buf shown; // what the handshake showed when the files were written
};

enum kubelet_result {
    KUBELET_FOUND,
    KUBELET_SILENT,
    KUBELET_FILES_MISSING,
    KUBELET_FILES_DENIED, // also when a file was replaced after the sandbox had allowed it
};

// Blocks for a few seconds at most. Writes the files only when the kubelet has changed.
enum kubelet_result kubelet_find(const struct kubelet_search *search, struct kubelet *kubelet,
                                 struct error *error);
