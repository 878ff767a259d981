// The days and IDs by which evidence is filed. No I/O.
#pragma once

#include "lib/base/span.h"

#define DAY_MICROS (INT64_C(86400) * 1000000)

// A day is a number of days since 1970, in UTC.
static inline int64_t day_of(int64_t wall_micros)
{
    return wall_micros / DAY_MICROS;
}

struct day_name {
    char text[sizeof "2000-01-01"];
};

struct day_name day_name(int64_t day);
// Only what day_name gives.
MUST_USE bool day_parse(struct span text, int64_t *day);

struct uuid {
    unsigned char bytes[16];
};

// Only the form with dashes and in lower case, so that each has one spelling.
MUST_USE bool uuid_parse(struct span text, struct uuid *uuid);
