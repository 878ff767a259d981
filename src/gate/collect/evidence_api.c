#include "gate/collect/evidence_api.h"

#include "gate/apiservice/openapi.h"
#include "gate/collect/row.h"

#include <stdlib.h>

#define BASE "/apis/" EVIDENCE_VERSION
#define SESSIONS BASE "/namespaces/{namespace}/sessions"
#define RIGHT "group: " EVIDENCE_GROUP ", version: v1, resource: sessions"
#define OF_ONE "verb: get, " RIGHT ", namespace: '{namespace}', name: '{name}'"

// In the order of enum evidence_route.
static const char definition[] =
    "apiVersion: kubelet-gate/v1\n"
    "kind: Policy\n"
    "routes:\n"
    "- name: discovery\n"
    "  paths: [/apis, /apis/" EVIDENCE_GROUP ", " BASE ", " OPENAPI_PATHS(
        EVIDENCE_GROUP) "]\n"
                        "  anonymous: true\n"
                        "- name: list-sessions\n"
                        "  paths: ['" SESSIONS "']\n"
                        "  grants: [require: [{verb: list, " RIGHT ", namespace: '{namespace}'}]]\n"
                        "- {name: list-all-sessions, paths: [" BASE
                        "/sessions], grants: [require: [{verb: list, " RIGHT "}]]}\n"
                        "- {name: get-session, paths: ['" SESSIONS "/{name}'], grants: [require: [{" OF_ONE
                        "}]]}\n"
                        "- name: get-recording\n"
                        "  paths: ['" SESSIONS "/{name}/recording']\n"
                        "  grants: [require: [{" OF_ONE ", subresource: recording}]]\n"
                        "- {name: name-session, methods: [POST], paths: [/gate/v1/names], anonymous: true}\n"
                        "- {name: add-to-recording, methods: [POST], paths: ['/gate/v1/recordings/{day}/{id}/{offset}'], anonymous: true}\n"
                        "- {name: add-events, methods: [POST], paths: ['/gate/v1/events/{day}/{id}/{offset}'], anonymous: true}\n";

#define KIND OPENAPI_KIND(EVIDENCE_GROUP, "Session")
#define MEMBER OPENAPI_MEMBER
#define OPERATION(path, action) OPENAPI_OPERATION(path, action, KIND)

// clang-format off
static const char schema[] =
    "{\"openapi\":\"3.0.0\"," OPENAPI_INFO ",\"paths\":{"
    OPERATION(BASE "/sessions", "list") "," OPERATION(SESSIONS, "list") "," OPERATION(SESSIONS "/{name}", "get")
    "},\"components\":{\"schemas\":{\"kubelet-gate.evidence.v1.Session\":{\"type\":\"object\","
    "\"description\":\"One exec, attach or port-forward. Select by the fields person, naming, pod, container, node, "
    "type, recording, id, day, since and until.\","
    "\"x-kubernetes-group-version-kind\":[" KIND "],\"properties\":{"
    MEMBER("apiVersion", "string", EVIDENCE_VERSION) ","
    MEMBER("kind", "string", "Session") ","
    MEMBER("metadata", "object", "The name is the session's audit ID, and the namespace is its pod's.") ","
    "\"spec\":{\"type\":\"object\",\"description\":\"Who opened what.\",\"properties\":{"
        MEMBER("type", "string", "exec, attach or portforward.") ","
        MEMBER("naming", "string", "named; direct (the person called the gate itself); ambiguous; unknown; "
                                   "or unasked (nobody asked the API server for it).") ","
        MEMBER("person", "string", "Who opened it. Absent unless that is certain.") ","
        MEMBER("candidates", "string", "The people that an ambiguous session may belong to.") ","
        MEMBER("user", "string", "Who called the gate, which is usually the API server.") ","
        MEMBER("pod", "string", "The pod.") ","
        MEMBER("container", "string", "The container.") ","
        MEMBER("node", "string", "The node.") ","
        MEMBER("tty", "boolean", "Whether it had a terminal.") ","
        MEMBER("stdin", "boolean", "Whether it took input.") ","
        "\"command\":{\"type\":\"array\",\"items\":{\"type\":\"string\"},\"description\":\"The command.\"},"
        MEMBER("commandTruncated", "boolean", "The command is cut at 2 KiB. The audit event has it whole.") ","
        MEMBER("started", "string", "When it began.")
    "}},\"status\":{\"type\":\"object\",\"description\":\"How it ended, and what is kept.\",\"properties\":{"
        MEMBER("recording", "string", "whole; partial; unfinished (still running, or its node was lost); "
                                      "none (nothing to record); unrecorded (no gate saw it); "
                                      "or unlisted (this row stands for sessions that the list lacks).") ","
        MEMBER("ended", "string", "When it ended.") ","
        MEMBER("outcome", "string", "As in the audit event, such as ok or revoked.") ","
        MEMBER("exitCode", "integer", "The command's exit code.") ","
        MEMBER("bytesSent", "integer", "Bytes to the person.") ","
        MEMBER("bytesReceived", "integer", "Bytes from the person.") ","
        MEMBER("recordingSHA256", "string", "The digest of the recording.") ","
        MEMBER("message", "string", "Why it failed, or why the recording lacks something.")
    "}}}}}}}\n";
// clang-format on

static const char *const documents[] = {
    API_DISCOVERY_DOCUMENTS(
        EVIDENCE_GROUP,
        "{\"name\":\"sessions\",\"singularName\":\"session\",\"namespaced\":true,\"kind\":\"Session\",\"verbs\":[\"get\",\"list\"]},"
        "{\"name\":\"sessions/recording\",\"singularName\":\"\",\"namespaced\":true,\"kind\":\"Session\",\"verbs\":[\"get\"]}"),
    OPENAPI_DOCUMENTS(EVIDENCE_GROUP, schema),
};

static struct match match(const struct api_service *service, const struct policy *policy,
                          const struct request *request, const struct path *path,
                          struct span segments[PATH_SEGMENT_LIMIT])
{
    (void)policy, (void)segments;
    return policy_match(service->routes, request->head.method, path);
}

struct api_service *evidence_api_new(struct error *error)
{
    static const struct api_service_ops ops = {.match = match};
    struct api_service *service = api_service_new(sizeof *service, &ops, "/", definition, error);
    if (!service)
        return NULL;
    struct route *routes = service->routes->routes;
    service->serves_gates = true;
    api_route_serve_documents(&routes[EVIDENCE_DISCOVERY], documents);
    for (enum evidence_route route = EVIDENCE_NAME; route <= EVIDENCE_ADD_EVENTS; route++)
        api_route_open_to_users(&routes[route]);
    return service;
}
