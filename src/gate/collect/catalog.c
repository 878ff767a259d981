#include "gate/collect/catalog.h"

#include "gate/collect/row.h"
#include "lib/base/list.h"
#include "lib/base/log.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

#define SEGMENT_SIZE (128 * KIB)
// Far more than a day's rows can fill. It bounds what a stray file's name can make us allocate.
#define SEGMENT_LIMIT (1024 * KIB)
#define CACHED_DAY_LIMIT 8
#define CACHED_ROW_LIMIT 200000 // besides those of the day that is in use
#define UNSORTED_LIMIT 250000
#define ROWS_OF_ONE_TURN 2000
#define NOTICE_ID "00000000-0000-0000-0000-000000000000"

struct place {
    struct row_key key;
    uint32_t namespace; // a hash
    uint32_t segment, offset, len;
};

struct day {
    struct link link;
    int64_t number;
    struct buf places; // of struct place, sorted
    struct buf sizes;  // a uint32_t for each segment: the size of its file, or 0 if it has none
    struct buf tail;   // the last segment, which may be ahead of its file
};

struct catalog {
    const struct volume *volume;
    pthread_mutex_t lock;
    struct list days; // the one that was used last is last
    // The segment that was read last, since neighbours in the order mostly share one.
    struct buf recent;
    const struct day *recent_day;
    uint32_t recent_segment, missed_segment;
};

static struct place *places_of(const struct day *day)
{
    return (struct place *)(void *)day->places.data;
}

static size_t place_count(const struct day *day)
{
    return day->places.len / sizeof(struct place);
}

static uint32_t *sizes_of(const struct day *day)
{
    return (uint32_t *)(void *)day->sizes.data;
}

static uint32_t last_segment(const struct day *day)
{
    return (uint32_t)(day->sizes.len / sizeof(uint32_t) - 1);
}

static struct volume_path segment_path(const struct day *day, uint32_t segment, size_t size)
{
    return volume_path("%s/_index/%07" PRIu32 "-%07zu.jsonl", day_name(day->number).text, segment, size);
}

static uint32_t hash_of(struct span text)
{
    return (uint32_t)crc32_z(0, (const Bytef *)text.ptr, text.len);
}

static bool read_key(struct span row, struct row_key *key)
{
    key->node = hash_of(row_member(row, "node"));
    return row_started(row, &key->started) && uuid_parse(row_member(row, "name"), &key->id);
}

static int compare_keys(const struct row_key *a, const struct row_key *b)
{
    if (a->started != b->started)
        return a->started < b->started ? -1 : 1;
    int order = memcmp(&a->id, &b->id, sizeof a->id);
    return order != 0 ? order : (a->node > b->node) - (a->node < b->node);
}

// The index of the first place after `key`.
static size_t index_after(const struct day *day, const struct row_key *key)
{
    size_t low = 0;
    for (size_t high = place_count(day); low < high;) {
        size_t middle = (low + high) / 2;
        if (compare_keys(&places_of(day)[middle].key, key) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct place *find(const struct day *day, const struct row_key *key)
{
    size_t index = index_after(day, key);
    return index > 0 && compare_keys(&places_of(day)[index - 1].key, key) == 0 ? &places_of(day)[index - 1]
                                                                               : NULL;
}

// A failure leaves the buffer usable, since a day outlives it.
static bool reserve(struct buf *buf, size_t extra, struct error *error)
{
    bool has_room = buf_reserve(buf, extra);
    buf->failed = false;
    return has_room || fail_memory(error);
}

// Of a row in the last segment.
static struct place place_of(const struct day *day, const struct row_key *key, struct span row, size_t offset)
{
    return (struct place){*key, hash_of(row_member(row, "namespace")), last_segment(day), (uint32_t)offset,
                          (uint32_t)row.len};
}

static bool note_place(struct day *day, struct place next, struct error *error)
{
    struct place *place = find(day, &next.key);
    if (!place) {
        if (!reserve(&day->places, sizeof *place, error))
            return false;
        size_t index = index_after(day, &next.key);
        place = &places_of(day)[index];
        memmove(place + 1, place, (place_count(day) - index) * sizeof *place);
        day->places.len += sizeof *place;
    }
    *place = next;
    return true;
}

static bool begin_segment(struct day *day, struct error *error)
{
    const uint32_t size = 0;
    if (!reserve(&day->sizes, sizeof size, error))
        return false;
    buf_add(&day->sizes, (struct span){(const char *)&size, sizeof size});
    buf_clear(&day->tail);
    return true;
}

static bool commit_day(const struct catalog *catalog, struct day *day, struct error *error)
{
    uint32_t segment = last_segment(day), *size = &sizes_of(day)[segment];
    if (day->tail.len == *size)
        return true;
    if (!volume_write(catalog->volume, segment_path(day, segment, day->tail.len).text, buf_span(&day->tail),
                      error))
        return false;
    if (*size > 0)
        volume_remove_file(catalog->volume, segment_path(day, segment, *size).text);
    *size = (uint32_t)day->tail.len;
    return true;
}

static bool append(struct catalog *catalog, struct day *day, const struct row_key *key, const struct buf *row,
                   struct error *error)
{
    if (row->failed)
        return fail_memory(error);
    if (row->len == 0)
        return true;
    if (day->tail.len >= SEGMENT_SIZE && !(commit_day(catalog, day, error) && begin_segment(day, error)))
        return false;
    if (!reserve(&day->tail, row->len, error) ||
        !note_place(day, place_of(day, key, buf_span(row), day->tail.len), error))
        return false;
    buf_add(&day->tail, buf_span(row));
    return true;
}

// A walk starts after the day's first instant.
static int64_t start_of_notice(int64_t day)
{
    return day * DAY_MICROS + 1;
}

bool catalog_is_notice(const struct row_key *key)
{
    return memcmp(&key->id, &(struct uuid){{0}}, sizeof key->id) == 0;
}

void catalog_write_notice(struct buf *out, int64_t day, struct span node, struct span namespace,
                          struct span message)
{
    struct opening opening = {.type = "notice"};
    snprintf(opening.namespace, sizeof opening.namespace, "%.*s", SPAN_ARG(namespace));
    row_write_spec(out, &opening,
                   &(struct row_spec){.id = SPAN(NOTICE_ID), .node = node, .started = start_of_notice(day)});
    row_write_notice(out, "unlisted", message);
}

// A node has one at most.
static bool add_notice(struct catalog *catalog, struct day *day, struct span node, struct span namespace,
                       struct span message, struct error *error)
{
    AUTO_BUF struct buf row = {0};
    struct row_key key = {.started = start_of_notice(day->number), .node = hash_of(node)};
    catalog_write_notice(&row, day->number, node, namespace, message);
    return find(day, &key) || append(catalog, day, &key, &row, error);
}

// Loading

// Notes the largest whole file of each segment, and removes what crashes have left of others.
static bool list_segments(const struct volume *volume, struct day *day, struct error *error)
{
    AUTO_BUF struct buf names = {0};
    if (!volume_list(volume, volume_path("%s/_index", day_name(day->number).text).text, &names, error))
        return false;
    for (struct span rest = buf_span(&names); rest.len > 0;) {
        struct span name = span_cut(&rest, '\0');
        uint64_t segment, size, real_size;
        if (!span_to_uint(span_cut(&name, '-'), SEGMENT_LIMIT, &segment) ||
            !span_to_uint(span_cut(&name, '.'), 2 * SEGMENT_SIZE, &size) || !span_is(name, "jsonl"))
            continue;
        if (!volume_file_size(volume, segment_path(day, (uint32_t)segment, size).text, &real_size, error))
            return false;
        while (real_size == size && last_segment(day) < segment)
            if (!begin_segment(day, error))
                return false;
        uint64_t surplus = size;
        if (real_size == size && size > sizes_of(day)[segment]) {
            surplus = sizes_of(day)[segment];
            sizes_of(day)[segment] = (uint32_t)size;
        }
        if (surplus > 0)
            volume_remove_file(volume, segment_path(day, (uint32_t)segment, surplus).text);
    }
    return true;
}

static void add_unsorted(struct day *day, struct place place)
{
    buf_add(&day->places, (struct span){(const char *)&place, sizeof place});
}

static int compare_places(const void *first, const void *second)
{
    const struct place *a = first, *b = second;
    int order = compare_keys(&a->key, &b->key);
    return order != 0                 ? order
           : a->segment != b->segment ? (int)a->segment - (int)b->segment
                                      : (int)a->offset - (int)b->offset;
}

// Keeps the last row of each session, and returns how many those are.
static size_t sort_places(struct day *day)
{
    struct place *places = places_of(day);
    size_t count = place_count(day), kept = 0;
    if (count > 0)
        qsort(places, count, sizeof *places, compare_places);
    for (size_t i = 0; i < count; i++)
        if (i + 1 == count || compare_keys(&places[i].key, &places[i + 1].key) != 0)
            places[kept++] = places[i];
    day->places.len = kept * sizeof *places;
    return kept;
}

static bool load(struct catalog *catalog, struct day *day, struct error *error)
{
    if (!begin_segment(day, error) || !list_segments(catalog->volume, day, error))
        return false;
    bool is_damaged = false;
    size_t sorted = 0;
    // Each segment is the last one while it is read.
    for (uint32_t segment = 0, count = last_segment(day) + 1; segment < count; segment++) {
        uint32_t size = sizes_of(day)[segment];
        day->sizes.len = (segment + 1) * sizeof size;
        buf_clear(&day->tail);
        is_damaged |= size == 0 && count > 1;
        if (size > 0 &&
            !volume_read(catalog->volume, segment_path(day, segment, size).text, 0, size, &day->tail, error))
            return false;
        for (struct span rest = buf_span(&day->tail); rest.len > 0;) {
            size_t offset = size - rest.len;
            struct span row =
                span_head(span_skip(buf_span(&day->tail), offset), span_cut(&rest, '\n').len + 1);
            struct row_key key;
            if (!span_ends_with(row, SPAN("}}\n")) || !read_key(row, &key))
                is_damaged = true;
            else
                add_unsorted(day, place_of(day, &key, row, offset));
        }
        // Now and then, since most sessions have several rows.
        if (segment + 1 == count || place_count(day) > sorted + UNSORTED_LIMIT)
            sorted = sort_places(day);
    }
    if (day->places.failed)
        return fail_memory(error);
    if (!is_damaged)
        return true;
    log_warning("the index of %s is damaged, so its list lacks sessions", day_name(day->number).text);
    return begin_segment(day, error) &&
           add_notice(
               catalog, day, SPAN(""), SPAN("default"),
               SPAN(
                   "this day's index is damaged, and lacks sessions; their events and recordings are still stored"),
               error);
}

static void free_day(struct catalog *catalog, struct day *day)
{
    catalog->recent_day = NULL;
    list_remove(&day->link);
    buf_free(&day->places);
    buf_free(&day->sizes);
    buf_free(&day->tail);
    free(day);
}

// A day that cannot be committed stays, since a thread may be about to take its rows for stored.
static void forget_unused_days(struct catalog *catalog)
{
    size_t rows = 0;
    struct error ignored;
    LIST_EACH (link, &catalog->days)
        rows += place_count(CONTAINER_OF(link, struct day, link));
    LIST_EACH (link, &catalog->days) {
        struct day *day = CONTAINER_OF(link, struct day, link);
        if ((rows > CACHED_ROW_LIMIT || catalog->days.count >= CACHED_DAY_LIMIT) &&
            commit_day(catalog, day, &ignored)) {
            rows -= place_count(day);
            free_day(catalog, day);
        }
    }
}

static struct day *open_day(struct catalog *catalog, int64_t number, struct error *error)
{
    LIST_EACH (link, &catalog->days) {
        if (CONTAINER_OF(link, struct day, link)->number == number) {
            list_append(&catalog->days, link);
            return CONTAINER_OF(link, struct day, link);
        }
    }
    forget_unused_days(catalog);
    struct day *day = calloc(1, sizeof *day);
    if (!day) {
        error_set(error, "out of memory");
        return NULL;
    }
    day->number = number;
    list_append(&catalog->days, &day->link);
    if (load(catalog, day, error))
        return day;
    free_day(catalog, day);
    return NULL;
}

// Replaces the contents of `row`. A segment is read whole once two rows in a row have been wanted from it.
static bool read_row(struct catalog *catalog, const struct day *day, const struct place *place,
                     struct buf *row, struct error *error)
{
    uint32_t size = sizes_of(day)[place->segment];
    const struct buf *segment = place->segment == last_segment(day) ? &day->tail : &catalog->recent;
    buf_clear(row);
    if (segment != &day->tail && (catalog->recent_day != day || catalog->recent_segment != place->segment)) {
        struct volume_path path = segment_path(day, place->segment, size);
        if (catalog->missed_segment != place->segment) {
            catalog->missed_segment = place->segment;
            return volume_read(catalog->volume, path.text, place->offset, place->len, row, error);
        }
        catalog->recent_day = NULL;
        buf_clear(&catalog->recent);
        if (!volume_read(catalog->volume, path.text, 0, size, &catalog->recent, error))
            return false;
        catalog->recent_day = day;
        catalog->recent_segment = place->segment;
    }
    buf_add(row, span_head(span_skip(buf_span(segment), place->offset), place->len));
    return !row->failed || fail_memory(error);
}

// What the lock guards

static bool has_room_for(const struct day *day, uint64_t node)
{
    size_t count = place_count(day), own = 0;
    for (size_t i = 0; count >= DAY_ROW_LIMIT / 2 && i < count; i++)
        own += places_of(day)[i].key.node == node;
    return count + own < DAY_ROW_LIMIT;
}

static bool put(struct catalog *catalog, struct span row, struct error *error)
{
    AUTO_BUF struct buf known = {0}, next = {0};
    struct row_key key;
    if (!read_key(row, &key))
        return fail(error, "a row has no name or no start");
    if (catalog_is_notice(&key)) // which only the catalog itself may write
        return true;
    struct day *day = open_day(catalog, day_of(key.started), error);
    const struct place *place = day ? find(day, &key) : NULL;
    if (!day || (place && !read_row(catalog, day, place, &known, error)))
        return false;
    if (place)
        row_write_merged(&next, buf_span(&known), row);
    else if (has_room_for(day, key.node))
        buf_add(&next, row);
    else
        return add_notice(
            catalog, day, row_member(row, "node"), row_member(row, "namespace"),
            SPAN(
                "this node had too many sessions on this day to list; their events and recordings are still stored"),
            error);
    return append(catalog, day, &key, &next, error);
}

static bool note_recording(struct catalog *catalog, struct day *day, struct span node, const struct uuid *id,
                           struct error *error)
{
    AUTO_BUF struct buf known = {0}, next = {0};
    const uint64_t hash = hash_of(node);
    for (size_t i = place_count(day); i-- > 0;) {
        const struct row_key key = places_of(day)[i].key;
        if (key.node != hash || memcmp(&key.id, id, sizeof *id) != 0)
            continue;
        if (!read_row(catalog, day, &places_of(day)[i], &known, error))
            return false;
        if (row_awaits_recording(buf_span(&known)))
            row_write_whole(&next, buf_span(&known));
        return append(catalog, day, &key, &next, error);
    }
    return true;
}

static bool walk_day(struct catalog *catalog, const struct day *day, struct catalog_walk *walk,
                     struct error *error)
{
    AUTO_BUF struct buf row = {0};
    char padded[] = NOTICE_ID;
    struct uuid id;
    const size_t head = strlen("00000000");
    memcpy(padded, walk->id_prefix.ptr ? walk->id_prefix.ptr : "", MIN(walk->id_prefix.len, head));
    size_t known_bytes = uuid_parse(span_of(padded), &id) ? MIN(walk->id_prefix.len, head) / 2 : 0;
    uint32_t namespace = hash_of(walk->namespace);

    size_t index = index_after(day, &walk->after);
    for (size_t left = ROWS_OF_ONE_TURN; left > 0 && index < place_count(day); index++) {
        const struct place *place = &places_of(day)[index];
        walk->after = place->key;
        if (!catalog_is_notice(&place->key) &&
            (place->key.started < walk->since || (walk->namespace.len > 0 && place->namespace != namespace) ||
             memcmp(&place->key.id, &id, known_bytes) != 0))
            continue;
        if (!read_row(catalog, day, place, &row, error))
            return false;
        left = walk->visit(walk, buf_span(&row)) ? left - 1 : 0;
    }
    walk->is_at_end = index == place_count(day);
    return true;
}

bool catalog_put(struct catalog *catalog, struct span row, struct error *error)
{
    pthread_mutex_lock(&catalog->lock);
    bool is_done = put(catalog, row, error);
    pthread_mutex_unlock(&catalog->lock);
    return is_done;
}

bool catalog_note_recording(struct catalog *catalog, int64_t number, struct span node, const struct uuid *id,
                            struct error *error)
{
    pthread_mutex_lock(&catalog->lock);
    struct day *day = open_day(catalog, number, error);
    bool is_done = day && note_recording(catalog, day, node, id, error);
    pthread_mutex_unlock(&catalog->lock);
    return is_done;
}

bool catalog_commit(struct catalog *catalog, struct error *error)
{
    bool is_done = true;
    pthread_mutex_lock(&catalog->lock);
    LIST_EACH (link, &catalog->days)
        is_done = is_done && commit_day(catalog, CONTAINER_OF(link, struct day, link), error);
    pthread_mutex_unlock(&catalog->lock);
    return is_done;
}

bool catalog_walk(struct catalog *catalog, struct catalog_walk *walk, struct error *error)
{
    pthread_mutex_lock(&catalog->lock);
    const struct day *day = open_day(catalog, walk->day, error);
    bool is_done = day && walk_day(catalog, day, walk, error);
    pthread_mutex_unlock(&catalog->lock);
    return is_done;
}

struct catalog *catalog_new(const struct volume *volume)
{
    struct catalog *catalog = malloc(sizeof *catalog);
    if (catalog)
        *catalog = (struct catalog){.volume = volume, .lock = PTHREAD_MUTEX_INITIALIZER};
    return catalog;
}

void catalog_free(struct catalog *catalog)
{
    if (!catalog)
        return;
    LIST_EACH (link, &catalog->days)
        free_day(catalog, CONTAINER_OF(link, struct day, link));
    buf_free(&catalog->recent);
    free(catalog);
}
