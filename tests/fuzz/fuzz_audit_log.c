// Reads the input as an audit log, then prints every form of the report and of the suggestion.
#include "fuzz.h"
#include "lib/base/unicode.h"
#include "tools/suggest/suggest.h"
#include "tools/summary/page.h"
#include "tools/summary/print.h"

struct result {
    struct log_reader reader;
    struct summary summary;
    struct suggestion suggestion;
    uint64_t requests; // a summary event counts as one
};

static void take(void *context, const struct log_event *event)
{
    struct result *result = context;
    result->requests += event->count > 0;
    summary_take(&result->summary, event);
    suggestion_take(&result->suggestion, event);
}

static void read_log(struct result *result, struct span input, size_t piece)
{
    static struct policy *policy;
    struct error error;
    policy = policy ? policy : policy_parse(policy_default_text(), &error);
    *result = (struct result){.summary.policy = policy, .suggestion = {policy, .include_refused = true}};
    log_reader_init(&result->reader, take, result);
    static const char *api_server[] = {"kube-apiserver-kubelet-client"};
    result->reader.people.api_server_users = (struct strings){api_server, 1};
    result->reader.people.skew = 5 * SECOND;
    // Small enough for the fuzzer to reach.
    result->reader.requests.taken.limit = 4;
    result->reader.requests.open_size_limit = 2 * KIB;
    result->reader.people.size_limit = 2 * KIB;
    for (; input.len > 0; input = span_skip(input, piece))
        record_reader_feed(&result->reader.records, span_head(input, piece));
    record_reader_end_file(&result->reader.records);
    REQUIRE(log_reader_finish(&result->reader, &error) || result->reader.events == 0);
    summary_finish(&result->summary);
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
        summary_print(out, &result->summary);
    else if (form == JSON)
        summary_print_json(out, &result->summary, &result->reader);
    else if (form == PAGE)
        REQUIRE(summary_print_html(out, &result->summary, buf_span(&result->reader.records.notices), NULL));
    else
        REQUIRE(rights_emit(&emitter, NULL, &result->suggestion.rights, "fuzz"));
    fclose(out);

    for (struct span rest = {text, len}; rest.len > 0; rest = span_skip(rest, utf8_length(rest)))
        REQUIRE(utf8_length(rest) > 0 && ((unsigned char)rest.ptr[0] >= ' ' || rest.ptr[0] == '\n'));
    AUTO_JSON cJSON *json = form == JSON || form == RBAC_JSON ? cJSON_ParseWithOpts(text, NULL, true) : NULL;
    REQUIRE(json || (form != JSON && form != RBAC_JSON));
    REQUIRE(form != PAGE || !strstr(text, "<script"));
    return text;
}

static void release(struct result *result)
{
    log_reader_free(&result->reader);
    summary_free(&result->summary);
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
