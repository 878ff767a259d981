#include "lib/base/flag_names.h"

#include "lib/base/buf.h"

#include <stdio.h>
#include <stdlib.h>

#define FLAG_CHARACTERS "-abcdefghijklmnopqrstuvwxyz0123456789"

static struct span name_of(struct span flag, struct span names)
{
    while (names.len > 0) {
        struct span entry = span_cut(&names, ';');
        if (span_equal(span_cut(&entry, '='), flag))
            return entry;
    }
    return flag;
}

void flag_names_apply(char *message, size_t size)
{
    const char *names = getenv("KUBELET_GATE_FLAG_NAMES");
    if (!names || !strstr(message, "--"))
        return;
    AUTO_BUF struct buf renamed = {0};
    for (const char *rest = message; *rest;) {
        bool is_flag = strncmp(rest, "--", 2) == 0 && (rest == message || rest[-1] == ' ');
        struct span part = {rest, is_flag ? strspn(rest, FLAG_CHARACTERS) : 1};
        buf_add(&renamed, is_flag ? name_of(part, span_of(names)) : part);
        rest += part.len;
    }
    if (!renamed.failed)
        snprintf(message, size, "%s", buf_string(&renamed));
}
