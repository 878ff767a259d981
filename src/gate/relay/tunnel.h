// A tunnel carries out a request to switch protocols: an exec, an attach or a port-forward. It owns the
// connection to the kubelet and the recording, and it alone decides when either side is read. To the relay it
// is a source. If the kubelet answers with anything but 101, that answer is passed on like any other.
//
//   Stage       Next        When
//   PREPARING   ASKING      the recording's first line is written, if there is to be one
//   ASKING      OPEN        the answer is 101
//   OPEN        DELIVERING  the kubelet has ended the session with its Status, which the caller has yet to
//   take any         CLOSED      tunnel_close
//
// The caller's bytes go to the kubelet only once they are in the recording. A session that ends in any other
// way than with the kubelet's Status is given one of Failure, so that its client fails.
#pragma once

#include "gate/admission/permit.h"
#include "gate/record/recording.h"
#include "gate/relay/reply.h"
#include "gate/relay/source.h"

// NULL when out of memory. The terms and the reply must last until tunnel_free.
struct tunnel *tunnel_new(const struct permit_terms *terms, struct reply *reply);
// Accepts NULL. A recorded one must have raised `recorded`.
void tunnel_free(struct tunnel *tunnel);
struct source *tunnel_source(struct tunnel *tunnel);

// Follows tunnel_close, once the file is closed. `failed`: the recording lacks more than output past a limit.
typedef void tunnel_recorded_fn(void *owner, const struct recording_note *note, bool failed);
// Before the source is started. `request` is any event of the request.
MUST_USE bool tunnel_record(struct tunnel *tunnel, struct recorder *recorder,
                            const struct audit_event *request, tunnel_recorded_fn *recorded, void *owner,
                            struct error *error);

void tunnel_take_input(struct tunnel *tunnel, struct span bytes);

// While the call can still be written to. Returns the outcome, which is OK if the caller left only after the
// end.
enum outcome tunnel_close(struct tunnel *tunnel, enum outcome outcome, const char *message);
// Negative if the kubelet has given none.
int tunnel_exit_code(const struct tunnel *tunnel);
