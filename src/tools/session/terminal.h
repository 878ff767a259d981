// Cuts a program's output into characters and control sequences, and lets through only those that draw. So
// what a recording holds cannot set a reviewer's clipboard or title, change how the terminal takes input, or
// make it answer. Each token is whole, however the bytes were split. No I/O.
//
//   TEXT      ESC -> ESCAPE; anything else is a character or a control
//   ESCAPE    [ -> SEQUENCE; ] P X ^ _ k -> STRING; a final byte -> TEXT
//   SEQUENCE  a final byte -> TEXT
//   STRING    BEL or a new line -> TEXT; ESC -> ESCAPE. A string that never ends must not hide the rest.
#pragma once

#include "lib/base/buf.h"
#include "lib/base/unicode.h"

#define TOKEN_LIMIT 64
// Of a terminal whose caller never stated a size.
#define USUAL_COLUMNS 80
#define USUAL_ROWS 24

enum token_kind {
    TOKEN_CHARACTER, // valid UTF-8; bytes that are not become U+FFFD
    TOKEN_CONTROL,   // one byte, such as CR
    TOKEN_SEQUENCE,  // starts with ESC
};

typedef void token_fn(void *context, enum token_kind kind, struct span token);

// Zeroed memory is ready.
struct terminal_filter {
    enum {
        IN_TEXT,
        IN_ESCAPE,
        IN_SEQUENCE,
        IN_STRING
    } state;
    char held[TOKEN_LIMIT]; // the part of a character or a sequence that has come
    size_t held_len;        // in a string, which is not kept, its length
    bool keys;              // set it for what was typed: no sequence is looked for, and every control passes
};

void terminal_filter_feed(struct terminal_filter *filter, struct span bytes, token_fn *take, void *context);

// Undoes all the modes that the filter lets a recording set.
#define TERMINAL_RESET "\033[0m\033(B\017\033[4l\033[?7h\033[?25h\033[?1047l\0337\033[?6l\033[r\0338"
