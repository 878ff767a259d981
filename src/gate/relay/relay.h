// The relay carries out one permit: source -> view -> caller. It never sees a credential or the policy. Its
// source (source.h) is a fetch, a tunnel, or a snapshot that it shares with others.
//
//   Stage     Next      When
//   IDLE      LOCATING  the permit is for the aggregated API, which is asked where the answer comes from
//   LOCATING  WAITING   it has answered, and the request is sent
//   IDLE      WAITING   relay_start has sent the request
//   WAITING   RELAYING  the head of the answer comes
//   WAITING   TUNNEL    that head is a 101, which only a tunnel gives
//   RELAYING  FLUSHING  the source has ended, and the caller has yet to take the rest (likewise a TUNNEL)
//   any       IDLE      relay_stop, with which the owner answers `ended`
//
// The slow side sets the pace: while the caller has a backlog, the source is paused. The owner makes a relay
// once, and may use it for one permit after another. It owns the view, and any source but a tunnel.
#pragma once

#include "gate/admission/permit.h"
#include "gate/apiservice/api_service.h"
#include "gate/relay/reply.h"
#include "gate/relay/snapshot.h"
#include "gate/upstream/kubelets.h"

enum relay_stage {
    RELAY_IDLE,
    RELAY_LOCATING,
    RELAY_WAITING,
    RELAY_RELAYING,
    RELAY_TUNNEL,
    RELAY_FLUSHING,
};

// Where answers come from. The gate owns all of it.
struct sources {
    struct kubelets *kubelets;
    struct shelf shelf;
    const struct api_service *api_service; // or NULL
};

struct relay_events {
    void (*streaming)(void *owner); // the answer has begun, on a route for streams
    // Perhaps before relay_start returns. Without OUTCOME_OK, the owner refuses the call or breaks it off.
    void (*ended)(void *owner, enum outcome outcome, const char *message);
};

// NULL when out of memory.
struct relay *relay_new(struct sources *sources, const struct relay_events *events, void *owner);
// It must be idle. Accepts NULL.
void relay_free(struct relay *relay);

// The permit and the reply must last until relay_clear. `tunnel` is NULL unless the permit is for an upgrade.
void relay_start(struct relay *relay, const struct permit *permit, struct reply *reply,
                 struct source *tunnel);
enum relay_stage relay_stage(const struct relay *relay);

void relay_on_caller_drained(struct relay *relay);

// No event follows. Safe at any time.
void relay_stop(struct relay *relay);
// After relay_stop, and not from within an event: frees what the last permit needed.
void relay_clear(struct relay *relay);
