// Reads JSON entries, such as audit events, from logs as people have them: files, folders and standard input,
// plain or gzip, with lines that were prefixed, wrapped, split or indented. Memory is bounded, and every line
// that is skipped is accounted for. The caller owns the reader, and says through `take` what an entry is.
#pragma once

#include "lib/base/error.h"
#include "tools/logs/multiline.h"
#include "tools/logs/unwrap.h"
#include "tools/output/notices.h"

// Ready when `take` and `context` are set and the rest is zero.
struct entry_reader {
    entry_fn *take;
    void *context;
    // These are optional:
    const char *noun;                                               // what notices call an entry
    const char *const *refusal;                                     // once it points at a text, reading fails
    bool (*wants)(void *context, struct span path, bool is_folder); // as in files.h

    const char *name;       // of the present file
    struct notices notices; // complete after entry_reader_finish
    uint64_t skipped_before_file, files_without_entry;
    struct notices file_notices; // about those files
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
MUST_USE bool entry_reader_read(struct entry_reader *reader, const char *path, struct error *error);
// For input that is at hand: the start of a file, any piece of it, and its end.
void entry_reader_begin_file(struct entry_reader *reader, const char *name);
void entry_reader_feed(struct entry_reader *reader, struct span input);
void entry_reader_end_file(struct entry_reader *reader);
// False once there is no use in feeding more.
MUST_USE bool entry_reader_check(const struct entry_reader *reader, struct error *error);
// Writes the notices. Fails only if memory ran out.
MUST_USE bool entry_reader_finish(struct entry_reader *reader, struct error *error);
uint64_t entry_reader_skipped(const struct entry_reader *reader);
void entry_reader_free(struct entry_reader *reader);
