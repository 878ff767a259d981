#include "tools/output/tally.h"

#include <stdlib.h>

#define CUT_MARK "...TRUNCATED"

static struct tally_row *find(const struct tally *tally, const struct digest *key)
{
    struct table_entry *entry = table_find(&tally->table, key);
    return entry ? CONTAINER_OF(entry, struct tally_row, entry) : NULL;
}

struct tally_row *tally_find(const struct tally *tally, const struct span *key, size_t key_count)
{
    struct digest digest;
    return digest_parts(key, key_count, &digest) ? find(tally, &digest) : NULL;
}

static bool make_room(struct tally *tally)
{
    if (tally->count < tally->capacity)
        return true;
    size_t capacity = MAX(2 * tally->capacity, 16);
    struct tally_row **rows = realloc(tally->rows, capacity * sizeof(struct tally_row *));
    if (rows) {
        tally->rows = rows;
        tally->capacity = capacity;
    }
    return rows != NULL;
}

static struct tally_row *add(struct tally *tally, const struct digest *key, const struct span *fields,
                             size_t count, int64_t time)
{
    size_t size = sizeof(struct tally_row) + count * sizeof *fields;
    for (size_t i = 0; i < count; i++)
        size += fields[i].len > TALLY_FIELD_LIMIT ? TALLY_FIELD_LIMIT + strlen(CUT_MARK) : fields[i].len;
    size_t limit = tally->size_limit > 0 ? tally->size_limit : TALLY_SIZE_LIMIT;
    struct tally_row *row = tally->size + size <= limit && make_room(tally) ? malloc(size) : NULL;
    if (!row)
        return NULL;

    *row = (struct tally_row){.entry.key = *key, .first = time, .last = time, .field_count = count};
    char *next = (char *)(row->fields + count);
    for (size_t i = 0; i < count; i++) {
        char *start = next;
        if (fields[i].len > 0)
            next = mempcpy(next, fields[i].ptr, MIN(fields[i].len, TALLY_FIELD_LIMIT));
        if (fields[i].len > TALLY_FIELD_LIMIT)
            next = mempcpy(next, CUT_MARK, strlen(CUT_MARK));
        row->fields[i] = (struct span){start, (size_t)(next - start)};
    }
    if (!table_add(&tally->table, &row->entry)) {
        free(row);
        return NULL;
    }
    tally->size += size;
    return tally->rows[tally->count++] = row;
}

struct tally_row *tally_note(struct tally *tally, const struct span *fields, size_t field_count,
                             size_t key_count, int64_t time)
{
    struct digest key;
    struct tally_row *row = NULL;
    if (digest_parts(fields, key_count, &key) && !(row = find(tally, &key)))
        row = add(tally, &key, fields, field_count, time);
    if (!row) {
        tally->left_out++;
        return NULL;
    }
    row->first = MIN(row->first, time);
    row->last = MAX(row->last, time);
    return row;
}

static int compare_spans(struct span a, struct span b)
{
    int order = memcmp(a.ptr, b.ptr, MIN(a.len, b.len));
    return order != 0 ? order : (a.len > b.len) - (a.len < b.len);
}

static int compare_fields(const struct tally_row *a, const struct tally_row *b, size_t count)
{
    int order = 0;
    for (size_t i = 0; order == 0 && i < count; i++)
        order = compare_spans(a->fields[i], b->fields[i]);
    return order;
}

int tally_compare(const struct tally_row *a, const struct tally_row *b)
{
    return compare_fields(a, b, a->field_count);
}

static int compare_rows(const void *left, const void *right, void *by_time)
{
    const struct tally_row *a = *(struct tally_row *const *)left, *b = *(struct tally_row *const *)right;
    if (*(bool *)by_time && a->last != b->last)
        return a->last < b->last ? -1 : 1;
    return tally_compare(a, b);
}

void tally_sort(struct tally *tally, bool by_time)
{
    if (tally->count > 0)
        qsort_r(tally->rows, tally->count, sizeof(struct tally_row *), compare_rows, &by_time);
}

size_t tally_seek(const struct tally *tally, size_t start, struct span field)
{
    while (start < tally->count && compare_spans(tally->rows[start]->fields[0], field) < 0)
        start++;
    return start;
}

size_t tally_group_end(const struct tally *tally, size_t start, size_t field_count)
{
    size_t end = start + 1;
    while (end < tally->count && compare_fields(tally->rows[start], tally->rows[end], field_count) == 0)
        end++;
    return end;
}

uint64_t tally_row_total(const struct tally_row *row)
{
    uint64_t total = 0;
    for (size_t i = 0; i < TALLY_COUNTS; i++)
        total += row->counts[i];
    return total;
}

void tally_free(struct tally *tally)
{
    table_free(&tally->table);
    for (size_t i = 0; i < tally->count; i++)
        free(tally->rows[i]);
    free(tally->rows);
    *tally = (struct tally){0};
}
