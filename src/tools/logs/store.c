#include "tools/logs/store.h"

#include "lib/base/file.h"
#include "lib/formats/event.h"

#include <limits.h>

#define DAY_SECONDS 86400
#define OFFSET_DIGITS 12

// Takes the last component off the path.
static struct span take_last(struct span *path)
{
    const char *slash = path->len > 0 ? memrchr(path->ptr, '/', path->len) : NULL;
    size_t start = slash ? (size_t)(slash - path->ptr) + 1 : 0;
    struct span last = span_skip(*path, start);
    path->len = start - (slash != NULL);
    return last;
}

static bool read_day(struct span day, int64_t *start)
{
    char text[sizeof "2026-12-30T00:00:00Z"];
    snprintf(text, sizeof text, "%.*sT00:00:00Z", SPAN_ARG(day));
    return day.len == strlen("2026-12-30") && time_parse(span_of(text), start);
}

bool selection_touches_day(const struct selection *selection, struct span day)
{
    int64_t start;
    return !read_day(day, &start) ||
           (start + DAY_SECONDS > selection->since && (!selection->until_text || start < selection->until));
}

// The size that the file's name promises.
static bool read_size(struct span name, struct span folder, uint64_t *size)
{
    uint64_t start, end;
    struct span first = span_cut(&name, '-');
    if (span_is(take_last(&folder), "_index"))
        return span_to_uint(span_cut(&name, '.'), INT64_MAX, size);
    if (first.len != OFFSET_DIGITS || !span_to_uint(first, INT64_MAX, &start) ||
        !span_to_uint(span_cut(&name, '-'), INT64_MAX, &end) || !span_ends_with(name, SPAN(".jsonl")))
        return false;
    *size = end - start;
    return true;
}

bool store_is_worth_reading(const struct selection *selection, struct span path, bool is_folder)
{
    char copy[PATH_MAX];
    uint64_t size;
    int64_t start;
    struct span above = path, name = take_last(&above);
    if (!is_folder)
        return !read_size(name, above, &size) || !span_to_string(path, copy, sizeof copy) ||
               (uint64_t)file_version_of(copy).size == size;
    struct span parent = take_last(&above);
    if (span_is(name, "_index"))
        return selection_touches_day(selection, parent);
    // Only a folder for each ID marks the store: copies of a node's files may lie by day and node too.
    take_last(&above);
    struct span day = take_last(&above);
    if (name.len != AUDIT_ID_SIZE - 1 || !read_day(day, &start))
        return true;
    // A session's last event may lie on any later day.
    if (span_is(parent, "events"))
        return start + DAY_SECONDS > selection->since;
    return !span_is(parent, "recordings") ||
           (selection_touches_day(selection, day) && span_starts_with(name, span_of(selection->id)));
}
