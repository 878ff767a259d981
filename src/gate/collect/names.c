#include "gate/collect/names.h"

#include "lib/base/clock.h"

#include <openssl/crypto.h>
#include <stdio.h>
#include <time.h>

struct day_name day_name(int64_t day)
{
    struct day_name name = {""};
    struct tm parts;
    if (!gmtime_r(&(time_t){day * 86400}, &parts) || !strftime(name.text, sizeof name.text, "%F", &parts))
        name.text[0] = '\0';
    return name;
}

bool day_parse(struct span text, int64_t *day)
{
    char midnight[sizeof "2000-01-01T00:00:00Z"];
    int64_t micros;
    snprintf(midnight, sizeof midnight, "%.*sT00:00:00Z", SPAN_ARG(text));
    if (!clock_read_timestamp(span_of(midnight), &micros))
        return false;
    *day = day_of(micros);
    return span_is(text, day_name(*day).text);
}

bool uuid_parse(struct span text, struct uuid *uuid)
{
    const struct span form = SPAN("xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx");
    *uuid = (struct uuid){{0}};
    if (text.len != form.len)
        return false;
    for (size_t i = 0, digits = 0; i < text.len; i++) {
        if (!span_has(form.ptr[i] == '-' ? SPAN("-") : SPAN("0123456789abcdef"), text.ptr[i]))
            return false;
        if (form.ptr[i] == '-')
            continue;
        unsigned char *byte = &uuid->bytes[digits++ / 2];
        *byte = (unsigned char)(*byte << 4 | OPENSSL_hexchar2int((unsigned char)text.ptr[i]));
    }
    return true;
}
