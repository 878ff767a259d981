// Shows the one recording in an archive, in one of three forms. It holds the start back until all input is
// read: by then it knows the terminal's size, and whether the input holds more than one recording.
#pragma once

#include "tools/session/archive.h"
#include "tools/session/screen.h"
#include "tools/session/transcript.h"

#define EXPORT_HOLD_LIMIT (64 * MIB) // a longer recording is shown as it is read

enum export_form {
    FORM_ASCIICAST,
    FORM_TEXT,
    FORM_REPLAY
};

// Call export_init, and then set the screen's options. It must not move.
struct export
{
    struct archive archive; // feed this
    struct screen screen;
    enum export_form form;

    struct transcript transcript;
    struct session *session; // the first that had something to show
    struct buf held;         // moments, each followed by its bytes
    bool begun;
};

void export_init(struct export *export, FILE *out);
// After archive_finish: the one recording, or NULL if there is none or several, or it cannot be opened.
const struct session *export_choose(struct export *export, struct error *error);
// Shows the chosen recording, or what is left of it.
void export_finish(struct export *export);
void export_free(struct export *export);
