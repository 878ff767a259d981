// HTTP/1.1 and 1.0 toward callers: one call at a time on a connection, or one tunnel. Its state holds the
// one call, and uses it again for each request.
#pragma once

#include "gate/listen/connection.h"

extern const struct protocol http1_protocol;
