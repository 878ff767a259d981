// Lets the gate end an exec or attach so that its client fails. kubectl takes a closed connection for
// success, and only a Status on the error stream for a failure. A Status can go only between two frames, so
// the kubelet's output is passed on in whole frames. Nothing is ever padded. No I/O.
#pragma once

#include "gate/relay/frames.h"
#include "lib/base/buf.h"

// Container runtimes send 32 KiB at a time, and a Status may repeat the command. A longer frame passes as it
// comes.
#define WHOLE_FRAME_LIMIT (512 * KIB)

// Zeroed memory knows no frames, and passes all bytes as they come.
struct session_frames {
    struct frames input, output;
    bool always_has_status; // from v4 on; older protocols send plain text, and only for a failure
    struct buf held;        // the start of a frame of output
    bool is_inside_frame;   // the caller has been given a part of one
    struct buf status;      // what the error stream has carried
    bool has_ended;         // the caller has been given all that says how the command ended
    bool caller_has_closed; // so a Status is no longer owed
};

// `upgrade` and `subprotocol` are those of the 101.
void session_frames_begin(struct session_frames *session, struct span upgrade, struct span subprotocol);
void session_frames_free(struct session_frames *session);

static inline size_t session_frames_memory(const struct session_frames *session)
{
    return session->held.capacity + session->status.capacity;
}

void session_frames_note_input(struct session_frames *session, struct span bytes);

enum output_result {
    OUTPUT_TAKEN,
    OUTPUT_CLOSES_EARLY, // the kubelet is closing the session without a Status; that frame was not passed
    OUTPUT_OUT_OF_MEMORY,
};

// Calls `pass` with what may go to the caller now. After any other result than TAKEN, end the session.
enum output_result session_frames_take_output(struct session_frames *session, struct span bytes,
                                              void (*pass)(void *context, struct span bytes), void *context);

// Whether it is known that the session is not over.
bool session_frames_owe_status(const struct session_frames *session);
// Appends a Status of Failure and the frame that closes the session, if they can be sent now.
void session_frames_write_failure(const struct session_frames *session, struct span message, struct buf *out);
