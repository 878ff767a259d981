// A tap sits in a tunnel and feeds its recording. The caller's bytes go upstream only once they are in the
// file, so nothing runs unrecorded. While the file is behind, neither side of the tunnel is read.
//
// The exchange opens a tap before it starts the relay, lends it to the relay, and closes it in place of
// writing the request's last event. The tap frees itself once the recording's file is closed.
#pragma once

#include "gate/listen/call.h"
#include "gate/record/recording.h"
#include "lib/http/fetch.h"

struct tap_events {
    void (*ready)(void *owner); // the recording has begun
    // The owner must end the request, which closes the tap.
    void (*failed)(void *owner, enum outcome outcome, const char *message);
};

// `request` is any event of the request. NULL if it has failed at once, which it has then reported.
struct tap *tap_open(struct recorder *recorder, const struct audit_event *request, struct party *party,
                     const struct tap_events *events, void *owner);
// No event follows.
void tap_close(struct tap *tap, const struct audit_event *last);

// For the relay. These three are false if the tap has failed, and the relay has thereby been stopped.
MUST_USE bool tap_enter_tunnel(struct tap *tap, struct call *call, struct fetch *fetch,
                               const struct head *answer);
MUST_USE bool tap_take_output(struct tap *tap, struct span bytes);
// The tap writes these to the fetch later.
bool tap_take_input(struct tap *tap, struct span bytes);
// Whether the relay must leave both sides paused. Accepts NULL.
bool tap_is_behind(const struct tap *tap);
// Takes the fetch over, to hang it up once the caller's last bytes are recorded and sent.
void tap_hang_up(struct tap *tap);
