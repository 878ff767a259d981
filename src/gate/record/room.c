#include "gate/record/room.h"

#include <stdlib.h>

#define PARTY_LIMIT 4096
// The limits below are in this many parts of the folder.
#define PARTS 128

// A write has room if any row allows it, or if its party holds little. Output stops before input does, so
// that no download ends a session. Large sessions stop before small ones do, and parties that hold much
// before the others, so that no copies keep a shell out.
static const struct limit {
    enum write_kind kind;
    bool only_small_sessions;
    uint64_t of_party,
        of_folder; // the protected bytes up to which a party, and all parties together, may write
} limits[] = {
    {WRITE_OUTPUT, false, 16, 80},  {WRITE_OUTPUT, true, 34, 100}, {WRITE_OUTPUT, true, 1, 112},
    {WRITE_INPUT, false, 32, 96},   {WRITE_INPUT, true, 36, 104},  {WRITE_INPUT, true, 2, 116},
    {WRITE_ENDING, false, 37, 118},
};

uint64_t room_small_size(uint64_t capacity)
{
    return MIN(MAX(capacity / 1024, 256 * KIB), capacity / 8);
}

static struct share *find_share(const struct room *room, const struct digest *party)
{
    struct table_entry *entry = table_find(&room->shares, party);
    return entry ? CONTAINER_OF(entry, struct share, entry) : NULL;
}

static struct share *share_at(struct link *link)
{
    return CONTAINER_OF(link, struct share, entry.age);
}

// A party that is writing always gets a share of its own, or a full table would put it among all the others.
static struct share *find_or_add_share(struct room *room, const struct counted_file *file)
{
    struct share *share = find_share(room, &file->party);
    if (share)
        return share;
    if (table_count(&room->shares) < PARTY_LIMIT || file->class == FILES_OPEN)
        share = calloc(1, sizeof *share);
    if (share) {
        share->entry.key = file->party;
        if (table_add(&room->shares, &share->entry))
            return share;
    }
    free(share);
    return &room->others;
}

void room_count(struct room *room, const struct counted_file *file)
{
    struct share *share = find_or_add_share(room, file);
    struct class_of_share *class = &share->classes[file->class];
    class->least_age = class->bytes > 0 ? MIN(class->least_age, file->age) : file->age;
    class->greatest_age = class->bytes > 0 ? MAX(class->greatest_age, file->age) : file->age;
    class->bytes += file->size;
    share->bytes += file->size;
    room->used += file->size;
    room->protected += file->class >= FILES_YOUNG ? file->size : 0;
}

void room_free(struct room *room)
{
    table_free_with_members(&room->shares, offsetof(struct share, entry));
}

enum room_verdict room_judge(const struct room *room, const struct write_request *request)
{
    const struct share *share = find_share(room, &request->party);
    uint64_t part = room->capacity / PARTS, small = room_small_size(room->capacity),
             used = room->used + request->bytes;
    uint64_t held =
        request->bytes + (share ? share->classes[FILES_YOUNG].bytes + share->classes[FILES_OPEN].bytes : 0);
    if (held <= (request->kind == WRITE_OUTPUT ? small / 2 : small))
        return used <= room->capacity ? ROOM_FREE : ROOM_AFTER_ANY_REMOVAL;

    enum room_verdict verdict = ROOM_SHARE_USED_UP;
    for (const struct limit *limit = limits; limit < limits + COUNT_OF(limits); limit++) {
        if (limit->kind != request->kind || held > limit->of_party * part ||
            (limit->only_small_sessions && request->session_bytes > small))
            continue;
        // The end of the folder stays free, so that a party that holds little seldom waits for a removal.
        if (room->protected + request->bytes <= limit->of_folder * part)
            return used <= room->capacity - 2 * part ? ROOM_FREE : ROOM_AFTER_REMOVAL;
        verdict = ROOM_FOLDER_FULL;
    }
    return verdict;
}

uint64_t room_left(const struct room *room)
{
    uint64_t limit = limits[0].of_folder * (room->capacity / PARTS);
    return limit - MIN(room->protected, limit);
}

// Plans to bring the share down to `level` with files of the classes up to `last`, and returns what that
// frees.
static uint64_t plan_for_share(struct share *share, uint64_t level, enum file_class last)
{
    uint64_t excess = share->bytes - MIN(level, share->bytes), planned = 0;
    for (enum file_class kind = 0; kind < FILES_OPEN; kind++) {
        struct class_of_share *class = &share->classes[kind];
        class->bytes_to_remove = kind <= last ? MIN(excess - planned, class->bytes) : 0;
        planned += class->bytes_to_remove;
        // No list of files is kept, so this takes their ages to be spread evenly. If they are not, a next
        // plan removes the rest.
        double fraction = (double)class->bytes_to_remove / (double)MAX(class->bytes, 1);
        class->removal_age =
            class->greatest_age - (int64_t)(fraction * (double)(class->greatest_age - class->least_age));
    }
    return planned;
}

static uint64_t plan_for_all(struct room *room, uint64_t level, enum file_class last)
{
    uint64_t planned = plan_for_share(&room->others, level, last);
    LIST_EACH (link, &room->shares.by_age)
        planned += plan_for_share(share_at(link), level, last);
    return planned;
}

bool room_plan_removal(struct room *room, uint64_t wanted, bool any_file)
{
    enum file_class last = any_file ? FILES_YOUNG : FILES_OLD_SMALL;
    uint64_t needed = room->used + wanted - MIN(room->used + wanted, room->capacity);
    // Finds the highest level that frees enough when every party above it comes down to it.
    uint64_t low = any_file ? 0 : room_small_size(room->capacity), high = room->used;
    while (low < high) {
        uint64_t level = high - (high - low) / 2;
        if (plan_for_all(room, level, last) >= needed)
            low = level;
        else
            high = level - 1;
    }
    // No young file goes in vain.
    if (any_file && plan_for_all(room, low, last) < needed)
        low = room->used;
    return plan_for_all(room, low, last) > 0;
}

static struct share *share_of_counted(struct room *room, const struct counted_file *file)
{
    struct share *share = find_share(room, &file->party);
    return share ? share : &room->others;
}

bool room_plans_to_remove(struct room *room, const struct counted_file *file)
{
    const struct class_of_share *class = &share_of_counted(room, file)->classes[file->class];
    return class->bytes_to_remove > 0 && file->age >= class->removal_age;
}

void room_note_removed(struct room *room, const struct counted_file *file)
{
    struct class_of_share *class = &share_of_counted(room, file)->classes[file->class];
    class->bytes_to_remove -= MIN(file->size, class->bytes_to_remove);
    room->used -= MIN(file->size, room->used);
}
