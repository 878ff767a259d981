// Command-line flags from a table, which also gives the defaults and the help.
#pragma once

#include "lib/base/document.h"

enum {
    EXIT_OK = 0,
    EXIT_FAILED = 1, // or a finding
    EXIT_USAGE = 2,
};

enum flag_kind {
    FLAG_HEADING,  // only `help`, as a title in the list
    FLAG_BOOL,     // bool; a value needs the = form
    FLAG_STRING,   // const char *; an empty value gives NULL
    FLAG_LIST,     // struct strings; comma-separated, and may be repeated
    FLAG_DURATION, // int64_t, in milliseconds
    FLAG_COUNT,    // size_t
    FLAG_RATE,     // double
};

struct flag {
    const char *name; // without the dashes
    void *value;
    const char *placeholder; // "FILE"
    const char *initial;     // the default, as a user would type it
    const char *help;
    enum flag_kind kind;
    bool positive; // refuse 0
    bool rare;     // only --help-all shows it
    char letter;   // as in -o
    bool given;    // set by flags_parse
};

struct command_line {
    const char *name;        // "rbac scan"
    const char *operands;    // "LOG...", or NULL if it takes none
    const char *description; // whole lines
    struct flag *flags;
    size_t flag_count;
    struct strings arguments; // set by flags_parse
    struct arena arena;       // holds the lists; the caller frees it
};

// False when the command should end now with `exit_code`: after --help, or a usage error that was printed.
MUST_USE bool flags_parse(struct command_line *line, int argc, char **argv, int *exit_code);
MUST_USE bool flag_parse_bool(const char *text, bool *value, struct error *error);
bool flag_was_given(const struct command_line *line, const char *name);

// Both print one line to standard error, and return the exit code.
int usage_error(const char *command, const char *format, ...) PRINTF_LIKE(2);
int report_failure(const struct error *error);
