#include "lib/net/ports.h"

#include <limits.h>

static struct {
    unsigned char bits[(UINT16_MAX + 1) / CHAR_BIT];
    bool all, closed;
} ports;

bool ports_include(uint32_t port)
{
    return ports.bits[port / CHAR_BIT] & (1U << (port % CHAR_BIT));
}

bool ports_add(uint16_t port, struct error *error)
{
    if (port == 0 || ports_include(port))
        return true;
    if (ports.closed)
        return fail(error, "the sandbox allows no connection to port %u; restart to use a new port", port);
    ports.bits[port / CHAR_BIT] |= 1U << (port % CHAR_BIT);
    return true;
}

void ports_add_all(void)
{
    ports.all = true;
}

bool ports_need_all(void)
{
    return ports.all;
}

void ports_close_list(void)
{
    ports.closed = true;
}
