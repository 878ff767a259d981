// Random Prometheus text, against a reference that runs regular expressions over the whole of it.
#include "harness.h"

#include <regex.h>

#define SEEDS 100

// A sample in which the label pattern follows nothing but whole names and labels.
#define QUOTED "\"([^\"\\\\]|\\\\.)*\""
#define SAMPLE_WITH(label) "^[a-z_0-9]*[{]((" QUOTED "|[a-zA-Z_]+)(=" QUOTED ")?,)*" label

static void add_labels(struct buf *out, const char *separator)
{
    static const char *const names[] = {"namespace", "pod", "persistentvolumeclaim", "Namespace",
                                        "old_namespace"};
    static const char *const values[] = {"a",      "a", "a", "b", "", "aa", "\\\\", "x\\\",namespace=\\\"a",
                                         "} 1\\né"};
    size_t first = random_below(COUNT_OF(names));
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *quote = random_below(5) == 0 ? "\"" : "";
        if (random_below(4) == 0)
            continue;
        buf_printf(out, "%s%s%s%s=\"%s\"", separator, quote, names[(first + i) % COUNT_OF(names)], quote,
                   PICK(values));
        separator = ",";
    }
}

static void add_family(struct buf *out, size_t number)
{
    static const char *const suffixes[] = {"_bucket", "_sum", "_count"};
    static const char *const values[] = {"0", "NaN", "+Inf", "-1.5e-07",
                                         "18446744073709551615 1700000000000"};
    bool quoted = random_below(4) == 0, histogram = random_below(3) == 0;
    const char *quote = quoted ? "\"" : "", *stem = quoted ? "m.é" : "m";
    if (random_below(5) > 0)
        buf_printf(out, "# HELP %s%s%zu%s m{namespace=\"a\",pod=\"p\"} 1\n", quote, stem, number, quote);
    buf_printf(out, "# TYPE %s%s%zu%s %s\n", quote, stem, number, quote, histogram ? "histogram" : "gauge");
    for (size_t i = random_below(8); i > 0; i--) {
        buf_printf(out, quoted ? "{\"%s%zu%s\"" : "%s%zu%s{", stem, number, histogram ? PICK(suffixes) : "");
        add_labels(out, quoted ? "," : "");
        buf_printf(out, "} %s\n", PICK(values));
    }
}

static bool matches(const regex_t *pattern, struct span line)
{
    regmatch_t range = {0, (regoff_t)line.len};
    return regexec(pattern, line.ptr, 1, &range, REG_STARTEND) == 0;
}

// The families are set apart by empty lines.
static void write_reference(struct span text, struct buf *out)
{
    regex_t ours, owned;
    ck_assert_int_eq(regcomp(&ours, SAMPLE_WITH("\"?namespace\"?=\"a\""), REG_EXTENDED | REG_NOSUB), 0);
    ck_assert_int_eq(
        regcomp(&owned, SAMPLE_WITH("\"?(pod|persistentvolumeclaim)\"?=\"[^\"]"), REG_EXTENDED | REG_NOSUB),
        0);
    while (text.len > 0) {
        size_t start = out->len, samples = 0;
        for (struct span line; (line = span_cut(&text, '\n')).len > 0;) {
            bool kept = matches(&ours, line) && matches(&owned, line);
            samples += kept;
            if (kept || line.ptr[0] == '#')
                buf_printf(out, "%.*s\n", SPAN_ARG(line));
        }
        if (samples == 0)
            out->len = start;
    }
    regfree(&ours);
    regfree(&owned);
}

START_TEST(tenant_metrics_match_the_reference)
{
    AUTO_BUF struct buf input = {0}, expected = {0}, out = {0};
    random_seed(_i);
    // A few bodies fill several blocks of a snapshot.
    for (size_t i = random_below(_i % 20 ? 30 : 600); i > 0; i--) {
        add_family(&input, i);
        buf_add_char(&input, '\n');
    }
    write_reference(span_of(buf_string(&input)), &expected);
    run_view_every_way(options_for(VIEW_TENANT_METRICS, "a"), buf_span(&input), &out);
    assert_span(buf_span(&out), buf_string(&expected));
    run_views_on_a_snapshot(options_for(VIEW_TENANT_METRICS, "a"), buf_span(&input));
}

void unit_tests(TCase *tests)
{
    tcase_add_loop_test(tests, tenant_metrics_match_the_reference, 0, SEEDS);
}
