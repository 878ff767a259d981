// The lines of a recording, which is a file of JSON lines. Every line names its recording and has a number,
// so that lines can be told apart and put in order after a log store has mixed them. The serving process and
// the offline readers share this one way to write a line: a reader writes each line again to check the
// file's digest. A line borrows what it points to. No I/O.
#pragma once

#include "lib/base/base64.h"

#include <openssl/evp.h>

// Version 1 lacks the line types from LINE_REQUEST on, and the labels LABEL_PERSON and LABEL_NAMING.
#define RECORDING_VERSION 2
#define RECORDING_EXTENSION ".jsonl"
// Of a line's data, so that a line of a tunnel's bytes stays below the 32 KiB that log shippers take.
#define LINE_DATA_LIMIT (16 * KIB)
#define SHA256_HEX_SIZE 65

enum line_type {
    LINE_START,    // its data is the request's path and query
    LINE_PROTOCOL, // the Upgrade of the 101, a space, and the subprotocol that was chosen
    LINE_INPUT,    // bytes from the caller
    LINE_OUTPUT,   // bytes to the caller
    LINE_END,      // the outcome of the request
    LINE_REQUEST,  // more of the path and query, right after LINE_START
    LINE_LIMIT,    // why output is not kept from here on, which makes the recording partial
    LINE_STATUS,   // after LINE_LIMIT, the payload of the error stream, which has the exit code
    LINE_OMITTED,  // the number of output bytes after LINE_LIMIT, a space, and their SHA-256
    LINE_TYPE_COUNT,
};

// What the first line says in the clear. Each is valid UTF-8.
enum label {
    LABEL_TIME,
    LABEL_USER,
    LABEL_NODE,
    LABEL_NAMESPACE,
    LABEL_POD,
    LABEL_SUBRESOURCE,
    LABEL_PERSON,     // for whom the API server opened the session
    LABEL_NAMING,     // as in the audit event
    LABEL_SEALED_KEY, // in base64; see seal.h
    LABEL_COUNT,
};

extern const char *const line_type_names[LINE_TYPE_COUNT];
extern const char *const label_names[LABEL_COUNT];

struct recording_line {
    struct span id;  // the request's audit ID
    uint64_t number; // from 0
    uint64_t micros; // since the recording began
    enum line_type type;
    uint64_t version;                // of LINE_START
    struct span labels[LABEL_COUNT]; // likewise
};

// A line is its head, its data in base64, and LINE_TAIL.
void line_write_head(struct buf *out, const struct recording_line *line);
#define LINE_TAIL "\"}\n"

// Leaves `hex` as it is if that fails.
void sha256_finish(EVP_MD_CTX *digest, char hex[SHA256_HEX_SIZE]);

// No less than a line with this much data takes, unless it is the first.
size_t line_size_bound(size_t data_len);
