#include "tools/logs/selection.h"

#include "lib/base/clock.h"

#include <time.h>

#define DAY_SECONDS 86400
#define DAY_COUNT_LIMIT 36500
#define LOCAL_TEXT_SIZE 80

static int64_t start_of_day(struct tm *day)
{
    *day =
        (struct tm){.tm_year = day->tm_year, .tm_mon = day->tm_mon, .tm_mday = day->tm_mday, .tm_isdst = -1};
    return mktime(day);
}

static bool parse_time(const char *text, time_t now, int64_t *time)
{
    struct span span = span_of(text);
    struct tm day = {0};
    int64_t duration;
    uint64_t days;
    const char *rest = strptime(text, "%Y-%m-%d", &day);
    if (rest && !*rest && span.len == strlen("2026-12-30")) {
        int stated = day.tm_mday;
        *time = start_of_day(&day);
        return day.tm_mday == stated; // February has no 30th
    }
    if (span_is(span, "today") || span_is(span, "yesterday")) {
        localtime_r(&now, &day);
        day.tm_mday -= span_is(span, "yesterday");
        *time = start_of_day(&day);
    } else if (span_ends_with(span, SPAN("d")) &&
               span_to_uint(span_head(span, span.len - 1), DAY_COUNT_LIMIT, &days)) {
        *time = now - (int64_t)days * DAY_SECONDS;
    } else if (duration_parse(span, &duration)) {
        *time = now - duration / SECOND;
    } else {
        return time_parse(span, time);
    }
    return true;
}

bool selection_read_times(struct selection *selection, struct error *error)
{
    const struct {
        const char *flag, *text;
        int64_t *time;
    } bounds[] = {{"since", selection->since_text, &selection->since},
                  {"until", selection->until_text, &selection->until}};
    time_t now = clock_wall_micros() / 1000000;
    tzset();
    for (size_t i = 0; i < COUNT_OF(bounds); i++) {
        if (bounds[i].text && !parse_time(bounds[i].text, now, bounds[i].time))
            return fail(error,
                        "--%s: \"%s\" is no time; write yesterday, today, 7d, 90m, 2026-01-02 or "
                        "2026-01-02T15:04:05Z",
                        bounds[i].flag, bounds[i].text);
        *bounds[i].time = MAX(*bounds[i].time, 0);
    }
    return !selection->until_text || selection->since < selection->until ||
           fail(error, "--until must be later than --since; a day stands for its start");
}

bool selection_has_time(const struct selection *selection, int64_t time)
{
    return time >= selection->since && (!selection->until_text || time < selection->until);
}

static bool is_chosen(const struct strings *chosen, struct span name)
{
    return chosen->count == 0 || (name.len > 0 && strings_have(chosen, name));
}

bool selection_has_node(const struct selection *selection, struct span node)
{
    return is_chosen(&selection->nodes, node);
}

bool selection_has_pod(const struct selection *selection, struct span namespace, struct span pod)
{
    bool has_pod = selection->pods.count == 0;
    for (size_t i = 0; i < selection->pods.count; i++) {
        struct span name = span_of(selection->pods.items[i]);
        bool in_namespace = !span_has(name, '/') || span_equal(span_cut(&name, '/'), namespace);
        has_pod |= in_namespace && name.len > 0 && span_equal(name, pod);
    }
    return has_pod && is_chosen(&selection->namespaces, namespace);
}

bool selection_has_user(const struct selection *selection, struct span user, struct span others)
{
    bool has_user = is_chosen(&selection->users, user);
    while (others.len > 0 && !has_user)
        has_user = is_chosen(&selection->users, span_cut(&others, '\0'));
    return has_user;
}

bool selection_is_narrowed(const struct selection *selection)
{
    return selection->users.count + selection->namespaces.count + selection->pods.count +
                   selection->nodes.count >
               0 ||
           selection->since_text || selection->until_text || selection->id;
}

static struct tm local_time(int64_t time)
{
    struct tm parts = {0};
    localtime_r(&(time_t){time}, &parts);
    return parts;
}

static void describe_bound(struct buf *out, const char *word, int64_t time)
{
    char text[LOCAL_TEXT_SIZE] = "";
    struct tm parts = local_time(time);
    strftime(text, sizeof text, "%Y-%m-%d %H:%M:%S %Z (%z)", &parts);
    buf_printf(out, " %s %s", word, text);
}

void selection_describe_period(const struct selection *selection, struct buf *out)
{
    if (!selection->since_text && !selection->until_text)
        return;
    buf_add_text(out, "Selected:");
    if (selection->since_text)
        describe_bound(out, "from", selection->since);
    if (selection->until_text)
        describe_bound(out, "until", selection->until);
    buf_add_text(out, ". All other times are in UTC.\n");
}

void selection_emit_period(struct emitter *emitter, const struct selection *selection)
{
    char time[TIME_TEXT_SIZE];
    if (selection->since_text)
        emit_string(emitter, "since", time_format(selection->since, time));
    if (selection->until_text)
        emit_string(emitter, "until", time_format(selection->until, time));
    if (selection->since_text || selection->until_text)
        emit_string(emitter, "timeZone",
                    span_of(local_time(selection->since_text ? selection->since : selection->until).tm_zone));
}
