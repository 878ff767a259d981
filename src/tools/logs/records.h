// Reads JSON records, such as audit events, from logs as people have them: files, folders and standard input,
// plain or gzip, with lines that were prefixed, wrapped, split or indented. Memory is bounded, and every line
// that is skipped is accounted for. The caller owns the reader, and says through `take` what a record is.
#pragma once

#include "lib/base/error.h"
#include "tools/logs/multiline.h"
#include "tools/logs/unwrap.h"

// Ready when `take` and `context` are set and the rest is zero.
struct record_reader {
    record_fn *take;
    void *context;
    const char *noun; // what notices call a record; "record" if NULL

    const char *name;   // of the present file
    struct buf notices; // lines for the user; complete after record_reader_finish
    uint64_t lines_ended;
    struct buf name_text;
    struct buf line; // the part of a line that came with earlier input
    enum {
        LINE_FITS,
        LINE_STREAMS, // it outgrew the buffer, and goes straight to `document`
        LINE_IS_DROPPED,
    } line_state;
    struct multiline document;
    struct unwrapper unwrapper;
    struct {
        uint64_t count;
        struct buf first_place;
    } results[LINE_RESULT_COUNT];
};

// `path` is a file, a folder, or "-" for standard input.
MUST_USE bool record_reader_read(struct record_reader *reader, const char *path, struct error *error);
// For input that is at hand: any piece of a file, and its end.
void record_reader_feed(struct record_reader *reader, struct span input);
void record_reader_end_file(struct record_reader *reader);
// Writes the notices. Fails only if memory ran out.
MUST_USE bool record_reader_finish(struct record_reader *reader, struct error *error);
uint64_t record_reader_skipped(const struct record_reader *reader);
void record_reader_free(struct record_reader *reader);
