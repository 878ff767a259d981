#include "tools/cli/report_options.h"

#include "lib/policy/file.h"
#include "tools/cli/commands.h"
#include "tools/logs/target.h"

#include <unistd.h>

bool choose_output(const struct command_line *line, const char *output, const char *usual, bool *json,
                   int *exit_code)
{
    *json = span_is(span_of(output), "json");
    if (*json || span_is(span_of(output), usual))
        return true;
    *exit_code = usage_error(line->name, "--output must be %s or json", usual);
    return false;
}

static bool parse_since(const char *text, int64_t *since)
{
    int64_t duration;
    if (!duration_parse(span_of(text), &duration))
        return time_parse(span_of(text), since);
    *since = (clock_wall_micros() / 1000 - duration) / SECOND;
    return true;
}

static bool is_chosen(const struct strings *chosen, struct span name)
{
    return chosen->count == 0 || (name.len > 0 && strings_have(chosen, name));
}

static bool is_chosen_pod(const struct strings *pods, const struct pod_target *target)
{
    for (size_t i = 0; i < pods->count; i++) {
        struct span name = span_of(pods->items[i]);
        struct span namespace = span_has(name, '/') ? span_cut(&name, '/') : target->namespace;
        if (name.len > 0 && span_equal(name, target->pod) && span_equal(namespace, target->namespace))
            return true;
    }
    return pods->count == 0;
}

// What can be decided before the join. It needs the calls shortly before --since, to count like calls.
static bool wants(void *context, const struct log_event *event)
{
    struct log_selection *logs = context;
    if (event->millis + 2 * logs->reader.people.skew < logs->since * SECOND ||
        !is_chosen(&logs->nodes, event->node))
        return false;
    if (logs->namespaces.count + logs->pods.count == 0)
        return true;
    struct match match = log_event_match(event, logs->policy, &logs->path);
    struct pod_target target = pod_target_of(&match);
    logs->reader.out_of_memory |= logs->path.decoded.failed;
    return is_chosen(&logs->namespaces, target.namespace) && is_chosen_pod(&logs->pods, &target);
}

static void take_if_selected(void *context, const struct log_event *event)
{
    const struct log_selection *logs = context;
    bool has_user = is_chosen(&logs->users, event->user) ||
                    (logs->selects_impersonators && is_chosen(&logs->users, event->impersonator));
    for (struct span rest = event->person.users; rest.len > 0 && !has_user;)
        has_user = is_chosen(&logs->users, span_cut(&rest, '\0'));
    if (has_user && event->time >= logs->since)
        logs->take(logs->context, event);
}

static enum record_kind peek(void *context, const struct record *record)
{
    const struct log_selection *logs = context;
    return logs->peek ? logs->peek(logs->context, record) : RECORD_OTHER;
}

void log_selection_init(struct log_selection *logs, log_event_fn *take, void *context)
{
    *logs = (struct log_selection){.take = take, .context = context};
    log_reader_init(&logs->reader, take_if_selected, logs);
    logs->reader.wants = wants;
    logs->reader.peek = peek;
}

bool read_logs(const struct command_line *line, struct log_selection *logs, const struct policy **policy,
               int *exit_code)
{
    const struct strings *paths = &line->arguments;
    if (logs->since_text && !parse_since(logs->since_text, &logs->since)) {
        *exit_code = usage_error(
            line->name, "--since: \"%s\" is neither a time like 2026-01-02T15:04:05Z nor a duration like 24h",
            logs->since_text);
        return false;
    }
    if (paths->count == 0 && isatty(STDIN_FILENO)) {
        *exit_code = usage_error(line->name, "name an audit log, or pipe one in");
        return false;
    }

    logs->reader.gaps.since = logs->since;
    logs->reader.gaps.nodes = logs->nodes;
    struct error error;
    *policy = logs->policy = policy_read(logs->policy_file, NULL, &error);
    bool ok = logs->policy != NULL;
    for (size_t i = 0; ok && i < MAX(paths->count, 1); i++)
        ok = record_reader_read(&logs->reader.records, paths->count > 0 ? paths->items[i] : "-", &error);
    if (ok && log_reader_finish(&logs->reader, &error))
        return true;
    *exit_code = report_failure(&error);
    return false;
}

void log_selection_free(struct log_selection *logs)
{
    log_reader_free(&logs->reader);
    path_free(&logs->path);
    policy_unref(logs->policy);
}
