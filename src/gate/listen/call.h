// One request from a caller and the way to answer it, the same for every HTTP version.
//
// The connection owns the memory of a call. Whoever is given the call may use it until call_end, or until
// the event `gone` returns. Within `gone` it may still respond and call call_end.
#pragma once

#include "lib/base/certificate_proof.h"
#include "lib/http/request.h"
#include "lib/net/address.h"
#include "lib/net/party.h"

#include <openssl/x509.h>

// The far end of a caller's connection.
struct peer {
    char ip[INET6_ADDRSTRLEN]; // "" on a Unix socket
    struct digest key;         // of the IP
    struct party *address_party;
    bool local;         // came in through the local listener
    bool authenticated; // some request of its has been; see call_assign_connection
    // The certificates that it sent, or NULL. It has proved that it holds the leaf's key, and nothing more.
    X509 *leaf;
    STACK_OF(X509) * chain; // without the leaf
    struct certificate_proof proof;
};

// No event is raised from within a function of this interface.
struct call_events {
    void (*drained)(void *owner);                 // the backlog is gone
    void (*data)(void *owner, struct span bytes); // through a tunnel
    void (*gone)(void *owner, enum outcome why);  // the call ends when this returns
    void (*body)(void *owner);                    // see call_read_body
};

struct call;

struct call_ops {
    int (*respond)(struct call *call, const struct head *response);
    void (*write)(struct call *call, struct span bytes);
    size_t (*backlog)(const struct call *call);
    void (*pause)(struct call *call, bool paused);
    void (*end)(struct call *call, bool whole);
    void (*assigned)(struct call *call);
    void (*assign_connection)(struct call *call, struct party *party);
    bool (*is_delivered)(const struct call *call);
    void (*read_body)(struct call *call);
};

struct call {
    const struct call_ops *ops;
    const struct call_events *events; // set by whoever takes the call and does not end it at once
    void *owner;
    struct peer *peer;
    struct party *party;
    struct request request; // whole, or with its refusal or `lacks_body` set
};

// Who pays for the call. At first that is whoever pays for its connection.
static inline struct party *call_party(const struct call *call)
{
    return call->party;
}

// From now on `party` pays for the request and for the unsent part of the answer. If the memory budget cuts
// them, the call is `gone` with OUTCOME_OUT_OF_MEMORY, and the connection's other calls go on.
static inline void call_assign(struct call *call, struct party *party)
{
    struct party *former = call->party;
    call->party = party_ref(party);
    call->ops->assigned(call);
    party_unref(former);
}

// Says who the caller is, so that its connection no longer shares the fate of strangers at its address. The
// first user stands. NULL is for a caller that speaks for many parties, as the API server does: its
// connection becomes the gate's own, which is not cut for memory nor for resetting streams.
static inline void call_assign_connection(struct call *call, struct party *party)
{
    call->ops->assign_connection(call, party);
}

// For a request that lacks its body, so that only a caller who has been authorized can make the gate hold a
// large one. The event `body` follows when it is whole, or when the request's refusal is set.
static inline void call_read_body(struct call *call)
{
    call->ops->read_body(call);
}

// Adds the framing. A 101 with an Upgrade header makes the call a tunnel. Returns the status that the caller
// gets. That is another one if its HTTP version cannot carry this answer, whose body is then dropped.
static inline int call_respond(struct call *call, const struct head *response)
{
    return call->ops->respond(call, response);
}

static inline void call_write(struct call *call, struct span bytes)
{
    call->ops->write(call, bytes);
}

static inline size_t call_backlog(const struct call *call)
{
    return call->ops->backlog(call);
}

// For a tunnel: stops and resumes `data`.
static inline void call_pause(struct call *call, bool paused)
{
    call->ops->pause(call, paused);
}

// For a tunnel: whether all that was written has reached the caller's machine.
static inline bool call_is_delivered(const struct call *call)
{
    return call->ops->is_delivered(call);
}

// What a call said, for an audit event that is written after its end.
struct kept_call {
    struct call call; // only its request and its peer's address may be read
    struct peer peer;
};

// Just before call_end. The request's text moves, so spans into it stay valid until request_free of the copy.
static inline void call_keep(struct call *call, struct kept_call *kept)
{
    kept->peer = *call->peer;
    kept->call = (struct call){.peer = &kept->peer, .request = call->request};
    call->request.text = call->request.body = call->request.extension_lines = (struct buf){0};
}

// Unless `whole`, the answer is cut off so that the caller can tell. The call is gone afterwards.
static inline void call_end(struct call *call, bool whole)
{
    call->events = NULL;
    call->ops->end(call, whole);
}
