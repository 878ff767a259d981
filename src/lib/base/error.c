#include "lib/base/error.h"

#include "lib/base/flag_names.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_set(struct error *error, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(error->text, sizeof error->text, format, args);
    va_end(args);
    flag_names_apply(error->text, sizeof error->text);
}

void error_prefix(struct error *error, const char *format, ...)
{
    struct error context;
    va_list args;
    va_start(args, format);
    vsnprintf(context.text, sizeof context.text, format, args);
    va_end(args);

    struct error cause = *error;
    error_set(error, "%s: %s", context.text, cause.text);
}
