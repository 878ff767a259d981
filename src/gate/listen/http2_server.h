// HTTP/2 toward callers. A connection owns its streams, each of which holds one call and is charged to that
// call's party. The rest is charged to the connection's party.
#pragma once

#include "gate/listen/connection.h"

extern const struct protocol http2_protocol;
