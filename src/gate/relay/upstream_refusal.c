#include "gate/relay/upstream_refusal.h"

#include "lib/base/log.h"
#include "lib/net/tls.h"

static void explain_own_refusal(int status, const struct permit_terms *terms, const struct remote *remote,
                                struct error *error)
{
    AUTO_BUF struct buf text = {0};
    struct check right = route_upstream_right(permit_route(terms), terms->upstream.method);
    buf_printf(&text, "the upstream refused the gate itself with %d", status);
    const char *out_of_date = status == 401 ? tls_client_certificate_problem(remote->tls) : NULL;
    if (out_of_date)
        buf_printf(&text, "; %s; it needs a new one", out_of_date);
    else if (status == 401)
        buf_add_text(&text,
                     remote->issued_token
                         ? "; the gate needs a valid token of its account"
                         : "; the gate needs a valid --upstream-token-file or --upstream-client-cert-file");
    if (right.verb.len > 0) {
        buf_add_text(&text, status == 401 ? ", with " : "; the gate lacks ");
        check_write(&text, &right);
    }
    error_set(error, "%s", buf_string(&text));
    log_often("%s", error->text);
}

enum outcome read_upstream_refusal(const struct head *answer, const struct permit_terms *terms,
                                   const struct remote *remote, struct error *error)
{
    // A container runtime answers 403 when it speaks none of the caller's stream protocols. For SPDY it lists
    // its own. For WebSocket it says nothing at all, whereas the kubelet's own 403 always has a text.
    if (answer->status == 403 && head_has(answer, HEADER_ACCEPTED_STREAM_PROTOCOLS))
        return OUTCOME_OK;
    if (answer->status == 403 && span_is(terms->upstream.upgrade, "websocket") &&
        !head_has(answer, HEADER_CONTENT_TYPE)) {
        error_set(error, "the container runtime speaks none of the WebSocket subprotocols that were offered; "
                         "offer one that it does, such as v4.channel.k8s.io");
        return OUTCOME_NO_COMMON_PROTOCOL;
    }
    if ((answer->status != 401 && answer->status != 403) || permit_route(terms)->is_transparent)
        return OUTCOME_OK;
    explain_own_refusal(answer->status, terms, remote, error);
    return OUTCOME_UPSTREAM_REFUSED;
}
