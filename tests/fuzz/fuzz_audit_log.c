// Reads the input as an audit log, then prints every form of the report and of the suggestion.
#include "fuzz.h"
#include "lib/base/unicode.h"
#include "tools/report/page.h"
#include "tools/report/print.h"
#include "tools/session/facts.h"
#include "tools/suggest/suggest.h"

struct result {
    struct log_reader reader;
    struct report report;
    struct selection selection;
    struct archive archive;
    struct report_sessions sessions;
    struct suggestion suggestion;
    uint64_t requests; // a summary event counts as one
};

static void take(void *context, const struct log_event *event)
{
    struct result *result = context;
    result->requests += event->count > 0;
    report_take(&result->report, event);
    facts_take_person(&result->archive, event);
    suggestion_take(&result->suggestion, event);
}

static void see(void *context, const struct log_event *event)
{
    facts_see_event(&((struct result *)context)->archive, event);
}

static void take_unseen(void *context, const struct log_event *event)
{
    facts_take_unseen(&((struct result *)context)->archive, event);
}

static enum entry_kind take_other(void *context, cJSON *json)
{
    struct result *result = context;
    return facts_take_entry(&result->archive, json, &result->reader.entries.notices);
}

static void finish_recordings(void *context)
{
    struct result *result = context;
    archive_finish(&result->archive);
    facts_offer_recordings(&result->archive, &result->reader.people);
}

static void read_log(struct result *result, struct span input, size_t piece)
{
    static struct policy *policy;
    struct error error;
    policy = policy ? policy : policy_parse(policy_default_text(), &error);
    *result = (struct result){.report.policy = policy, .suggestion = {policy, .include_refused = true}};
    log_reader_init(&result->reader, take, result);
    result->archive = (struct archive){&result->selection, .keep_limit = MIB};
    result->sessions.archive = &result->archive;
    result->reader.see = see;
    result->reader.take_other = take_other;
    result->reader.before_join = finish_recordings;
    result->reader.people.take_unseen = take_unseen;
    static const char *api_server[] = {"kube-apiserver-kubelet-client"};
    result->reader.people.api_server_users = (struct strings){api_server, 1};
    result->reader.people.skew = 5 * SECOND;
    // Small enough for the fuzzer to reach.
    result->reader.requests.taken.limit = 4;
    result->reader.requests.open_size_limit = 2 * KIB;
    result->reader.people.calls.size_limit = 2 * KIB;
    for (; input.len > 0; input = span_skip(input, piece))
        entry_reader_feed(&result->reader.entries, span_head(input, piece));
    entry_reader_end_file(&result->reader.entries);
    REQUIRE(log_reader_finish(&result->reader, &error) || result->reader.events == 0);
    report_finish(&result->report);
    REQUIRE(report_sessions_finish(&result->sessions, &result->reader.entries.notices));
    REQUIRE(result->requests <= result->reader.events);
}

enum form {
    TABLES,
    JSON,
    PAGE,
    RBAC_JSON,
    RBAC_YAML,
    FORM_COUNT
};

static char *print(struct result *result, enum form form)
{
    char *text = NULL;
    size_t len = 0;
    FILE *out = open_memstream(&text, &len);
    struct emitter emitter = {.out = out, .yaml = form == RBAC_YAML};
    if (form == TABLES)
        report_print(out, &result->report, &result->sessions);
    else if (form == JSON)
        REQUIRE(report_print_json(out, &result->report, &result->sessions, &result->reader));
    else if (form == PAGE)
        REQUIRE(report_print_html(out, &result->report, &result->sessions, &result->reader.entries.notices,
                                  &(struct error){0}));
    else
        REQUIRE(rights_emit(&emitter, NULL, &result->suggestion.rights, "fuzz"));
    fclose(out);

    for (struct span rest = {text, len}; rest.len > 0; rest = span_skip(rest, utf8_length(rest)))
        REQUIRE(utf8_length(rest) > 0 && ((unsigned char)rest.ptr[0] >= ' ' || rest.ptr[0] == '\n' ||
                                          (form == PAGE && rest.ptr[0] == '\t')));
    AUTO_JSON cJSON *json = form == JSON || form == RBAC_JSON ? cJSON_ParseWithOpts(text, NULL, true) : NULL;
    REQUIRE(json || (form != JSON && form != RBAC_JSON));
    REQUIRE(form != PAGE || !strstr(text, "<script"));
    return text;
}

static void release(struct result *result)
{
    log_reader_free(&result->reader);
    report_sessions_free(&result->sessions);
    archive_free(&result->archive);
    report_free(&result->report);
    suggestion_free(&result->suggestion);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span input = {(const char *)data, size};
    struct result whole, in_pieces;
    read_log(&whole, input, size);
    read_log(&in_pieces, input, 1 + size % 61);
    for (enum form form = TABLES; form < FORM_COUNT; form++) {
        char *expected = print(&whole, form), *actual = print(&in_pieces, form);
        REQUIRE(strcmp(expected, actual) == 0);
        free(expected);
        free(actual);
    }
    const struct tally *rules = &whole.suggestion.rights.rules;
    for (size_t i = 0; i < rules->count; i++) {
        const struct span *fields = rules->rows[i]->fields;
        REQUIRE(text_is_exact(fields[RIGHT_USER]));
        REQUIRE(span_is(fields[RIGHT_GROUP], GATE_API_GROUP) || is_dns_label(fields[RIGHT_NAMESPACE]));
    }
    release(&whole);
    release(&in_pieces);
    return 0;
}
