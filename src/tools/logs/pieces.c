#include "tools/logs/pieces.h"

struct split_line *pieces_find(struct split_lines *pieces, struct span source)
{
    for (struct split_line *line = pieces->lines; line < pieces->lines + SPLIT_LINE_LIMIT; line++)
        if (span_equal(buf_span(&line->source), source))
            return line;
    return NULL;
}

struct split_line *pieces_begin(struct split_lines *pieces, struct span source, bool *lost_one)
{
    struct split_line *line = pieces_find(pieces, SPAN(""));
    *lost_one = !line;
    if (!line)
        line = &pieces->lines[pieces->next_victim++ % SPLIT_LINE_LIMIT];
    split_line_free(line);
    buf_add(&line->source, source);
    return line;
}

bool split_line_add(struct split_line *line, struct span piece, size_t size_limit)
{
    if (line->text.len == 0)
        line->first_len = piece.len;
    line->too_long |= line->text.len + piece.len > size_limit;
    if (!line->too_long)
        buf_add(&line->text, piece);
    return !line->text.failed && !line->source.failed;
}

void split_line_free(struct split_line *line)
{
    buf_free(&line->source);
    buf_free(&line->text);
    *line = (struct split_line){0};
}
