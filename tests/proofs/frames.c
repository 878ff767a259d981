// The frame tracker stays within its head and its input, and always moves on. The proof is by induction: it
// holds for one read from any state that the tracker can be in, and leads to such a state again. So it holds
// for a session of any length.
#include "gate/relay/frames.h"
#include "proof.h"

#define READ_SIZE 18

// While a head is incomplete, there is room for another byte of it.
static bool is_sound(const struct frames *frames)
{
    bool is_spdy = frames->framing == FRAMING_SPDY;
    size_t longest = is_spdy ? 12 : frames->from_caller ? 14 : 11;
    return frames->framing == FRAMING_UNKNOWN || frames->head_len < longest + (frames->payload_left > 0);
}

int main(void)
{
    char bytes[READ_SIZE];
    struct frames frames;
    frames.from_caller = nondet_bool();
    __CPROVER_assume((unsigned)frames.framing <= FRAMING_WEBSOCKET_BASE64 && is_sound(&frames));
    const struct span read = any_text_in(bytes, sizeof bytes);
    struct span rest = read;

    struct span payload = frames_take(&frames, &rest);

    PROVE(is_sound(&frames));
    PROVE(read.len == 0 || rest.len < read.len);
    PROVE(rest.len == 0 || rest.ptr + rest.len == read.ptr + read.len);
    PROVE(payload.len == 0 ||
          (payload.ptr >= read.ptr && payload.ptr + payload.len + rest.len == read.ptr + read.len));
    PROVE(rest.len == 0 || frames_are_between(&frames));
    return 0;
}
