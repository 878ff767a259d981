#include "gate/admission/tokens.h"

#include "lib/base/base64.h"

static struct span bearer_token(const struct request *request)
{
    struct span rest = head_get(&request->head, HEADER_AUTHORIZATION);
    return span_equal_fold(span_cut(&rest, ' '), SPAN("bearer")) ? span_cut(&rest, ' ') : SPAN("");
}

void tokens_find(const struct request *request, struct buf *decoded, struct credentials *credentials)
{
    struct entries entries = {.head = &request->head, .id = HEADER_WEBSOCKET_PROTOCOL};
    size_t count = 0;
    bool is_valid = false;
    // As at the kubelet, exactly one subprotocol may hold a token.
    for (struct span entry; span_is(request->upgrade, "websocket") && entries_next(&entries, &entry);)
        if (span_starts_with(entry, WEBSOCKET_TOKEN_PREFIX))
            is_valid =
                ++count == 1 && base64url_decode(span_skip(entry, WEBSOCKET_TOKEN_PREFIX.len), decoded);
    credentials->tokens[FROM_AUTHORIZATION_HEADER] = bearer_token(request);
    credentials->tokens[FROM_WEBSOCKET_SUBPROTOCOL] = is_valid ? buf_span(decoded) : SPAN("");
    credentials->headers = request;
    credentials->has_malformed_subprotocol = count > 0 && !is_valid;
}
