// Registers the collector's APIService, and keeps it registered. An APIService whose server has never run, as
// when no volume can be had, would hold up the deletion of every namespace. So it is not for the chart to
// make.
#pragma once

#include "lib/http/remote.h"

struct registration_options {
    const char *namespace, *service; // of the collector's Service, whose port is 443; NULL not to register
    const char *ca_file;
    const char *owner; // a ClusterRole with which Kubernetes deletes the APIService, or NULL
};

// Reads the CA. Both arguments outlive the result.
struct registration *registration_new(const struct registration_options *options, struct remote *api,
                                      struct error *error);
// These three accept NULL.
void registration_start(struct registration *registration);
// NULL once the API server has reached the collector.
const char *registration_why_unready(const struct registration *registration);
void registration_free(struct registration *registration);
