#include "tools/report/timeline.h"

size_t timeline_length(const struct timeline *timeline)
{
    int64_t width = timeline->width;
    return width == 0 ? 0 : (size_t)(timeline->last / width - timeline->first / width + 1);
}

const uint64_t *timeline_bucket(const struct timeline *timeline, size_t index, int64_t *start)
{
    int64_t number = timeline->first / timeline->width + (int64_t)index;
    *start = number * timeline->width;
    return timeline->counts[number % TIMELINE_BUCKETS];
}

// Each is a multiple of the one before, so that buckets merge whole.
static int64_t next_width(int64_t width)
{
    static const int64_t widths[] = {1, 5, 15, 30, 60, 300, 900, 1800, 3600, 10800, 21600, 43200};
    for (size_t i = 0; i < COUNT_OF(widths); i++)
        if (widths[i] > width)
            return widths[i];
    return 2 * width;
}

static void widen(struct timeline *timeline)
{
    struct timeline wider = {
        .width = next_width(timeline->width), .first = timeline->first, .last = timeline->last};
    for (size_t i = 0; i < timeline_length(timeline); i++) {
        int64_t start;
        const uint64_t *counts = timeline_bucket(timeline, i, &start);
        for (size_t result = 0; result < REQUEST_RESULT_COUNT; result++)
            wider.counts[start / wider.width % TIMELINE_BUCKETS][result] += counts[result];
    }
    *timeline = wider;
}

void timeline_add(struct timeline *timeline, int64_t time, enum request_result result, uint64_t count)
{
    if (timeline->width == 0)
        *timeline = (struct timeline){.width = 1, .first = time, .last = time};
    int64_t first = MIN(timeline->first, time), last = MAX(timeline->last, time);
    while (last / timeline->width - first / timeline->width >= TIMELINE_BUCKETS)
        widen(timeline);
    timeline->first = first;
    timeline->last = last;
    timeline->counts[time / timeline->width % TIMELINE_BUCKETS][result] += count;
}
