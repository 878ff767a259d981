// The one form of a message's head, whichever HTTP version carried it. Only known headers are kept, so that
// no other can be passed on. A head owns nothing: its headers and their text are in its maker's memory.
#pragma once

#include "lib/base/buf.h"
#include "lib/base/outcome.h"

#define HEAD_SIZE_LIMIT (32 * KIB) // without a request's URL
#define HEADER_COUNT_LIMIT 100
// An exec's command is in its query. This has room for the longest argument that Linux takes, 128 KiB, even
// if every byte of it is percent-encoded.
#define URL_SIZE_LIMIT (400 * KIB)
// For every path, and for the whole URL of any request that cannot hold a command.
#define SHORT_URL_LIMIT (16 * KIB)

enum header_id {
    HEADER_UNKNOWN,
    HEADER_ACCEPT,
    HEADER_ACCEPT_ENCODING,
    HEADER_ACCEPT_LANGUAGE,
    HEADER_ACCEPT_RANGES,
    HEADER_AGE,
    HEADER_ALLOW,
    HEADER_AUDIT_ID,
    HEADER_AUTHORIZATION,
    HEADER_CACHE_CONTROL,
    HEADER_CONNECTION,
    HEADER_CONTENT_DISPOSITION,
    HEADER_CONTENT_ENCODING,
    HEADER_CONTENT_LENGTH,
    HEADER_CONTENT_RANGE,
    HEADER_CONTENT_TYPE,
    HEADER_DATE,
    HEADER_ETAG,
    HEADER_EXPECT,
    HEADER_HOST,
    HEADER_IF_MATCH,
    HEADER_IF_MODIFIED_SINCE,
    HEADER_IF_NONE_MATCH,
    HEADER_IF_RANGE,
    HEADER_IF_UNMODIFIED_SINCE,
    HEADER_KUBECTL_COMMAND,
    HEADER_KUBECTL_SESSION,
    HEADER_LAST_MODIFIED,
    HEADER_LOCATION,
    HEADER_PROCESS_START_TIME,
    HEADER_RANGE,
    HEADER_RETRY_AFTER,
    HEADER_TRANSFER_ENCODING,
    HEADER_UPGRADE,
    HEADER_USER_AGENT,
    HEADER_VARY,
    HEADER_WEBSOCKET_ACCEPT,
    HEADER_WEBSOCKET_EXTENSIONS,
    HEADER_WEBSOCKET_KEY,
    HEADER_WEBSOCKET_PROTOCOL,
    HEADER_WEBSOCKET_VERSION,
    HEADER_ORIGIN,
    HEADER_ACCEPTED_STREAM_PROTOCOLS,
    HEADER_CONTENT_TYPE_OPTIONS,
    HEADER_FORWARDED_FOR,
    HEADER_FORWARDED_URI,
    HEADER_GO_PPROF,
    HEADER_REAL_IP,
    HEADER_REMOTE_WRITE_VERSION,
    HEADER_SAMPLES_WRITTEN,
    HEADER_HISTOGRAMS_WRITTEN,
    HEADER_EXEMPLARS_WRITTEN,
    HEADER_SCRAPE_TIMEOUT,
    HEADER_STREAM_PROTOCOL,
    HEADER_ID_COUNT,
};

// When a header crosses the gate. One with none of these is only read, or only written by us.
enum header_passage {
    PASS_UP = 1,         // to the upstream, unless a view reads the answer
    PASS_UP_ALWAYS = 2,  // to the upstream, view or not
    PASS_UP_UPGRADE = 4, // to the upstream, in a handshake
    PASS_DOWN = 8,       // to the caller, unless a view rewrote the answer
};

struct header_type {
    struct span name;
    unsigned passage;
};

extern const struct header_type header_types[HEADER_ID_COUNT];

struct header {
    enum header_id id;
    struct span value;
};

#define LENGTH_UNKNOWN INT64_C(-1)

struct head {
    struct span method, target; // of a request
    bool is_http10;             // of a request
    int status;                 // of a response
    int64_t length;             // of the body
    uint64_t present, repeated; // a bit for each header_id
    size_t count, room;
    struct header *headers;
};

// The most headers of any head: those that came, and our own.
#define HEAD_ROOM (HEADER_COUNT_LIMIT + 8)
// The head of an answer that is being made. It lasts to the end of the block.
#define ANSWER_HEAD(code, size)       \
    ((struct head){.status = (code),  \
                   .length = (size),  \
                   .room = HEAD_ROOM, \
                   .headers = (struct header[HEAD_ROOM]){{.id = HEADER_UNKNOWN}}})

#define HEADER_BIT(id) (UINT64_C(1) << (id))

enum header_id header_id_of(struct span name);

// Leaves no room for headers.
void head_reset(struct head *head);
// Resets the head, and gives it room for `count` headers behind the end of `text`, which may move now and
// must not grow afterwards. So a request that stays open for days holds no more than it brought.
MUST_USE bool head_begin(struct head *head, struct buf *text, size_t count);
// The value is borrowed. An unknown header is left out; so is one beyond the room, which parsers refuse
// first.
void head_add(struct head *head, enum header_id id, struct span value);
// The first value, or the empty span.
struct span head_get(const struct head *head, enum header_id id);

static inline bool head_has(const struct head *head, enum header_id id)
{
    return (head->present & HEADER_BIT(id)) != 0;
}

// Walks the comma-separated entries of every line of one header.
struct entries {
    const struct head *head;
    enum header_id id;
    size_t next_header;
    struct span rest;
};

bool entries_next(struct entries *entries, struct span *entry);
bool head_lists(const struct head *head, enum header_id id, struct span wanted);

// A tab does not count.
bool header_holds_control(struct span value);
// Sets `length`, and refuses a head whose values or body length have a second reading.
MUST_USE bool head_validate(struct head *head, struct refusal *refusal);
// "Name: value" and CRLF.
void header_write(struct buf *out, enum header_id id, struct span value);
bool status_has_body(int status);
