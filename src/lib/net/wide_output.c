#include "lib/net/wide_output.h"

#include "lib/net/listener.h"

#define NOBODY (-1)

static int holders[WIDE_OUTPUT_LIMIT] = {[0 ... WIDE_OUTPUT_LIMIT - 1] = NOBODY};
static size_t turn;

static int *place_of(int fd)
{
    for (size_t i = 0; i < WIDE_OUTPUT_LIMIT; i++)
        if (holders[i] == fd)
            return &holders[i];
    return NULL;
}

void wide_output_ask(int fd)
{
    if (place_of(fd))
        return;
    int *place = &holders[turn++ % WIDE_OUTPUT_LIMIT];
    if (*place != NOBODY) {
        if (socket_has_unacknowledged(*place))
            return;
        socket_set_output_wide(*place, false);
    }
    *place = fd;
    socket_set_output_wide(fd, true);
}

bool wide_output_forget(int fd)
{
    int *place = place_of(fd);
    if (place)
        *place = NOBODY;
    return place != NULL;
}
