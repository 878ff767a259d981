// An allocator for one nghttp2 session, which counts what the session holds. It also wipes what it frees,
// because callers' tokens pass through nghttp2's header tables.
#pragma once

#include <nghttp2/nghttp2.h>

// `*held` follows the bytes in use, and must outlive the session.
nghttp2_mem http2_allocator(size_t *held);
