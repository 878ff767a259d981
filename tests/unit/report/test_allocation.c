// Fails each of our allocations in turn: a suggestion is then the same, or says that something is missing.
#include "unit.h"

#include "tools/logs/reader.h"
#include "tools/suggest/suggest.h"

#include <stdlib.h>

static size_t until_failure;

static bool must_fail(void)
{
    return until_failure > 0 && --until_failure == 0;
}

#define WRAP(name, parameters, arguments)                    \
    void *__real_##name parameters;                          \
    void *__wrap_##name parameters;                          \
    void *__wrap_##name parameters                           \
    {                                                        \
        return must_fail() ? NULL : __real_##name arguments; \
    }
WRAP(malloc, (size_t size), (size))
WRAP(calloc, (size_t count, size_t size), (count, size))
WRAP(realloc, (void *old, size_t size), (old, size))

// NULL if it reported a failure.
static char *suggest(const struct policy *policy)
{
    struct suggestion suggestion = {.policy = policy};
    struct log_reader reader;
    struct error error;
    char *text = NULL;
    size_t len;
    FILE *out = open_memstream(&text, &len);
    log_reader_init(&reader, suggestion_take, &suggestion);
    reader.requests.taken.limit = 100;
    bool whole = entry_reader_read(&reader.entries, "../../scenario/audit_logs/gate-0.1.0.jsonl", &error) &&
                 log_reader_finish(&reader, &error);
    suggestion_write_notices(&suggestion, &reader.entries.notices);
    whole = whole && !notices_failed(&reader.entries.notices) &&
            rights_emit(&(struct emitter){.out = out, .yaml = true}, NULL, &suggestion.rights, "test");
    fclose(out);
    log_reader_free(&reader);
    suggestion_free(&suggestion);
    if (!whole)
        free(text);
    return whole ? text : NULL;
}

START_TEST(no_failed_allocation_changes_a_suggestion_silently)
{
    struct error error;
    struct policy *policy = policy_parse(policy_default_text(), &error);
    char *expected = suggest(policy);
    assert_contains(expected, "nodes/pods-redacted");
    size_t failures = 0;
    for (size_t number = 1; until_failure == 0; number++) {
        until_failure = number;
        char *actual = suggest(policy);
        if (actual && strcmp(actual, expected) != 0)
            ck_abort_msg("allocation %zu", number);
        failures += !actual;
        free(actual);
    }
    until_failure = 0;
    ck_assert_uint_gt(failures, 20);
    free(expected);
    policy_unref(policy);
}

void unit_tests(TCase *tests)
{
    tcase_add_test(tests, no_failed_allocation_changes_a_suggestion_silently);
}
