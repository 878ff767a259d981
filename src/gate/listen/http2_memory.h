// An allocator for one nghttp2_session, which counts what that holds. It also wipes what it frees,
// because callers' tokens pass through nghttp2's header tables.
#pragma once

#include <nghttp2/nghttp2.h>

// `*held` follows the bytes in use, and must outlive the nghttp2_session.
nghttp2_mem http2_allocator(size_t *held);
