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
// For how long an ask whose session is overdue still keeps others from being named for it.
#define OVERDUE_TIME MINUTE
#define LOCATING_PATIENCE 800
// The API server takes a URL of 1 MiB, which has room for this many arguments.
#define REVIEW_VALUE_LIMIT (150 * KIB)
#define ASKS_OF_ONE_PERSON 1024
#define ASKS_SIZE_LIMIT (12 * MIB)
#define DROPPED_LIMIT 4096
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
    struct digest namespace;
    struct opening opening;
    struct pod_locator locator;
    const char *pod_problem; // or NULL
};

// Says that there was no room for asks in a namespace.
struct dropped {
    struct table_entry entry;
    int64_t until;
    struct digest person;
    bool of_several;
};

struct witness {
    struct witness_options options;
    struct other_webhooks *webhooks;
    struct asks asks;
    struct list pending, overdue, questions; // the oldest first
    size_t size;
    struct timer *tick;
    int64_t ticked_at, missed_at;
    bool has_been_ready;
    struct table dropped;
    struct digest answered[REMEMBERED_QUESTIONS];
    uint64_t answer_count, namings[NAMING_NAMED + 1], seen, unrecorded, dropped_count;
};

struct party_asks {
    struct list list;
    size_t size;
};

PARTY_PART(struct party_asks, asks_of)

static struct pending_ask *first_of(const struct list *list)
{
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): an ask leaves its list before it is freed
    return list->first ? CONTAINER_OF(list->first, struct pending_ask, of_all) : NULL;
}

static int64_t expiry_of(const struct witness *witness, int64_t seen_at)
{
    return seen_at + other_webhooks_delay(witness->webhooks) + witness->options.arrival_timeout;
}

static bool is_blind(const struct witness *witness)
{
    return clock_monotonic() - witness->ticked_at > STALL ||
           clock_monotonic() < expiry_of(witness, witness->missed_at);
}

static struct dropped *find_dropped(const struct witness *witness, const struct digest *namespace)
{
    struct table_entry *entry = table_find(&witness->dropped, namespace);
    return entry ? CONTAINER_OF(entry, struct dropped, entry) : NULL;
}

static void forget_dropped(struct witness *witness, int64_t time)
{
    for (struct table_entry *entry; (entry = table_oldest(&witness->dropped)) &&
                                    CONTAINER_OF(entry, struct dropped, entry)->until <= time;) {
        table_remove(&witness->dropped, entry);
        free(CONTAINER_OF(entry, struct dropped, entry));
    }
}

// `person` is NULL if it is not known.
static void note_dropped(struct witness *witness, const struct digest *namespace,
                         const struct identity *person)
{
    struct dropped *dropped = find_dropped(witness, namespace);
    witness->dropped_count++;
    if (!dropped) {
        if ((dropped = table_count(&witness->dropped) < DROPPED_LIMIT ? malloc(sizeof *dropped) : NULL))
            *dropped =
                (struct dropped){.entry.key = *namespace, .person = person ? person->name_key : *namespace};
        if (!dropped || !table_add(&witness->dropped, &dropped->entry)) {
            free(dropped);
            witness->missed_at = clock_monotonic();
            return;
        }
    }
    dropped->of_several |= !person || !digest_equal(&dropped->person, &person->name_key);
    dropped->until = expiry_of(witness, clock_monotonic());
    table_touch(&witness->dropped, &dropped->entry);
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
    struct head response = ANSWER_HEAD(200, (int64_t)body.len);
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
    if (pending->party)
        asks_of(pending->party)->size -= pending->size;
    list_remove(&pending->of_all);
    list_remove(&pending->of_person);
    pod_locator_cancel(&pending->locator);
    opening_free(&pending->opening);
    identity_unref(ask->person);
    party_unref(pending->party);
    free(pending);
}

static void forget(struct pending_ask *pending)
{
    asks_remove(&pending->witness->asks, &pending->ask);
    free_ask(&pending->ask);
}

static void drop_oldest_of(struct party *party)
{
    struct pending_ask *pending = CONTAINER_OF(asks_of(party)->list.first, struct pending_ask, of_person);
    log_often("forgot that %s asked for a session, since too many asks are pending", party->name);
    note_dropped(pending->witness, &pending->namespace, pending->ask.person);
    forget(pending);
}

static struct party *who_holds_most(const struct witness *witness)
{
    struct party *most = NULL;
    const struct list *lists[] = {&witness->pending, &witness->overdue};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        LIST_EACH (link, lists[i]) {
            struct party *party = CONTAINER_OF(link, struct pending_ask, of_all)->party;
            most = !most || asks_of(party)->size > asks_of(most)->size ? party : most;
        }
    }
    return most;
}

static void expire(struct pending_ask *pending)
{
    struct witness *witness = pending->witness;
    const struct ask *ask = &pending->ask;
    list_append(&witness->overdue, &pending->of_all);
    if (!asks_expire(&witness->asks, &pending->ask)) {
        forget(pending);
        return;
    }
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
                     struct opening *opening, const struct digest *namespace)
{
    static const struct call_events events = {.drained = ignore_drained, .gone = on_review_gone};
    struct pending_ask *pending = calloc(1, sizeof *pending);
    struct digest key;
    if (!pending)
        return false;
    *pending = (struct pending_ask){.witness = witness,
                                    .namespace = *namespace,
                                    .opening = *opening,
                                    .locator.done = on_located,
                                    .seen_at = clock_monotonic(),
                                    .started = clock_wall_micros(),
                                    .release_at = clock_monotonic() + longest_hold(&call->request)};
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
    asks_of(pending->party)->size += pending->size;
    list_append(&asks_of(pending->party)->list, &pending->of_person);
    pending->call = call;
    call->events = &events;
    call->owner = pending;
    if (!ask->is_held)
        on_released(ask);
    if (asks_of(pending->party)->list.count > ASKS_OF_ONE_PERSON)
        drop_oldest_of(pending->party);
    while (witness->size > ASKS_SIZE_LIMIT)
        drop_oldest_of(who_holds_most(witness));
    return true;
}

void witness_take_review(struct witness *witness, struct call *call)
{
    AUTO_OPENING struct opening opening = {0};
    bool is_whole = call->request.refusal.outcome == OUTCOME_OK;
    AUTO_JSON cJSON *review =
        is_whole ? json_parse_bounded(buf_span(&call->request.body), REVIEW_VALUE_LIMIT) : NULL;
    const cJSON *request = json_get_object(review, "request");
    struct digest namespace;
    witness->seen++;
    // A request that is read, and is for no pod that could exist, brings no session.
    if (!request ||
        (opening_from_review(&opening, request) ? !digest_of(span_of(opening.namespace), &namespace)
                                                : opening.command.failed)) {
        log_often("a review could not be read, so the collector names no session for a moment");
        witness->missed_at = clock_monotonic();
    } else if (opening.pod[0]) {
        if (keep_ask(witness, call, request, &opening, &namespace))
            return;
        note_dropped(witness, &namespace, NULL);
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
    const struct dropped *dropped = find_dropped(witness, &question->namespace);
    question->claim.may_be_unseen =
        is_blind(witness) || (dropped && dropped->of_several) || is_repeated(witness, &question->id);
    question->claim.unseen_of = dropped ? &dropped->person : NULL;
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
        if (clock_monotonic() >= question->deadline || !asks_are_locating(&witness->asks, &question->claim))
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
    if (!opening_key(&opening, &question->claim.key) ||
        !digest_of(span_of(opening.namespace), &question->namespace) ||
        !digest_parts(id, COUNT_OF(id), &question->id))
        return fail_memory(error);
    question->claim.container = memcpy(question->container, opening.container, sizeof question->container);
    question->claim.node = node;
    question->deadline = clock_monotonic() + LOCATING_PATIENCE;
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
    bool has_stalled = clock_monotonic() - witness->ticked_at > STALL;
    if (has_stalled)
        log_often("the collector stood still for %lld ms, and names no session for a moment",
                  (long long)(clock_monotonic() - witness->ticked_at));
    // Gates may find a new pod before the API server does.
    if (has_stalled || (witness->seen == 0 && registration_why_unready(witness->options.registration)))
        witness->missed_at = clock_monotonic();
    witness->ticked_at = clock_monotonic();
    witness->has_been_ready |= !is_blind(witness);
    forget_dropped(witness, clock_monotonic());
    LIST_EACH (link, &witness->pending) {
        struct pending_ask *pending = CONTAINER_OF(link, struct pending_ask, of_all);
        if (clock_monotonic() + TICK > pending->release_at)
            asks_release(&witness->asks, &pending->ask);
    }
    answer_questions(witness);
    // Removing one may remove others.
    for (struct pending_ask *oldest;
         (oldest = first_of(&witness->pending)) && clock_monotonic() >= expiry_of(witness, oldest->seen_at);)
        expire(oldest);
    for (struct pending_ask *oldest; (oldest = first_of(&witness->overdue)) &&
                                     clock_monotonic() >= expiry_of(witness, oldest->seen_at) + OVERDUE_TIME;)
        forget(oldest);
    timer_start(witness->tick, TICK);
}

struct witness *witness_new(const struct witness_options *options)
{
    struct witness *witness = calloc(1, sizeof *witness);
    if (!witness)
        return NULL;
    witness->options = *options;
    witness->asks = (struct asks){.released = on_released, .used = free_ask};
    witness->ticked_at = witness->missed_at = clock_monotonic();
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
    for (struct pending_ask *oldest;
         (oldest = first_of(&witness->pending)) || (oldest = first_of(&witness->overdue));)
        forget(oldest);
    forget_dropped(witness, INT64_MAX);
    table_free(&witness->dropped);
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
