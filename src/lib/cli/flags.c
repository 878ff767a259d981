#include "lib/cli/flags.h"

#include "lib/base/clock.h"
#include "lib/base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define COUNT_LIMIT 1000000000
#define LIST_LIMIT 256
#define HELP_INDENT 6
#define HELP_WIDTH 100

static void print_problem(const char *text)
{
    AUTO_BUF struct buf line = {0};
    log_write_printable(&line, span_of(text));
    fprintf(stderr, "kubelet-gate: %s\n", line.failed ? "out of memory" : buf_string(&line));
}

int usage_error(const char *command, const char *format, ...)
{
    struct error problem, whole;
    va_list args;
    va_start(args, format);
    vsnprintf(problem.text, sizeof problem.text, format, args);
    va_end(args);
    error_set(&whole, "%s (see kubelet-gate %s%s--help)", problem.text, command, command[0] ? " " : "");
    print_problem(whole.text);
    return EXIT_USAGE;
}

int report_failure(const struct error *error)
{
    print_problem(error->text);
    return EXIT_FAILED;
}

static bool add_to_list(struct strings *list, struct span text, struct arena *arena, struct error *error)
{
    if (!list->items && !(list->items = arena_alloc(arena, LIST_LIMIT, sizeof(char *))))
        return fail_memory(error);
    // An empty list would often mean "everything", which a typing slip must not.
    do {
        struct span item = span_trim(span_cut(&text, ','));
        if (item.len == 0 || list->count == LIST_LIMIT)
            return fail(error, "give 1 to %d names, with commas between them", LIST_LIMIT);
        if (!(list->items[list->count++] = arena_string(arena, item)))
            return fail_memory(error);
    } while (text.len > 0);
    return true;
}

static bool set_number(const struct flag *flag, const char *text, struct error *error)
{
    uint64_t count = 0;
    char *end = NULL;
    if (flag->kind == FLAG_DURATION) {
        if (!duration_parse(span_of(text), flag->value) || (flag->positive && *(int64_t *)flag->value == 0))
            return fail(error, "\"%s\" is not a duration%s; write it like 30s, 5m or 1h30m", text,
                        flag->positive ? " above zero" : "");
    } else if (flag->kind == FLAG_COUNT) {
        if (!span_to_uint(span_of(text), COUNT_LIMIT, &count) || (flag->positive && count == 0))
            return fail(error, "\"%s\" is not a whole number from %d to %d", text, flag->positive,
                        COUNT_LIMIT);
        *(size_t *)flag->value = count;
    } else {
        double rate = strtod(text, &end);
        if (end == text || *end || !(rate >= 0 && rate <= COUNT_LIMIT) ||
            (rate < 0.001 && (rate > 0 || flag->positive)))
            return fail(error, "\"%s\" is not %sa number from 0.001 to %d", text,
                        flag->positive ? "" : "0 or ", COUNT_LIMIT);
        *(double *)flag->value = rate;
    }
    return true;
}

bool flag_parse_bool(const char *text, bool *value, struct error *error)
{
    *value = span_equal_fold(span_of(text), SPAN("true")) || strcmp(text, "1") == 0;
    return *value || span_equal_fold(span_of(text), SPAN("false")) || strcmp(text, "0") == 0 ||
           fail(error, "\"%s\" is neither true nor false", text);
}

static bool set_flag(const struct flag *flag, const char *text, struct arena *arena, struct error *error)
{
    switch (flag->kind) {
    case FLAG_BOOL:
        return flag_parse_bool(text, flag->value, error);
    case FLAG_STRING:
        *(const char **)flag->value = text[0] ? text : NULL;
        return true;
    case FLAG_LIST:
        return add_to_list(flag->value, span_of(text), arena, error);
    default:
        return set_number(flag, text, error);
    }
}

static void print_wrapped(struct span text)
{
    for (size_t column = 0; text.len > 0;) {
        struct span word = span_cut(&text, ' ');
        if (column > 0 && column + 1 + word.len > HELP_WIDTH) {
            putchar('\n');
            column = 0;
        }
        column += (size_t)printf("%*s%.*s", column == 0 ? HELP_INDENT : 1, "", SPAN_ARG(word));
    }
    putchar('\n');
}

static void print_help(const struct command_line *line, bool all)
{
    size_t hidden = 0;
    const char *heading = NULL; // printed before the first flag under it
    printf("Usage: kubelet-gate %s%s%s%s\n\n%s", line->name, line->flag_count > 0 ? " [FLAGS]" : "",
           line->operands ? " " : "", line->operands ? line->operands : "", line->description);
    if (line->flag_count > 0 && line->flags[0].kind != FLAG_HEADING)
        printf("\nFlags:\n");
    for (const struct flag *flag = line->flags; flag < line->flags + line->flag_count; flag++) {
        if (flag->kind == FLAG_HEADING) {
            heading = flag->help;
            continue;
        }
        if (flag->rare && !all) {
            hidden++;
            continue;
        }
        if (heading)
            printf("\n%s:\n", heading);
        heading = NULL;
        printf("  ");
        if (flag->letter)
            printf("-%c, ", flag->letter);
        printf("--%s%s%s", flag->name, flag->placeholder ? " " : "",
               flag->placeholder ? flag->placeholder : "");
        if (flag->initial)
            printf(" (default %s)", flag->initial);
        putchar('\n');
        print_wrapped(span_of(flag->help));
    }
    if (hidden > 0)
        printf("\n--help-all shows %zu more flags, for tuning and for unusual clusters.\n", hidden);
}

static struct flag *find_flag(const struct command_line *line, struct span written)
{
    for (size_t i = 0; i < line->flag_count; i++) {
        struct flag *flag = &line->flags[i];
        bool by_name =
            flag->name && span_starts_with(written, SPAN("--")) && span_is(span_skip(written, 2), flag->name);
        if (by_name || (flag->letter && written.len == 2 && written.ptr[1] == flag->letter))
            return flag;
    }
    return NULL;
}

bool flag_was_given(const struct command_line *line, const char *name)
{
    for (size_t i = 0; i < line->flag_count; i++)
        if (span_is(span_of(line->flags[i].name), name))
            return line->flags[i].given;
    return false;
}

// Takes the flag at argv[*next], and its value.
static bool take_flag(struct command_line *line, int argc, char **argv, int *next, struct error *error)
{
    const char *argument = argv[(*next)++];
    const char *equals = strchr(argument, '=');
    struct span written = span_head(span_of(argument), equals ? (size_t)(equals - argument) : SIZE_MAX);
    const char *value = equals ? equals + 1 : NULL;
    struct flag *flag = find_flag(line, written);
    if (!flag && argument[1] != '-' && (flag = find_flag(line, span_head(written, 2))))
        value = argument + 2; // -ojson
    if (!flag)
        return fail(error, "unknown flag %.*s", SPAN_ARG(written));

    if (!value && flag->kind == FLAG_BOOL)
        value = "true";
    else if (!value && *next < argc && !span_starts_with(span_of(argv[*next]), SPAN("--")))
        value = argv[(*next)++];
    if (!value)
        return fail(error, "--%s needs a value", flag->name);
    flag->given = true;
    return set_flag(flag, value, &line->arena, error) || fail_in(error, "--%s", flag->name);
}

static bool parse_all(struct command_line *line, int argc, char **argv, struct error *error)
{
    if (!(line->arguments.items = arena_alloc(&line->arena, (size_t)argc, sizeof(char *))))
        return fail_memory(error);
    bool flags_ended = false;
    for (int next = 0; next < argc;) {
        if (flags_ended || argv[next][0] != '-' || !argv[next][1]) {
            line->arguments.items[line->arguments.count++] = argv[next++];
        } else if (strcmp(argv[next], "--") == 0) {
            flags_ended = true;
            next++;
        } else if (!take_flag(line, argc, argv, &next, error)) {
            return false;
        }
    }
    if (!line->operands && line->arguments.count > 0)
        return fail(error, "unexpected argument \"%s\"; a switch takes its value as --flag=false",
                    line->arguments.items[0]);

    for (size_t i = 0; i < line->flag_count; i++)
        if (!line->flags[i].given && line->flags[i].initial &&
            !set_flag(&line->flags[i], line->flags[i].initial, &line->arena, error))
            return false;
    return true;
}

bool flags_parse(struct command_line *line, int argc, char **argv, int *exit_code)
{
    struct error error;
    for (int i = 0; i < argc && strcmp(argv[i], "--") != 0; i++) {
        bool all = strcmp(argv[i], "--help-all") == 0;
        if (all || strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-h") == 0) {
            print_help(line, all);
            *exit_code = EXIT_OK;
            return false;
        }
    }
    if (parse_all(line, argc, argv, &error))
        return true;
    *exit_code = usage_error(line->name, "%s", error.text);
    return false;
}
