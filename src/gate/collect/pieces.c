#include "gate/collect/pieces.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define READ_SIZE (256 * KIB)

struct piece {
    uint64_t start;
    struct extent end;
};

static struct volume_path path_of(const struct pieces *pieces, const struct piece *piece)
{
    char lines[24] = "last";
    if (!piece->end.is_complete)
        snprintf(lines, sizeof lines, "%" PRIu64, piece->end.lines);
    return volume_path("%s/%012" PRIu64 "-%012" PRIu64 "-%s.jsonl", pieces->folder.text, piece->start,
                       piece->end.size, lines);
}

static bool read_name(struct span name, struct piece *piece)
{
    *piece = (struct piece){0};
    struct span start = span_cut(&name, '-'), end = span_cut(&name, '-'), lines = span_cut(&name, '.');
    piece->end.is_complete = span_is(lines, "last");
    return span_is(name, "jsonl") && span_to_uint(start, INT64_MAX, &piece->start) &&
           span_to_uint(end, INT64_MAX, &piece->end.size) && piece->start < piece->end.size &&
           (piece->end.is_complete || span_to_uint(lines, INT64_MAX, &piece->end.lines));
}

static int compare_starts(const void *a, const void *b)
{
    const struct piece *first = a, *second = b;
    return (first->start > second->start) - (first->start < second->start);
}

static struct piece *pieces_in(const struct buf *buf)
{
    return (struct piece *)(void *)buf->data;
}

static void append(struct buf *buf, const struct piece *piece)
{
    buf_add(buf, (struct span){(const char *)piece, sizeof *piece});
}

static bool list_sorted(struct pieces *pieces, const struct volume *volume, struct error *error)
{
    AUTO_BUF struct buf names = {0};
    struct piece piece;
    if (!volume_list(volume, pieces->folder.text, &names, error))
        return false;
    for (struct span rest = buf_span(&names); rest.len > 0;)
        if (read_name(span_cut(&rest, '\0'), &piece))
            append(&pieces->whole, &piece);
    if (pieces->whole.len > 0)
        qsort(pieces->whole.data, pieces->whole.len / sizeof piece, sizeof piece, compare_starts);
    return !pieces->whole.failed || fail_memory(error);
}

bool pieces_open(struct pieces *pieces, const struct volume *volume, struct volume_path folder,
                 struct error *error)
{
    pieces_free(pieces);
    pieces->folder = folder;
    if (!list_sorted(pieces, volume, error))
        return false;
    struct piece *all = pieces_in(&pieces->whole);
    size_t count = pieces->whole.len / sizeof *all;
    for (size_t i = 0; i < count; i++) {
        // Nothing is ever written after a torn piece, so one that is continued need not be measured.
        bool is_continued = i + 1 < count && all[i + 1].start == all[i].end.size;
        uint64_t size = all[i].end.size - all[i].start, real_size = size;
        if (!is_continued && !volume_file_size(volume, path_of(pieces, &all[i]).text, &real_size, error))
            return false;
        if (all[i].start > pieces->extent.size)
            return fail(error, "%s lacks the bytes from %" PRIu64 " on; restore them from a backup",
                        folder.text, pieces->extent.size);
        if (real_size != size) {
            append(&pieces->torn, &all[i]);
        } else if (all[i].start == pieces->extent.size) {
            pieces->extent = all[i].end;
            all[pieces->count++] = all[i];
        }
    }
    return !pieces->torn.failed || fail_memory(error);
}

void pieces_free(struct pieces *pieces)
{
    buf_free(&pieces->whole);
    buf_free(&pieces->torn);
    *pieces = (struct pieces){0};
}

static int compare_to_offset(const void *key, const void *member)
{
    const uint64_t *offset = key;
    const struct piece *piece = member;
    return (*offset >= piece->end.size) - (*offset < piece->start);
}

bool pieces_read(const struct pieces *pieces, const struct volume *volume, uint64_t *offset, struct buf *out,
                 struct error *error)
{
    const struct piece *piece =
        bsearch(offset, pieces->whole.data, pieces->count, sizeof *piece, compare_to_offset);
    size_t len = MIN(piece->end.size - *offset, READ_SIZE);
    *offset += len;
    return volume_read(volume, path_of(pieces, piece).text, *offset - len - piece->start, len, out, error);
}

bool pieces_add(struct pieces *pieces, const struct volume *volume, struct span bytes, struct extent after,
                struct error *error)
{
    for (size_t i = 0; i < pieces->torn.len / sizeof(struct piece); i++)
        volume_remove_file(volume, path_of(pieces, &pieces_in(&pieces->torn)[i]).text);
    if (!volume_write(volume, path_of(pieces, &(struct piece){pieces->extent.size, after}).text, bytes,
                      error))
        return false;
    pieces->extent = after;
    return true;
}
