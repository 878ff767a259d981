// The views' JSON scanner. It reads RFC 8259 in pieces of any size and keeps none of it, so a pod of any size
// costs no memory. Its user decides for each value whether to enter it, copy it or skip it.
//
// A copy is byte for byte, with two exceptions that keep it valid for every reader, whatever a tenant has put
// in its pod: text that is not Unicode becomes U+FFFD, and what is nested too deeply becomes a marker.
#pragma once

#include "gate/views/capped_buf.h"
#include "gate/views/filter.h"

#define JSON_NAME_LIMIT 1024 // the longest that Kubernetes allows, a label's, has 317 bytes
#define JSON_DEPTH_LIMIT MIB // deeper than an object that etcd takes could be
#define JSON_COPIED_DEPTH 64 // a usual pod list has under 20 levels, and some readers stop at 100
#define JSON_TOO_DEEP "{\"kubelet-gate/omitted\":\"nested too deeply\"}"

enum json_event {
    JSON_STOPPED, // the input is used up, but for a few bytes that need more to be read; or the filter failed
    JSON_VALUE,   // a value starts: call json_enter() or json_pass()
    JSON_PASSED,  // the value of the last json_pass() has ended
    JSON_CLOSED,  // the container of the last open json_enter() has ended
    JSON_GO_ON,   // used only inside the scanner
};

// Each value is told by its first byte.
enum json_type {
    JSON_OBJECT = '{',
    JSON_ARRAY = '[',
    JSON_STRING = '"',
    JSON_NULL = 'n',
};

// "After a value" is BEFORE_SEPARATOR inside a container, and otherwise AFTER_DOCUMENT.
enum json_state {
    BEFORE_VALUE,         // -> AT_VALUE
    AT_VALUE,             // -> BEFORE_FIRST_NAME, BEFORE_FIRST_ELEMENT, IN_STRING, IN_NUMBER, after a value
    BEFORE_FIRST_ELEMENT, // ] -> after a value; else BEFORE_VALUE
    BEFORE_FIRST_NAME,    // } -> after a value; else BEFORE_NAME
    BEFORE_NAME,          // " -> IN_NAME
    IN_NAME,              // " -> BEFORE_COLON
    BEFORE_COLON,         // : -> BEFORE_VALUE
    IN_STRING,            // " -> after a value
    IN_NUMBER,            // a byte that is no part of it -> after a value
    BEFORE_SEPARATOR,     // , -> BEFORE_NAME or BEFORE_VALUE; } or ] -> after a value
    AFTER_DOCUMENT,
};

// Starts zeroed.
struct json_scanner {
    // These describe the value of a JSON_VALUE.
    size_t depth;       // the containers around it
    char type;          // an enum json_type, or the first byte of a number or a Boolean
    struct buf name;    // see json_name()
    bool name_is_plain; // false for an escape, a byte that is not printable ASCII, or a name over the limit

    enum json_state state;
    unsigned char number_part; // while IN_NUMBER
    struct buf is_object;      // one bit for each open container
    char closer;               // the byte that ends the innermost one
    bool passing;
    size_t passing_depth;
    struct capped_buf *copy;     // where the bytes go as they are read, if anywhere
    struct capped_buf *cut_copy; // the same, set aside below JSON_COPIED_DEPTH
    struct capped_buf name_sink;
};

// Reads up to the next event, and takes what it has read off `input`.
enum json_event json_scan(struct json_scanner *scanner, struct filter *filter, struct span *input);
size_t json_scanner_memory(const struct json_scanner *scanner);
void json_scanner_free(struct json_scanner *scanner);

// For an object or an array: there will be an event for each value in it.
static inline void json_enter(struct json_scanner *scanner)
{
    scanner->passing = false;
}

// Copies the value to `copy`, which must last until JSON_PASSED, or with NULL skips it.
static inline void json_pass(struct json_scanner *scanner, struct capped_buf *copy)
{
    scanner->passing = true;
    scanner->passing_depth = scanner->depth;
    scanner->copy = copy;
}

// The name of the member whose value starts, as written, with its quotes. Empty for one over the limit.
static inline struct span json_quoted_name(const struct json_scanner *scanner)
{
    return scanner->name_sink.overflowed ? SPAN("") : buf_span(&scanner->name);
}

static inline struct span json_unquote(struct span string)
{
    return string.len >= 2 ? (struct span){string.ptr + 1, string.len - 2} : SPAN("");
}

// The same without its quotes.
static inline struct span json_name(const struct json_scanner *scanner)
{
    return json_unquote(json_quoted_name(scanner));
}
