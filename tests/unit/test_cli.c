#include "lib/cli/flags.h"
#include "unit.h"

#include <stdio.h>
#include <unistd.h>

// Returns the exit code, or -1 if the command may go on. `out` gets what was printed, or else the values.
static int parse(const char *words, const char *operands, struct buf *out)
{
    bool on = false;
    const char *output = NULL;
    struct strings names = {0};
    int64_t wait = 0;
    size_t count = 0;
    double rate = 0;
    struct flag flags[] = {
        {.name = "on", .kind = FLAG_BOOL, .value = &on},
        {.name = "output",
         .kind = FLAG_STRING,
         .value = &output,
         .letter = 'o',
         .placeholder = "FORMAT",
         .initial = "text",
         .help = "What to print."},
        {.kind = FLAG_HEADING, .help = "More"},
        {.name = "names", .kind = FLAG_LIST, .value = &names, .initial = "x"},
        {.name = "wait", .kind = FLAG_DURATION, .value = &wait, .positive = true},
        {.name = "count", .kind = FLAG_COUNT, .value = &count, .positive = true},
        {.name = "rate", .kind = FLAG_RATE, .value = &rate},
    };
    struct command_line line = {.name = "try",
                                .operands = operands,
                                .description = "Tries.\n",
                                .flags = flags,
                                .flag_count = COUNT_OF(flags)};
    char *argv[16], printed[1024];
    int argc = 0, exit_code = -1;
    for (struct span rest = span_of(words); rest.len > 0;)
        argv[argc++] = arena_string(&line.arena, span_cut(&rest, ' '));

    FILE *capture = tmpfile();
    int saved[] = {dup(STDOUT_FILENO), dup(STDERR_FILENO)};
    fflush(stdout);
    dup2(fileno(capture), STDOUT_FILENO);
    dup2(fileno(capture), STDERR_FILENO);
    bool goes_on = flags_parse(&line, argc, argv, &exit_code);
    fflush(stdout);
    dup2(saved[0], STDOUT_FILENO);
    dup2(saved[1], STDERR_FILENO);
    rewind(capture);
    buf_add(out, (struct span){printed, fread(printed, 1, sizeof printed, capture)});
    ck_assert(fclose(capture) == 0 && close(saved[0]) == 0 && close(saved[1]) == 0);

    if (goes_on) {
        buf_printf(out, "%d %s%s %lld %zu %g", on, output ? output : "none",
                   flag_was_given(&line, "output") ? "!" : "", (long long)wait, count, rate);
        for (size_t i = 0; i < names.count; i++)
            buf_printf(out, " [%s]", names.items[i]);
        for (size_t i = 0; i < line.arguments.count; i++)
            buf_printf(out, " <%s>", line.arguments.items[i]);
    }
    arena_free(&line.arena);
    return goes_on ? -1 : exit_code;
}

START_TEST(flags_take_every_usual_form)
{
    const char *const cases[][2] = {
        {"", "0 text 0 0 0 [x]"},
        {"--on --output json --wait=1m --count 3 --rate=0.5", "1 json! 60000 3 0.5 [x]"},
        {"--on --on=False --output=", "0 none! 0 0 0 [x]"},
        {"-ojson --names a,b --names=c", "0 json! 0 0 0 [a] [b] [c]"},
        {"a -o - - -- --help", "0 -! 0 0 0 [x] <a> <-> <--help>"},
        {"-o=a=b", "0 a=b! 0 0 0 [x]"},
    };
    EACH (c, cases) {
        AUTO_BUF struct buf out = {0};
        ck_assert_int_eq(parse((*c)[0], "FILE...", &out), -1);
        assert_span(buf_span(&out), (*c)[1]);
    }
}
END_TEST

START_TEST(wrong_usage_is_named)
{
    const char *const cases[][2] = {
        {"--token=s3cret", "kubelet-gate: unknown flag --token (see kubelet-gate try --help)\n"},
        {"--\x1b", "unknown flag --\\x1b"},
        {"-x", "unknown flag -x"},
        {"--output", "--output needs a value"},
        {"--output --on", "--output needs a value"},
        {"--on false", "unexpected argument \"false\""},
        {"--on=yes", "--on: \"yes\" is neither"},
        {"--names=", "--names: give 1 to 256"},
        {"--names=a,,b", "--names: give"},
        {"--wait=5", "--wait: \"5\" is not a duration"},
        {"--wait=0s", "above zero"},
        {"--count=0", "from 1 to"},
        {"--count -1", "not a whole number"},
        {"--rate=nan", "--rate: \"nan\""},
        {"--rate=1x", "--rate: \"1x\""},
        {"--rate=0.0001", "0 or a number from 0.001"},
    };
    EACH (c, cases) {
        AUTO_BUF struct buf out = {0};
        ck_assert_int_eq(parse((*c)[0], NULL, &out), 2);
        assert_contains(buf_string(&out), (*c)[1]);
    }
}
END_TEST

START_TEST(help_wins_over_mistakes)
{
    AUTO_BUF struct buf out = {0};
    ck_assert_int_eq(parse("--wrong -h", "FILE...", &out), 0);
    const char *const parts[] = {"Usage: kubelet-gate try [FLAGS] FILE...\n\nTries.\n", "\nMore:\n",
                                 "  -o, --output FORMAT (default text)\n      What to print.\n"};
    EACH (part, parts)
        assert_contains(buf_string(&out), *part);
}
END_TEST

void unit_tests(TCase *tests)
{
    tcase_add_test(tests, flags_take_every_usual_form);
    tcase_add_test(tests, wrong_usage_is_named);
    tcase_add_test(tests, help_wins_over_mistakes);
}
