// Finds a stream's type in SPDY's header blocks. All blocks of one direction are one zlib stream, and the
// server reads one block from that stream for each frame, wherever in the stream the frame itself ended.
#pragma once

#include "tools/session/channels.h"

#include <zlib.h>

// Of what may be inflated and not yet read. A real block has under 100 bytes.
#define SPDY_INFLATED_LIMIT (64 * KIB)

// Zeroed memory is ready.
struct spdy_headers {
    z_stream zlib;
    bool started;
    bool failed; // for good, since each block builds on those before it
    struct buf inflated;
};

// Takes one frame's compressed bytes, and reads one block. CHANNEL_COUNT if that names no known type, or
// cannot be read.
enum channel_id spdy_headers_read(struct spdy_headers *headers, struct span compressed);
void spdy_headers_free(struct spdy_headers *headers);
