#include "gate/collect/witness.h"

#include "gate/collect/other_webhooks.h"
#include "gate/collect/row.h"
#include "gate/upstream/pod_locator.h"
#include "lib/base/log.h"
#include "lib/base/metrics.h"
#include "lib/net/loop.h"

#include <stdlib.h>

#define TICK 100
// The shortest timeout of a webhook is a second. A loop that stood still for nearly that long may have missed
// one.
#define STALL 800
// A held ask is released this long before the API server would give up on the answer.
#define HOLD_MARGIN 500
// After the webhooks, for a missed ask's session to reach its gate.
#define BLIND_MARGIN (2 * SECOND)
#define LOCATING_PATIENCE 800
// The API server takes a URL of 1 MiB, which has room for this many arguments.
#define REVIEW_VALUE_LIMIT (150 * KIB)
#define ASKS_OF_ONE_PERSON 1024
#define ASKS_SIZE_LIMIT (12 * MIB)
#define DROPPED_SLOTS 1024
#define REMEMBERED_QUESTIONS 256

struct pending_ask {
    struct ask ask;
    struct witness *witness;
    struct link of_all, of_person;
    struct party *party;
    size_t size;
    struct call *call; // while it is held
    char uid[64];
    int64_t release_at, seen_at, started;
    struct digest pod;
    struct opening opening;
    struct pod_locator locator;
    const char *pod_problem; // or NULL
};

// Asks that there was no room for, of the pods whose digests lead to this slot.
struct dropped {
    int64_t until;
    struct digest person;
    bool of_several;
};

struct witness {
    struct witness_options options;
    struct other_webhooks *webhooks;
    struct asks asks;
    struct list pending, questions; // the oldest first
    size_t size;
    struct timer *tick;
    int64_t ticked_at, missed_at;
    bool has_been_ready;
    struct dropped dropped[DROPPED_SLOTS];
    struct digest answered[REMEMBERED_QUESTIONS];
    uint64_t answer_count, namings[NAMING_NAMED + 1], seen, unrecorded, dropped_count;
};

PARTY_PART(struct list, asks_of)

// Not the loop's time, which stands still during a stall.
static int64_t now(void)
{
    return clock_monotonic_micros() / 1000;
}

static bool is_blind(struct witness *witness)
{
    if (now() - witness->ticked_at > STALL) {
        log_often("the collector stood still for %lld ms, and names no session for a moment",
                  (long long)(now() - witness->ticked_at));
        witness->missed_at = now();
    }
    witness->ticked_at = now();
    return now() < witness->missed_at + other_webhooks_delay(witness->webhooks) + BLIND_MARGIN;
}

static bool digest_pod(const struct opening *opening, struct digest *digest)
{
    return digest_parts((const struct span[]){span_of(opening->namespace), span_of(opening->pod)}, 2, digest);
}

static int64_t expiry_of(const struct witness *witness, int64_t seen_at)
{
    return seen_at + other_webhooks_delay(witness->webhooks) + witness->options.arrival_timeout;
}

// `person` is NULL if it is not known.
static void note_dropped(struct witness *witness, const struct digest *pod, const struct identity *person)
{
    struct dropped *slot = &witness->dropped[pod->words[0] % DROPPED_SLOTS];
    slot->of_several = !person || (now() < slot->until &&
                                   (slot->of_several || !digest_equal(&slot->person, &person->name_key)));
    if (person)
        slot->person = person->name_key;
    slot->until = expiry_of(witness, now());
    witness->dropped_count++;
}

// Reviews

static void allow(struct call *call, const char *uid)
{
    AUTO_BUF struct buf body = {0};
    buf_add_text(
        &body,
        "{\"kind\":\"AdmissionReview\",\"apiVersion\":\"admission.k8s.io/v1\",\"response\":{\"allowed\":true");
    json_write_member(&body, "uid", span_of(uid));
    buf_add_text(&body, "}}\n");
    struct head response;
    head_reset(&response);
    response.status = 200;
    response.length = (int64_t)body.len;
    head_add(&response, HEADER_CONTENT_TYPE, SPAN("application/json"));
    call_respond(call, &response);
    call_write(call, buf_span(&body));
    call_end(call, true);
}

static void on_released(struct ask *ask)
{
    struct pending_ask *pending = CONTAINER_OF(ask, struct pending_ask, ask);
    if (pending->call)
        allow(pending->call, pending->uid);
    pending->call = NULL;
}

static void free_ask(struct ask *ask)
{
    struct pending_ask *pending = CONTAINER_OF(ask, struct pending_ask, ask);
    on_released(ask);
    pending->witness->size -= pending->size;
    list_remove(&pending->of_all);
    list_remove(&pending->of_person);
    pod_locator_cancel(&pending->locator);
    opening_free(&pending->opening);
    identity_unref(ask->person);
    party_unref(pending->party);
    free(pending);
}

static void drop(struct pending_ask *pending)
{
    log_often("forgot that %s asked for a session, since too many asks are pending",
              pending->ask.person->username);
    note_dropped(pending->witness, &pending->pod, pending->ask.person);
    asks_expire(&pending->witness->asks, &pending->ask);
    free_ask(&pending->ask);
}

static void expire(struct pending_ask *pending)
{
    struct witness *witness = pending->witness;
    const struct ask *ask = &pending->ask;
    if (asks_expire(&witness->asks, &pending->ask)) {
        AUTO_BUF struct buf row = {0};
        char id[AUDIT_ID_SIZE];
        audit_id_generate(id);
        row_write_spec(&row, &pending->opening,
                       &(struct row_spec){.id = span_of(id),
                                          .node = span_of(ask->node),
                                          .naming = span_of(ask->is_doubtful ? "ambiguous" : "named"),
                                          .person = span_of(ask->is_doubtful ? NULL : ask->person->username),
                                          .started = pending->started});
        row_write_notice(&row, "unrecorded",
                         pending->pod_problem
                             ? span_of(pending->pod_problem)
                             : SPAN("no gate asked about it: it was refused after the witness saw it, or "
                                    "its node has no gate that reaches the collector"));
        witness->unrecorded++;
        if (!row.failed)
            witness->options.unrecorded(witness->options.context, buf_span(&row));
    }
    free_ask(&pending->ask);
}

static void answer_questions(struct witness *witness);

static void on_located(struct pod_locator *locator, enum outcome outcome, const char *text)
{
    struct pending_ask *pending = CONTAINER_OF(locator, struct pending_ask, locator);
    struct ask *ask = &pending->ask;
    ask->is_locating = false;
    if (outcome == OUTCOME_UNKNOWN_POD)
        pending->pod_problem = "it did not open: the pod does not exist, or is on no node";
    else
        ask->is_unlocated =
            outcome != OUTCOME_OK || !span_to_string(span_of(text), ask->node, sizeof ask->node);
    answer_questions(pending->witness);
}

// The API server has stopped waiting, and goes on.
static void on_review_gone(void *owner, enum outcome why)
{
    (void)why;
    struct pending_ask *pending = owner;
    pending->call = NULL;
    asks_release(&pending->witness->asks, &pending->ask);
}

static void ignore_drained(void *owner)
{
    (void)owner;
}

// The API server says how long it will wait.
static int64_t longest_hold(const struct request *request)
{
    int64_t timeout;
    return duration_parse(query_find(request->query, "timeout"), &timeout)
               ? MIN(timeout, 30 * SECOND) - HOLD_MARGIN
               : 0;
}

// Takes the opening's command. False if the ask could not be kept.
static bool keep_ask(struct witness *witness, struct call *call, const cJSON *request,
                     struct opening *opening, const struct digest *pod)
{
    static const struct call_events events = {.drained = ignore_drained, .gone = on_review_gone};
    struct pending_ask *pending = calloc(1, sizeof *pending);
    struct digest key;
    if (!pending)
        return false;
    *pending = (struct pending_ask){.witness = witness,
                                    .pod = *pod,
                                    .opening = *opening,
                                    .locator.done = on_located,
                                    .seen_at = now(),
                                    .started = clock_wall_micros(),
                                    .release_at = now() + longest_hold(&call->request)};
    struct ask *ask = &pending->ask;
    pending->opening.command = (struct buf){0};
    buf_add(&pending->opening.command, span_head(buf_span(&opening->command), ROW_COMMAND_LIMIT + 1));
    memcpy(ask->container, opening->container, sizeof ask->container);
    ask->is_locating = true;
    if (!(ask->person = identity_from_user_info(json_get_object(request, "userInfo"))) ||
        !(pending->party = party_of_user(ask->person, SPAN(""))) || !opening_key(opening, &key) ||
        !span_to_string(span_of(json_get_string(request, "uid")), pending->uid, sizeof pending->uid) ||
        !pod_locator_start(&pending->locator, witness->options.api, NULL, span_of(opening->namespace),
                           span_of(opening->pod)) ||
        !asks_add(&witness->asks, ask, &key)) {
        free_ask(ask);
        return false;
    }
    pending->size = sizeof *pending + pending->opening.command.capacity + identity_memory(ask->person);
    witness->size += pending->size;
    list_append(&witness->pending, &pending->of_all);
    list_append(asks_of(pending->party), &pending->of_person);
    pending->call = call;
    call->events = &events;
    call->owner = pending;
    if (!ask->is_held)
        on_released(ask);
    if (asks_of(pending->party)->count > ASKS_OF_ONE_PERSON)
        drop(CONTAINER_OF(asks_of(pending->party)->first, struct pending_ask, of_person));
    while (witness->size > ASKS_SIZE_LIMIT)
        drop(CONTAINER_OF(witness->pending.first, struct pending_ask, of_all));
    return true;
}

void witness_take_review(struct witness *witness, struct call *call)
{
    AUTO_OPENING struct opening opening = {0};
    bool is_whole = call->request.refusal.outcome == OUTCOME_OK;
    AUTO_JSON cJSON *review =
        is_whole ? json_parse_bounded(buf_span(&call->request.body), REVIEW_VALUE_LIMIT) : NULL;
    const cJSON *request = json_get_object(review, "request");
    struct digest pod;
    witness->seen++;
    // A request that is read, and is for no pod that could exist, brings no session.
    if (!request ||
        (opening_from_review(&opening, request) ? !digest_pod(&opening, &pod) : opening.command.failed)) {
        log_often("a review could not be read, so the collector names no session for a moment");
        witness->missed_at = now();
    } else if (opening.pod[0]) {
        if (keep_ask(witness, call, request, &opening, &pod))
            return;
        note_dropped(witness, &pod, NULL);
    }
    allow(call, json_get_string(request, "uid"));
}

// Questions

// A question is sent again if its answer was lost, and must not take a second ask.
static bool is_repeated(struct witness *witness, const struct digest *id)
{
    for (size_t i = 0; i < REMEMBERED_QUESTIONS; i++)
        if (digest_equal(&witness->answered[i], id))
            return true;
    return false;
}

static void answer(struct witness *witness, struct question *question)
{
    AUTO_BUF struct buf json = {0};
    const struct dropped *slot = &witness->dropped[question->pod.words[0] % DROPPED_SLOTS];
    bool has_dropped = now() < slot->until;
    question->claim.may_be_unseen =
        is_blind(witness) || (has_dropped && slot->of_several) || is_repeated(witness, &question->id);
    question->claim.unseen_of = has_dropped ? &slot->person : NULL;
    enum naming naming = asks_name(&witness->asks, &question->claim, &json);
    witness->namings[naming]++;
    if (naming == NAMING_NAMED || naming == NAMING_AMBIGUOUS)
        witness->answered[witness->answer_count++ % REMEMBERED_QUESTIONS] = question->id;
    if (naming == NAMING_UNASKED)
        log_often("a session that nobody asked the API server for was opened in its name on the node %s",
                  question->claim.node);
    question_cancel(question);
    question->answered(question, &json);
}

static void answer_questions(struct witness *witness)
{
    LIST_EACH (link, &witness->questions) {
        struct question *question = CONTAINER_OF(link, struct question, link);
        if (now() >= question->deadline || !asks_are_locating(&witness->asks, &question->claim))
            answer(witness, question);
    }
}

bool witness_ask(struct witness *witness, struct question *question, const char *node, struct span body,
                 struct error *error)
{
    AUTO_OPENING struct opening opening = {0};
    AUTO_JSON cJSON *json = json_parse_bounded(body, 16);
    const struct span id[] = {span_of(json_get_string(json, "id")), span_of(node)};
    if (id[0].len == 0 || !opening_from_url(&opening, span_of(json_get_string(json, "uri"))))
        return fail(error, "send the id and the uri of an exec, an attach or a port-forward");
    if (!opening_key(&opening, &question->claim.key) || !digest_pod(&opening, &question->pod) ||
        !digest_parts(id, COUNT_OF(id), &question->id))
        return fail_memory(error);
    question->claim.container = memcpy(question->container, opening.container, sizeof question->container);
    question->claim.node = node;
    question->deadline = now() + LOCATING_PATIENCE;
    if (asks_are_locating(&witness->asks, &question->claim))
        list_append(&witness->questions, &question->link);
    else
        answer(witness, question);
    return true;
}

void question_cancel(struct question *question)
{
    list_remove(&question->link);
}

// The clock

static void on_tick(void *context)
{
    struct witness *witness = context;
    witness->has_been_ready |= !is_blind(witness);
    LIST_EACH (link, &witness->pending) {
        struct pending_ask *pending = CONTAINER_OF(link, struct pending_ask, of_all);
        if (now() + TICK > pending->release_at)
            asks_release(&witness->asks, &pending->ask);
    }
    answer_questions(witness);
    // Removing one may remove others.
    for (struct pending_ask *oldest; witness->pending.first; expire(oldest)) {
        oldest = CONTAINER_OF(witness->pending.first, struct pending_ask, of_all);
        if (now() < expiry_of(witness, oldest->seen_at))
            break;
    }
    timer_start(witness->tick, TICK);
}

struct witness *witness_new(const struct witness_options *options)
{
    struct witness *witness = calloc(1, sizeof *witness);
    if (!witness)
        return NULL;
    witness->options = *options;
    witness->asks = (struct asks){.released = on_released, .used = free_ask};
    witness->ticked_at = witness->missed_at = now();
    if (!(witness->webhooks = other_webhooks_new(options->api)) ||
        !(witness->tick = timer_new(on_tick, witness))) {
        witness_free(witness);
        return NULL;
    }
    timer_start(witness->tick, TICK);
    return witness;
}

void witness_free(struct witness *witness)
{
    if (!witness)
        return;
    while (witness->pending.first) {
        struct ask *ask = &CONTAINER_OF(witness->pending.first, struct pending_ask, of_all)->ask;
        asks_expire(&witness->asks, ask);
        free_ask(ask);
    }
    table_free(&witness->asks.groups);
    other_webhooks_free(witness->webhooks);
    timer_free(witness->tick);
    free(witness);
}

const char *witness_why_unready(const struct witness *witness)
{
    if (!other_webhooks_are_known(witness->webhooks))
        return "listing the cluster's validatingwebhookconfigurations";
    return witness->has_been_ready ? NULL : "waiting out the sessions that were asked for before it started";
}

void witness_write_metrics(const struct witness *witness, struct buf *out)
{
    const char *name = "collector_namings_total";
    metrics_write_family(out, name, "counter", "Sessions whose gate asked whose they are, by the answer.");
    for (enum naming naming = 0; naming <= NAMING_NAMED; naming++)
        metrics_write_sample(out, name, witness->namings[naming], "naming=\"%s\"", naming_names[naming]);
    metrics_write_single(out, "collector_asks_total", "counter",
                         "Requests for a session that the witness saw.", witness->seen);
    metrics_write_single(out, "collector_dropped_asks_total", "counter",
                         "Of those, the ones that it had no room for.", witness->dropped_count);
    metrics_write_single(out, "collector_unrecorded_sessions_total", "counter",
                         "Of those, the ones that no gate asked about.", witness->unrecorded);
}
