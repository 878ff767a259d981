#include "lib/base/quantity.h"

#include <stdlib.h>

#define LARGEST 0x1p50

bool quantity_parse(const char *text, size_t *bytes)
{
    static const struct {
        const char *suffix;
        double factor;
    } units[] = {
        {"", 1},     {"m", 1e-3},    {"k", 1e3},     {"M", 1e6},     {"G", 1e9},     {"T", 1e12},
        {"P", 1e15}, {"Ki", 0x1p10}, {"Mi", 0x1p20}, {"Gi", 0x1p30}, {"Ti", 0x1p40}, {"Pi", 0x1p50},
    };
    char *suffix;
    double number = strtod(text, &suffix);
    // strtod would also take spaces, a minus sign, hexadecimal and "inf".
    if (suffix == text || text[0] == '-' || text + strspn(text, "+-.0123456789eE") != suffix)
        return false;
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (strcmp(suffix, units[i].suffix) == 0 && number * units[i].factor <= LARGEST) {
            *bytes = (size_t)(number * units[i].factor);
            return true;
        }
    }
    return false;
}
