// Finds the bearer tokens in a request, where the kubelet would look for them. No I/O.
#pragma once

#include "gate/auth/credentials.h"
#include "lib/http/request.h"

// The tokens are borrowed from `request`, or from `decoded`, which must be a secret buffer.
void tokens_find(const struct request *request, struct buf *decoded, struct credentials *credentials);
