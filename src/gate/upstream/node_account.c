#include "gate/upstream/node_account.h"

#include "gate/kube/account_policies.h"
#include "lib/base/backoff.h"
#include "lib/base/digest.h"
#include "lib/base/json.h"
#include "lib/base/log.h"
#include "lib/base/metrics.h"
#include "lib/net/loop.h"

#include <ctype.h>
#include <stdlib.h>

// The least that the API server issues, and the most that the token policy allows.
#define TOKEN_SECONDS 600
#define TOKEN_SIZE_LIMIT (16 * KIB)
#define TICK SECOND
#define BACKOFF ((struct backoff){SECOND / 2, 6 * SECOND})
// A kubelet that refuses every token must not make the gate ask for one with each request.
#define SHORTEST_TOKEN_USE (5 * SECOND)

// An attempt starts at a tick, and ends at its first failure.
enum stage {
    WAITING,    // -> VERIFYING at `next_attempt`
    VERIFYING,  // the policies. -> REQUESTING if they hold and `renew_at` has come, else -> WAITING
    REQUESTING, // the token. -> WAITING
};

struct node_account {
    struct node_account_options options;
    enum stage stage;
    struct timer *tick;
    int64_t next_attempt;
    unsigned failures_in_a_row;
    struct policy_check check;
    struct transfer *request;
    struct buf token;
    int64_t requested_at, renew_at, expires_at;
    uint64_t known_unauthorized; // the upstream's count of 401s when the token was obtained
    uint64_t tokens_obtained, failures;
    bool ready, stops_loop;
    struct error problem; // of the last attempt; empty if it succeeded
};

static const char *kind_of(const struct node_account *account)
{
    return account->options.is_shared ? "service account" : "node account";
}

static void write_token_request(const struct node_account_options *options, const char *account_name,
                                const char *metadata, bool bound, struct buf *path, struct buf *body)
{
    buf_printf(path, "/api/v1/namespaces/%s/serviceaccounts/%s/token", options->namespace, account_name);
    buf_printf(body,
               "{\"apiVersion\":\"authentication.k8s.io/v1\",\"kind\":\"TokenRequest\",\"metadata\":{%s},"
               "\"spec\":{\"expirationSeconds\":%d",
               metadata, TOKEN_SECONDS);
    if (bound)
        buf_printf(body, ",\"boundObjectRef\":{\"apiVersion\":\"v1\",\"kind\":\"Node\",\"name\":\"%s\"}",
                   options->name);
    buf_add_text(body, "}}");
}

// The API server looks an account up before admission, so the token policy is tried with "default", which
// every namespace has. On a node of that very name, the request is wrong in being unbound instead.
static void add_probes(struct node_account *account)
{
    const struct node_account_options *options = &account->options;
    struct policy_probe *probe = policy_check_add_probe(&account->check, TOKEN_POLICY);
    write_token_request(options, "default", "", strcmp(options->name, "default") != 0, &probe->path,
                        &probe->body);
    probe = policy_check_add_probe(&account->check, ENROLL_POLICY);
    write_token_request(options, options->name, "\"labels\":{\"" PROBE_LABEL "\":\"true\"}", true,
                        &probe->path, &probe->body);
}

static void wait_for(struct node_account *account, int64_t delay)
{
    account->stage = WAITING;
    account->next_attempt = loop_now() + delay;
    if (account->stops_loop)
        loop_stop();
}

static void succeed(struct node_account *account)
{
    if (account->problem.text[0])
        log_info("using the %s %s/%s", kind_of(account), account->options.namespace, account->options.name);
    account->problem.text[0] = '\0';
    account->failures_in_a_row = 0;
    // So that the gates of a cluster do not all check at once.
    int64_t interval = account->options.check_interval;
    wait_for(account, interval - (int64_t)(random_bits() % (uint64_t)(interval / 2 + 1)));
}

static void give_up_for_now(struct node_account *account, const struct error *problem, int64_t retry_after)
{
    struct error previous = account->problem;
    error_set(&account->problem, "%s the %s %s/%s: %s",
              account->token.len > 0 ? "cannot renew the token of" : "no token of", kind_of(account),
              account->options.namespace, account->options.name, problem->text);
    if (strcmp(previous.text, account->problem.text) != 0)
        log_warning("%s", account->problem.text);
    else
        log_often("%s", account->problem.text);
    account->failures++;
    struct backoff backoff = BACKOFF;
    backoff.longest = MIN(backoff.longest, account->options.check_interval);
    wait_for(account, backoff_pause(backoff, ++account->failures_in_a_row, retry_after));
}

// It goes into a header as it is.
static bool is_usable_token(struct span token)
{
    for (size_t i = 0; i < token.len; i++)
        if (!isgraph((unsigned char)token.ptr[i]))
            return false;
    return token.len > 0 && token.len <= TOKEN_SIZE_LIMIT;
}

// Its life is counted on our own clock, which need not agree with the API server's.
static bool adopt_token(struct node_account *account, struct span json, struct error *error)
{
    AUTO_JSON cJSON *answer = json_parse(json);
    struct span text = span_of(json_get_string(json_get_object(answer, "status"), "token"));
    double seconds =
        cJSON_GetNumberValue(json_get_member(json_get_object(answer, "spec"), "expirationSeconds"));
    if (!is_usable_token(text) || !(seconds >= 1))
        return fail(error, "the API server's answer is not a TokenRequest with a token and its lifetime");
    struct buf token = {.secret = true};
    buf_add(&token, text);
    if (token.failed)
        return fail_memory(error);

    int64_t lifetime = (int64_t)MIN(seconds, TOKEN_SECONDS) * SECOND;
    buf_free(&account->token);
    account->token = token;
    account->renew_at = account->requested_at + lifetime / 2;
    account->expires_at = account->requested_at + lifetime;
    account->known_unauthorized = account->options.upstream->unauthorized_answers;
    account->tokens_obtained++;
    account->ready = true;
    return true;
}

static void on_token(void *context, const struct transfer_result *result)
{
    struct node_account *account = context;
    struct error error;
    account->request = NULL;
    if (result->status != 201)
        describe_api_answer(result, &error);
    if (result->status == 201 && adopt_token(account, result->body, &error))
        succeed(account);
    else
        give_up_for_now(account, &error, result->retry_after);
}

static void request_token(struct node_account *account)
{
    AUTO_BUF struct buf path = {0};
    AUTO_BUF struct buf body = {0};
    write_token_request(&account->options, account->options.name, "", !account->options.is_shared, &path,
                        &body);
    struct transfer_request request = {.path = buf_span(&path),
                                       .body = buf_span(&body),
                                       .timeout = API_TIMEOUT,
                                       .size_limit = API_ANSWER_LIMIT};
    account->stage = REQUESTING;
    account->requested_at = loop_now();
    if (path.failed || body.failed ||
        !(account->request = transfer_start(account->options.api, &request, on_token, account)))
        give_up_for_now(account, &(struct error){"out of memory"}, 0);
}

static void on_verified(struct policy_check *check)
{
    struct node_account *account = CONTAINER_OF(check, struct node_account, check);
    if (policy_is_missing(check, TOKEN_POLICY) || policy_is_missing(check, ENROLL_POLICY)) {
        buf_free(&account->token);
        account->ready = false;
        account->renew_at = 0;
    }
    if (!check->passed)
        give_up_for_now(account, &check->problem, check->retry_after);
    else if (loop_now() >= account->renew_at)
        request_token(account);
    else
        succeed(account);
}

static void on_tick(void *context)
{
    struct node_account *account = context;
    int64_t now = loop_now();
    timer_start(account->tick, MIN(TICK, account->options.check_interval));
    if (account->token.len > 0 && now >= account->expires_at) {
        log_warning("the token of the %s has expired, so nothing can be forwarded", kind_of(account));
        buf_free(&account->token);
    }
    // A token is void once its account or its Node has been deleted, even if they are back.
    if (account->options.upstream->unauthorized_answers != account->known_unauthorized)
        account->renew_at = MIN(account->renew_at, account->requested_at + SHORTEST_TOKEN_USE);

    bool is_pausing = account->problem.text[0] != '\0';
    if (account->stage == WAITING &&
        (now >= account->next_attempt || (now >= account->renew_at && !is_pausing))) {
        account->stage = VERIFYING;
        policy_check_start(&account->check);
    }
}

struct node_account *node_account_new(const struct node_account_options *options)
{
    struct node_account *account = malloc(sizeof *account);
    if (!account)
        return NULL;
    *account = (struct node_account){
        .options = *options,
        .tick = timer_new(on_tick, account),
        .check = {.api = options->api, .namespace = options->namespace, .done = on_verified},
    };
    error_set(&account->problem, "waiting for the token of the %s", kind_of(account));
    if (!options->is_shared)
        add_probes(account);
    if (!account->tick) {
        node_account_free(account);
        return NULL;
    }
    options->upstream->issued_token = &account->token;
    timer_start(account->tick, 0);
    return account;
}

void node_account_free(struct node_account *account)
{
    if (!account)
        return;
    account->options.upstream->issued_token = NULL;
    policy_check_free(&account->check);
    transfer_cancel(account->request);
    timer_free(account->tick);
    buf_free(&account->token);
    free(account);
}

void node_account_renew(struct node_account *account)
{
    if (!account)
        return;
    account->renew_at = 0;
    account->next_attempt = 0;
    timer_start(account->tick, 0);
}

const char *node_account_why_unready(const struct node_account *account)
{
    return !account || account->ready ? NULL : account->problem.text;
}

void node_account_write_metrics(const struct node_account *account, struct buf *out)
{
    if (!account)
        return;
    metrics_write_family(out, "node_account_token_held", "gauge",
                         "1 while the gate has its node account's token.");
    buf_printf(out, "kubelet_gate_node_account_token_held{account_namespace=\"%s\",account=\"%s\"} %d\n",
               account->options.namespace, account->options.name, account->token.len > 0);
    metrics_write_single(out, "node_account_tokens_total", "counter", "Tokens obtained for the node account.",
                         account->tokens_obtained);
    metrics_write_single(out, "node_account_failures_total", "counter",
                         "Failed attempts to verify the admission policies or to get a token.",
                         account->failures);
    if (!account->options.is_shared)
        policy_check_write_metrics(&account->check, out);
}

void node_account_wait(struct node_account *account)
{
    account->stops_loop = true;
    loop_run();
    account->stops_loop = false;
}
