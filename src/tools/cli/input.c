#include "tools/cli/input.h"

#include "lib/policy/file.h"
#include "tools/cli/commands.h"
#include "tools/logs/store.h"
#include "tools/logs/target.h"
#include "tools/session/collector.h"
#include "tools/session/facts.h"
#include "tools/session/unseal.h"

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

static bool has_place(struct input *input, const struct log_event *event)
{
    const struct selection *selection = &input->selection;
    if (!selection_has_node(selection, event->node))
        return false;
    if (selection->namespaces.count + selection->pods.count == 0)
        return true;
    struct match match = log_event_match(event, input->policy, &input->path);
    struct pod_target target = pod_target_of(&match);
    input->reader.out_of_memory |= input->path.decoded.failed;
    return selection_has_pod(selection, target.namespace, target.pod);
}

// The join needs the like calls around the period too. And a tunnel that it lacked would count as unrecorded.
static bool wants(void *context, const struct log_event *event)
{
    struct input *input = context;
    const struct selection *selection = &input->selection;
    int64_t margin = (2 * input->reader.people.skew + MINUTE) / SECOND;
    return event->time + margin >= selection->since &&
           (!selection->until_text || event->time - margin < selection->until) &&
           (log_event_is_tunnel(event) || has_place(input, event));
}

static void take_request(void *context, const struct log_event *event)
{
    struct input *input = context;
    const struct selection *selection = &input->selection;
    if (input->has_sessions)
        facts_take_person(&input->archive, event);
    // Rights are suggested for the impersonated user alone.
    bool has_user = selection_has_user(selection, event->user, event->person.users) ||
                    (input->has_sessions && selection_has_user(selection, event->impersonator, SPAN("")));
    if (input->take && has_user && selection_has_time(selection, event->time) &&
        (!log_event_is_tunnel(event) || has_place(input, event)))
        input->take(input->context, event);
}

static void see_event(void *context, const struct log_event *event)
{
    facts_see_event(&((struct input *)context)->archive, event);
}

static void take_unseen(void *context, const struct log_event *event)
{
    facts_take_unseen(&((struct input *)context)->archive, event);
}

static enum entry_kind take_other(void *context, cJSON *json)
{
    struct input *input = context;
    return facts_take_entry(&input->archive, json, &input->reader.entries.notices);
}

static void finish_recordings(void *context)
{
    struct input *input = context;
    archive_finish(&input->archive);
    facts_offer_recordings(&input->archive, &input->reader.people);
}

static bool wants_path(void *reader, struct span path, bool is_folder)
{
    return store_is_worth_reading(&CONTAINER_OF(reader, struct input, reader)->selection, path, is_folder);
}

void input_init(struct input *input, log_event_fn *take, void *context, bool has_sessions)
{
    struct log_reader *reader = &input->reader;
    *input = (struct input){.take = take, .context = context, .has_sessions = has_sessions};
    log_reader_init(reader, take_request, input);
    reader->wants = wants;
    reader->entries.wants = wants_path;
    reader->gaps.selection = input->archive.selection = &input->selection;
    if (!has_sessions)
        return;
    reader->see = see_event;
    reader->take_other = take_other;
    reader->before_join = finish_recordings;
    reader->people.take_unseen = take_unseen;
}

static bool read_cluster(struct input *input, struct error *error)
{
    struct archive *archive = &input->archive;
    struct notices *notices = &input->reader.entries.notices;
    size_t stored = 0;
    input->reader.other_entries++;
    input->reader.gaps.only_sensitive = true;
    if (!collector_list(&input->api, archive, notices, error))
        return false;
    for (const struct session *session = NULL; (session = archive_next(archive, session));)
        stored += session->has_state;
    if (input->take)
        notices_add(notices,
                    "the collector keeps only the sensitive requests that were allowed; the gates' logs "
                    "have the others");
    return (!input->take || collector_read_events(&input->api, &input->selection, &input->reader, error)) &&
           (input->fetching == FETCH_NO_RECORDING ||
            (input->fetching == FETCH_THE_ONE_RECORDING && stored > 1) ||
            collector_read_recordings(&input->api, archive, &input->reader, error));
}

static bool read_all(const struct strings *paths, struct input *input, struct error *error)
{
    if (input->key_file && !(input->archive.key = unseal_read_key(input->key_file, error)))
        return fail_in(error, "--key");
    if (input->from_cluster && !read_cluster(input, error))
        return false;
    for (size_t i = 0; i < (input->from_cluster ? paths->count : MAX(paths->count, 1)); i++)
        if (!entry_reader_read(&input->reader.entries, paths->count > 0 ? paths->items[i] : "-", error))
            return false;
    return log_reader_finish(&input->reader, error);
}

static int state_failure(const struct input *input, const struct error *error, bool json)
{
    print_notices(buf_span(&input->reader.entries.notices.all));
    if (json && input->archive.problem) {
        struct emitter emitter = {.out = stdout};
        emit_map(&emitter, NULL);
        emit_bool(&emitter, "complete", false);
        emit_string(&emitter, "error", span_of(error->text));
        emit_end(&emitter);
    }
    return report_failure(error);
}

bool input_read(const struct command_line *line, struct input *input, const struct policy **policy, bool json,
                int *exit_code)
{
    struct error error;
    bool lacks_input = line->arguments.count == 0 && isatty(STDIN_FILENO);
    bool asks_cluster = input->from_cluster || input->api.kubeconfig || input->api.context;
    input->from_cluster = asks_cluster || (lacks_input && input->has_sessions);
    if (!selection_read_times(&input->selection, &error)) {
        *exit_code = usage_error(line->name, "%s", error.text);
        return false;
    }
    bool has_source = input->from_cluster ? api_open(&input->api, &error) : !lacks_input;
    if (!has_source && !asks_cluster) {
        *exit_code = usage_error(line->name, "name an audit log%s, or pipe one in%s%s",
                                 input->has_sessions ? " or a recording" : "",
                                 input->from_cluster ? "; the cluster cannot be asked: " : "",
                                 input->from_cluster ? error.text : "");
        return false;
    }
    if (has_source && (*policy = input->policy = policy_read(input->policy_file, NULL, &error)) &&
        read_all(&line->arguments, input, &error))
        return true;
    *exit_code = state_failure(input, &error, json);
    return false;
}

void input_print_preface(FILE *out, const struct input *input)
{
    AUTO_BUF struct buf period = {0};
    selection_describe_period(&input->selection, &period);
    fputs(buf_string(&period), out);
    notices_print_lacks(out, &input->reader.entries.notices);
}

int input_conclude(const struct input *input, bool states_period)
{
    AUTO_BUF struct buf period = {0};
    const struct notices *notices = &input->reader.entries.notices;
    if (states_period)
        selection_describe_period(&input->selection, &period);
    print_notices(buf_span(&period));
    print_notices(buf_span(&notices->all));
    return notices_failed(notices) ? EXIT_FAILED : EXIT_OK;
}

void input_free(struct input *input)
{
    api_close(&input->api);
    archive_free(&input->archive);
    log_reader_free(&input->reader);
    path_free(&input->path);
    policy_unref(input->policy);
}
