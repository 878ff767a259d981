// What was typed in a session, as lines. Only the program in the pod knows what a key meant. This applies the
// keys that mean the same to shells and to the kernel's line editor, and names all others, such as <Tab>.
// More than a typo that is taken back is passed on first, since the program may have used it. No I/O.
#pragma once

#include "tools/session/terminal.h"
#include "tools/session/text_line.h"

#define TYPED_LINE_LIMIT 4096 // keys, after which a line is broken

// Zero it, and set the first group.
struct typing {
    struct line_sink *sink;
    bool edits; // otherwise every key stays as it came
    uint64_t now;

    struct key {
        char text[15]; // a character, or a name
        uint8_t len;
    } keys[TYPED_LINE_LIMIT];
    size_t len, cursor;
    struct buf before_deletion; // the line as it was when keys began to be taken back
    size_t deleted;
    char escape[TOKEN_LIMIT]; // a sequence that is not whole yet
    size_t escape_len;
    bool after_return;
};

// The context is the typing, and the tokens are those of a filter for keys.
token_fn typing_take;
// Passes on what is left, and frees it.
void typing_finish(struct typing *typing);
