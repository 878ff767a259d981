#include "gate/inline/probe.h"

#include "gate/kube/account_policies.h"
#include "lib/base/log.h"
#include "lib/http/transfer.h"
#include "lib/kube/cluster.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <stdio.h>

#define TIMEOUT (3 * SECOND)
#define ANSWER_LIMIT (4 * KIB)

static bool describe_api_as_upstream_user(const void *context, struct arena *arena, struct file_set *files,
                                          struct remote_config *config, struct error *error)
{
    const struct gate_options *options = context;
    if (!describe_api_server(options->kubeconfig, arena, files, config, error))
        return false;
    config->certificate =
        (struct file_or_text){.path = options->upstream_cert_file, .origin = "--upstream-client-cert-file"};
    config->key =
        (struct file_or_text){.path = options->upstream_key_file, .origin = "--upstream-client-key-file"};
    config->token =
        (struct file_or_text){.path = options->upstream_token_file, .origin = "--upstream-token-file"};
    return true;
}

static void finish(struct probe *probe, const char *failure)
{
    // With no answer in time, the API server had taken the call and was still dialling.
    bool is_refused = failure || probe->status == 400 || probe->status == 401 || probe->status == 403;
    const struct transfer_result result = {
        .status = probe->status, .problem = failure, .body = buf_span(&probe->answer)};
    struct error said = {"no answer in time"};
    if (failure || probe->status)
        describe_api_answer(&result, &said);
    fetch_cancel(&probe->fetch);
    timer_stop(probe->deadline);
    probe->secret[0] = '\0';
    probe->may_ask |= !is_refused;
    if (probe->arrived)
        return;
    if (is_refused)
        error_set(&probe->problem, "the gate cannot call its own node through the API server: %s", said.text);
    else
        error_set(&probe->problem,
                  "the API server's call did not reach the gate. If the node has a firewall, open the gate's "
                  "port there, or choose an open one with the chart's value port (%s)",
                  said.text);
}

static void on_head(void *owner, const struct head *response)
{
    ((struct probe *)owner)->status = response->status;
}

static void on_data(void *owner, struct span bytes)
{
    struct probe *probe = owner;
    buf_add(&probe->answer, span_head(bytes, ANSWER_LIMIT - probe->answer.len));
}

static void on_end(void *owner)
{
    finish(owner, NULL);
}

static void on_failed(void *owner, enum failure failure, const char *problem)
{
    (void)failure;
    finish(owner, ((struct probe *)owner)->status ? NULL : problem);
}

bool probe_init(struct probe *probe, struct gate *gate, struct error *error)
{
    probe->gate = gate;
    error_set(&probe->problem, "waiting for a call from the API server");
    if (!(probe->api = remote_new("api_server_probe", describe_api_as_upstream_user, gate->options, error)))
        return false;
    transfer_write_target(&probe->target, probe->api, SPAN("/api/v1/nodes/"));
    buf_printf(&probe->target, "%s/proxy" PROBE_PATH, gate->options->node_name);
    return ((probe->deadline = timer_new(on_end, probe)) && !probe->target.failed) || fail_memory(error);
}

// The secret travels in a header, which no audit log keeps.
void probe_start(struct probe *probe)
{
    static const struct fetch_events events = {
        .head = on_head, .data = on_data, .end = on_end, .failed = on_failed};
    if (probe->secret[0])
        return;
    snprintf(probe->secret, sizeof probe->secret, "%016" PRIx64 "%016" PRIx64, random_bits(), random_bits());
    buf_clear(&probe->answer);
    buf_clear(&probe->headers);
    transfer_write_headers(&probe->headers, NULL, false);
    header_write(&probe->headers, HEADER_WEBSOCKET_KEY, span_of(probe->secret));
    probe->status = 0;
    probe->arrived = false;
    probe->api->issued_token = probe->gate->upstream->issued_token;
    probe->fetch = (struct fetch){.events = &events,
                                  .owner = probe,
                                  .remote = probe->api,
                                  .method = SPAN("GET"),
                                  .target = buf_span(&probe->target),
                                  .headers = buf_span(&probe->headers),
                                  .upgrade = SPAN("websocket")};
    timer_start(probe->deadline, TIMEOUT);
    fetch_start(&probe->fetch);
}

static bool carries_secret(const struct probe *probe, const struct request *request)
{
    if (!probe->secret[0] || request->refusal.outcome != OUTCOME_OK || !span_is(request->path, PROBE_PATH))
        return false;
    struct span shown = head_get(&request->head, HEADER_WEBSOCKET_KEY);
    return shown.len == strlen(probe->secret) && CRYPTO_memcmp(shown.ptr, probe->secret, shown.len) == 0;
}

bool probe_answer(struct probe *probe, struct call *call)
{
    if (!carries_secret(probe, &call->request))
        return false;
    struct peer *peer = call->peer;
    const struct credentials credentials = {.leaf = peer->leaf, .chain = peer->chain, .proof = &peer->proof};
    probe->arrived = true;
    if (peer->leaf &&
        certificate_identify(&probe->gate->serving.client_trust, &credentials) == REVIEW_ACCEPTED) {
        if (!probe->user)
            probe->user = identity_ref(peer->proof.identity);
        log_info("the API server comes through, as %s", probe->user->username);
    } else {
        error_set(&probe->problem, "the gate does not trust the API server's client certificate; name its CA "
                                   "in the chart's value clientCA.hostPath");
    }
    struct head response = ANSWER_HEAD(404, 0); // as from the kubelet
    call_respond(call, &response);
    call_end(call, true);
    return true;
}

void probe_free(struct probe *probe)
{
    fetch_cancel(&probe->fetch);
    timer_free(probe->deadline);
    remote_free(probe->api);
    identity_unref(probe->user);
    buf_free(&probe->target);
    buf_free(&probe->headers);
    buf_free(&probe->answer);
}
