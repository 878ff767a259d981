// Reads one check of a policy, in its short or its long form.
#pragma once

#include "lib/policy/policy.h"

// As node_check_keys, and refuses an empty value: a template that left out a view, a switch or a subresource
// must not open a route wider.
MUST_USE bool load_keys(const struct node *map, const char *allowed, struct error *error);
// Every capture that the check names must be in each of the route's paths, which are already loaded.
MUST_USE bool load_check(const struct node *node, const struct route *route, struct check *check,
                         struct error *error);
