#include "lib/kube/review.h"

#include <stdio.h>

#define WRONG_AUDIENCE_REASON "the token is for another audience; request one for the gate's"

static void conclude(struct review_result *result, enum review_answer answer, const char *reason)
{
    result->answer = answer;
    result->authorizer_failed = false;
    snprintf(result->reason, sizeof result->reason, "%s", reason);
}

// Go leaves out a false; anything but a boolean is nonsense.
static bool read_flag(const cJSON *status, const char *name, bool *flag)
{
    const cJSON *member = json_get_member(status, name);
    *flag = cJSON_IsTrue(member);
    return !member || cJSON_IsBool(member);
}

static const cJSON *status_of(const cJSON *review, const char *kind)
{
    return json_string_is(review, "kind", kind) ? json_get_object(review, "status") : NULL;
}

void token_review_write(struct buf *out, struct span token, const struct strings *audiences)
{
    buf_add_text(out, "{\"apiVersion\":\"authentication.k8s.io/v1\",\"kind\":\"TokenReview\",\"spec\":{");
    json_write_member(out, "token", token);
    if (audiences->count > 0) {
        buf_add_text(out, ",\"audiences\":");
        json_write_strings(out, audiences->items, audiences->count);
    }
    buf_add_text(out, "}}");
}

// A TokenReview's error quotes the token's audiences, headers and claims, which its caller chose. So only
// what comes before the first quotation is read. Names of accounts, pods and namespaces can stand there
// unquoted, but none has a space, and every phrase that is looked for has one.
static struct span servers_own_words(const char *error)
{
    // Several causes come as a list in brackets. The opening mark of a quotation is kept.
    const char *start = error + (error[0] == '[');
    return span_head(span_of(start), strcspn(start, "\"'`([{=") + 1);
}

// The API server reports its own troubles in the same field as a bad token's.
static bool tells_of_outage(struct span words)
{
    static const char *const phrases[] = {
        // Go's HTTP client, as in: Post "https://...": EOF
        "Get \"",
        "Post \"",
        "net/http: ",
        "http2: ",
        "dial tcp",
        "read tcp",
        "write tcp",
        "i/o timeout",
        "connection refused",
        "connection reset",
        "unexpected EOF",
        "tls: ",
        "x509: certificate signed by",
        "x509: certificate has expired",
        "x509: certificate is valid for",
        "deadline exceeded",
        "context canceled",
        "timed out waiting",
        "client rate limiter",
        // Storage, an OIDC issuer's keys, and the statuses of a webhook
        "etcdserver: ",
        "rpc error: ",
        "not initialized",
        "fetching keys",
        "Timeout: ",
        "Internal error",
        "an error on the server",
        "unable to handle the request",
        "unable to return a response",
        "too many requests",
        "Too many requests",
    };
    for (size_t i = 0; i < COUNT_OF(phrases); i++)
        if (span_contains(words, span_of(phrases[i])))
            return true;
    return false;
}

static void read_rejection(const char *error, struct review_result *result)
{
    struct span words = servers_own_words(error ? error : "");
    if (tells_of_outage(words))
        conclude(result, REVIEW_NO_VERDICT, "the API server cannot reach its authenticator or its storage");
    else if (span_contains(words, SPAN("has expired")) || span_contains(words, SPAN("is expired")))
        conclude(result, REVIEW_REFUSED, "the token has expired; read its file again before each request");
    else if (span_contains(words, SPAN("token audiences")) || span_contains(words, SPAN("expected audience")))
        conclude(result, REVIEW_REFUSED, WRONG_AUDIENCE_REASON);
    else
        conclude(result, REVIEW_REFUSED, "the API server does not accept the token; send a valid one");
}

// An authenticator that knows nothing of audiences accepts the token and lists none.
static bool has_wanted_audience(const cJSON *status, const struct strings *wanted)
{
    const cJSON *audiences = json_get_array(status, "audiences");
    const cJSON *audience;
    cJSON_ArrayForEach (audience, audiences)
        if (cJSON_IsString(audience) && strings_have(wanted, span_of(audience->valuestring)))
            return true;
    return wanted->count == 0;
}

void token_review_read(struct span body, const struct strings *audiences, struct review_result *result)
{
    AUTO_JSON cJSON *review = json_parse_strict(body);
    const cJSON *status = status_of(review, "TokenReview");
    bool authenticated;
    result->identity = NULL;
    if (!status || !read_flag(status, "authenticated", &authenticated))
        conclude(result, REVIEW_NO_VERDICT, "the answer is not a TokenReview");
    else if (!authenticated ||
             json_string_is(json_get_object(status, "user"), "username", "system:anonymous"))
        read_rejection(json_get_string(status, "error"), result);
    else if (!has_wanted_audience(status, audiences))
        conclude(result, REVIEW_REFUSED, WRONG_AUDIENCE_REASON);
    else if (!(result->identity = identity_from_user_info(json_get_object(status, "user"))))
        conclude(result, REVIEW_NO_VERDICT, "the TokenReview names no usable user");
    else
        conclude(result, REVIEW_ACCEPTED, "");
}

void access_review_write(struct buf *out, const struct identity *identity, const struct check *question)
{
    buf_add_text(out,
                 "{\"apiVersion\":\"authorization.k8s.io/v1\",\"kind\":\"SubjectAccessReview\",\"spec\":{");
    json_write_member(out, "user", span_of(identity->username));
    buf_add(out, identity->details);
    buf_add_text(out, question->url.len > 0 ? ",\"nonResourceAttributes\":{" : ",\"resourceAttributes\":{");
    json_write_member(out, "verb", question->verb);
    json_write_member(out, "path", question->url);
    json_write_member(out, "group", question->group);
    json_write_member(out, "version", question->version);
    json_write_member(out, "resource", question->resource);
    json_write_member(out, "subresource", question->subresource);
    json_write_member(out, "namespace", question->namespace);
    json_write_member(out, "name", question->name);
    buf_add_text(out, "}}}");
}

static void conclude_authorizer_failed(struct review_result *result)
{
    conclude(result, REVIEW_NO_VERDICT, "one of the API server's authorizers failed");
    result->authorizer_failed = true;
}

void access_review_read(struct span body, struct review_result *result)
{
    AUTO_JSON cJSON *review = json_parse_strict(body);
    const cJSON *status = status_of(review, "SubjectAccessReview");
    const char *reason = json_get_string(status, "reason");
    bool allowed, denied;
    result->identity = NULL;
    if (!json_get_member(status, "allowed") || !read_flag(status, "allowed", &allowed) ||
        !read_flag(status, "denied", &denied) || (allowed && denied))
        conclude(result, REVIEW_NO_VERDICT, "the answer is not a SubjectAccessReview");
    else if (!allowed && span_of(json_get_string(status, "evaluationError")).len > 0)
        conclude_authorizer_failed(result);
    else
        conclude(result, allowed ? REVIEW_ACCEPTED : REVIEW_REFUSED, reason ? reason : "");
}
