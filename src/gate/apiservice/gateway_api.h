// The aggregated API kubelet-gate/v1, which a gateway serves. An answer is a fixed document, comes from the
// API server's list of pods, or comes from the kubelet of a node or of a pod.
#pragma once

#include "gate/apiservice/api_service.h"

// `pod_reader` is the API server, with the credential that may read pods. It outlives the result. NULL on
// failure.
struct api_service *gateway_api_new(struct remote *pod_reader, struct error *error);
