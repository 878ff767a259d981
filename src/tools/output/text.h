// Text that callers wrote: read without loss, and printed so that it stays text.
// It also reads and writes the times of logs. The caller frees the JSON that it gets.
#pragma once

#include "lib/base/json.h"

#include <stdio.h>

// Stands for U+0000 in a C string. It is not UTF-8, so no real name holds it.
#define TEXT_NUL "\xc0\x80"

// As json_parse, but U+0000 and lone surrogates become bytes that are not UTF-8, where cJSON would cut a
// string short or give up. NULL also for more than `value_limit` values.
cJSON *text_parse_json(struct span text, size_t value_limit);
// False if it holds a NUL, bytes that are not UTF-8, or the U+FFFD that a log writes for them.
bool text_is_exact(struct span text);

// Appends one character.
void utf8_write(struct buf *out, uint32_t code);

// Writes as \xNN whatever could drive a terminal or is invisible. Returns the columns used, and only
// measures if `out` is NULL.
size_t text_print(FILE *out, struct span text);
void text_print_html(FILE *out, struct span text);
// For a <pre>, and text that is already safe for a terminal.
void text_print_markup_as_text(FILE *out, struct span text);
// For a line of a transcript: the spaces around it, tabs and U+FFFD stay as they are.
void text_print_line(FILE *out, struct span text);
// A double-quoted string of ASCII alone.
void text_print_quoted(FILE *out, struct span text, bool yaml);

// Seconds since 1970 from RFC 3339.
MUST_USE bool time_parse(struct span text, int64_t *seconds);
MUST_USE bool time_parse_millis(struct span text, int64_t *millis);
#define TIME_TEXT_SIZE 32
struct span time_format(int64_t seconds, char text[TIME_TEXT_SIZE]);
