// Pieces of the OpenAPI documents of an aggregated API, from which `kubectl explain` takes its text.
#pragma once

// The API server logs an error every few minutes for each of these that it cannot get.
#define OPENAPI_PATHS(group) "/openapi/v2, /openapi/v3, /openapi/v3/apis/" group "/v1"

#define OPENAPI_INFO "\"info\":{\"title\":\"kubelet-gate\",\"version\":\"v1\"}"
#define OPENAPI_KIND(group, kind) "{\"group\":\"" group "\",\"version\":\"v1\",\"kind\":\"" kind "\"}"
#define OPENAPI_MEMBER(name, type, description) \
    "\"" name "\":{\"type\":\"" type "\",\"description\":\"" description "\"}"
#define OPENAPI_OPERATION(path, action, kind)                                                         \
    "\"" path                                                                                         \
    "\":{\"get\":{\"responses\":{\"200\":{\"description\":\"OK\"}},\"x-kubernetes-action\":\"" action \
    "\",\"x-kubernetes-group-version-kind\":" kind "}}"

// One for each of OPENAPI_PATHS. Only version 3 describes anything. The API server fetches `schema` again
// when the hash changes.
// clang-format off
#define OPENAPI_DOCUMENTS(group, schema)                                                         \
    "{\"swagger\":\"2.0\"," OPENAPI_INFO ",\"paths\":{}}\n",                                     \
    "{\"paths\":{\"apis/" group "/v1\":{\"serverRelativeURL\":\"/openapi/v3/apis/" group         \
    "/v1?hash=" KUBELET_GATE_VERSION "\"}}}\n",                                                  \
    schema
// clang-format on
