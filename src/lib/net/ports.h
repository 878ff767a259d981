// The TCP ports that the configuration connects to, which are all that a sandbox lets the process reach.
// There is one list for the process.
#pragma once

#include "lib/base/error.h"

// 0 stands for none. Once the list is closed it cannot grow, and a port that is not on it is an error.
MUST_USE bool ports_add(uint16_t port, struct error *error);
// For a process that learns its ports only while it runs.
void ports_add_all(void);

// For the sandbox.
bool ports_include(uint32_t port);
bool ports_need_all(void);
void ports_close_list(void);
