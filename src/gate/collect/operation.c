#include "gate/collect/operation.h"

#include "gate/admission/admission.h"
#include "gate/collect/download.h"
#include "gate/collect/evidence_api.h"
#include "gate/collect/jobs.h"
#include "gate/collect/listing.h"
#include "gate/collect/row.h"
#include "gate/collect/upload.h"
#include "gate/relay/reply.h"
#include "lib/base/log.h"
#include "lib/base/rate.h"

#include <stdlib.h>

// An answer that is whole by this size can still be refused with a reason.
#define SEND_SIZE (64 * KIB)
// What a step's answer and its work may take.
#define STEP_MEMORY (512 * KIB)
#define UPLOADS_OF_ONE_GATE 4
// Questions are read on the loop, which one gate must not be able to hold up. A long one counts as several.
#define QUESTIONS_PER_SECOND 200
#define QUESTION_BURST 500
#define QUESTION_SIZE (16 * KIB)
#define AUDIT_TIMEOUT (2 * SECOND)
#define READER_TIMEOUT MINUTE

struct operation {
    struct collector *collector;
    struct admission *admission;
    struct reply reply;
    struct question question;
    struct audit_receipt receipt;
    struct timer *deadline; // for AUDITING and SENDING
    struct answer *answer;
    struct job job;
    enum outcome step_outcome;
    struct error step_error;
    struct memory_use memory_use;
    bool is_upload, is_audited, is_sending, has_ended;
    struct task release;
};

struct gate_uploads {
    size_t open;
    struct node_share share; // only its jobs use this
};

PARTY_PART(struct gate_uploads, uploads_of)
PARTY_PART(struct rate, questions_of)

static const struct findings *findings_of(const struct operation *operation)
{
    return admission_findings(operation->admission);
}

static struct span capture(const struct operation *operation, const char *name)
{
    return match_capture(&findings_of(operation)->match, span_of(name));
}

static struct audit_event describe_reading(const struct operation *operation, enum audit_stage stage)
{
    const struct reply *reply = &operation->reply;
    const struct request *request = &reply->call->request;
    const struct findings *findings = findings_of(operation);
    return (struct audit_event){
        .stage = stage,
        .id = span_of(reply->id),
        .uri = request->head.target,
        .verb = SPAN("get"),
        .user = findings->identity,
        .user_agent = head_get(&request->head, HEADER_USER_AGENT),
        .source_ips = {span_of(reply->call->peer->ip)},
        .source_ip_count = 1,
        .object = {SPAN(EVIDENCE_GROUP), SPAN("v1"), SPAN("sessions"), SPAN("recording"),
                   capture(operation, "namespace"), capture(operation, "name")},
        .status = reply->status,
        .received_micros = reply->received_micros,
        .stage_micros = clock_wall_micros(),
        .decision = SPAN("allow"),
        .route = span_of(findings->match.route->name),
        .api_server_audit_id =
            findings->by_front_proxy ? head_get(&request->head, HEADER_AUDIT_ID) : SPAN(""),
        .party = span_of(findings->party->name),
        .sensitive = true,
        .is_final = stage == STAGE_RESPONSE_COMPLETE,
        .bytes_sent = reply->bytes_sent,
    };
}

static void release(struct task *task)
{
    struct operation *operation = CONTAINER_OF(task, struct operation, release);
    if (operation->is_upload)
        uploads_of(findings_of(operation)->party)->open--;
    memory_use_release(&operation->memory_use);
    answer_free(operation->answer);
    admission_free(operation->admission);
    timer_free(operation->deadline);
    free(operation);
}

// Every operation ends here. Unless the outcome is OK, it refuses the call, or breaks off an answer that has
// begun.
static void end(void *owner, enum outcome outcome, const char *message)
{
    struct operation *operation = owner;
    struct collector *collector = operation->collector;
    struct reply *reply = &operation->reply;
    if (operation->has_ended)
        return;
    operation->has_ended = true;
    bool refuses = reply->status == 0 && outcomes[outcome].status != 499;
    reply->stats = stats_for(&collector->stats, findings_of(operation)->match.route);
    reply->stats->ended[outcome]++;
    if (refuses)
        reply_refusal(reply, outcome, span_of(message),
                      (struct advice){findings_of(operation)->match.other_methods, .as_status = true});
    if (operation->is_audited) {
        struct audit_event event = describe_reading(operation, STAGE_RESPONSE_COMPLETE);
        event.outcome = outcome;
        audit_record(collector->audit, &event);
    }
    if (operation->is_upload && outcome == OUTCOME_BAD_REQUEST) {
        collector->refused_uploads++;
        log_often("refused an upload of %s: %s", findings_of(operation)->party->name, message);
    }
    timer_stop(operation->deadline);
    question_cancel(&operation->question);
    audit_receipt_cancel(&operation->receipt);
    admission_cancel(operation->admission);
    call_end(reply->call, outcome == OUTCOME_OK || refuses);
    if (job_cancel(&operation->job))
        loop_defer(&operation->release);
}

static void on_cut(struct memory_use *memory_use)
{
    end(CONTAINER_OF(memory_use, struct operation, memory_use), OUTCOME_OUT_OF_MEMORY,
        "the collector is out of memory; try again");
}

static void send_document(struct operation *operation, struct span json)
{
    reply_document(&operation->reply, json);
    end(operation, OUTCOME_OK, "");
}

// Answers from the volume

static void take_step(struct job *job)
{
    struct operation *operation = CONTAINER_OF(job, struct operation, job);
    operation->step_outcome = operation->answer->step(operation->answer, &operation->step_error);
}

static void start_step(struct operation *operation)
{
    operation->is_sending = false;
    timer_stop(operation->deadline);
    job_start(&operation->job, findings_of(operation)->party);
}

static void send_what_is_made(struct operation *operation)
{
    struct answer *answer = operation->answer;
    if (operation->reply.status == 0) {
        struct head response = ANSWER_HEAD(200, answer->is_whole ? (int64_t)answer->out.len : answer->length);
        head_add(&response, HEADER_CONTENT_TYPE, span_of(answer->content_type));
        reply_start(&operation->reply, &response);
    }
    reply_write(&operation->reply, buf_span(&answer->out));
    buf_clear(&answer->out);
}

static void on_step_taken(struct job *job)
{
    struct operation *operation = CONTAINER_OF(job, struct operation, job);
    const struct answer *answer = operation->answer;
    if (operation->step_outcome == OUTCOME_STORE_FAILED) {
        operation->collector->store_failures++;
        log_often("%s", operation->step_error.text);
    }
    if (operation->has_ended) {
        loop_defer(&operation->release);
    } else if (operation->step_outcome != OUTCOME_OK) {
        end(operation, operation->step_outcome, operation->step_error.text);
    } else if (answer->out.failed) {
        on_cut(&operation->memory_use);
    } else {
        if (answer->is_whole || answer->out.len >= SEND_SIZE)
            send_what_is_made(operation);
        operation->is_sending = call_backlog(operation->reply.call) > BACKLOG_LIMIT;
        if (answer->is_whole)
            end(operation, OUTCOME_OK, "");
        else if (operation->is_sending)
            timer_start(operation->deadline, READER_TIMEOUT);
        else
            start_step(operation);
    }
}

// `held` is the memory that the answer has taken over from the request. False if that ended the operation.
static bool adopt(struct operation *operation, struct answer *answer, size_t held, const struct error *error)
{
    if (!(operation->answer = answer))
        end(operation, OUTCOME_BAD_REQUEST, error->text);
    else if (!memory_use_resize(&operation->memory_use, held))
        on_cut(&operation->memory_use);
    return !operation->has_ended;
}

static void on_audited(struct audit_receipt *receipt, bool written)
{
    struct operation *operation = CONTAINER_OF(receipt, struct operation, receipt);
    if (written)
        start_step(operation);
    else
        end(operation, OUTCOME_AUDIT_UNAVAILABLE,
            "reading a recording must be audited first, and its event could not be written; try again");
}

static void read_recording(struct operation *operation)
{
    AUTO_BUF struct buf line = {0};
    struct error error;
    struct audit_event event = describe_reading(operation, STAGE_RESPONSE_COMPLETE);
    event.status = 200;
    audit_event_begin(&line, &event, LEVEL_METADATA);
    audit_event_end(&line, NULL);
    if (line.failed) {
        on_cut(&operation->memory_use);
        return;
    }
    struct answer *answer = download_recording(&operation->collector->store, capture(operation, "namespace"),
                                               capture(operation, "name"),
                                               operation->reply.call->request.query, buf_span(&line), &error);
    if (!adopt(operation, answer, STEP_MEMORY, &error))
        return;
    event = describe_reading(operation, STAGE_REQUEST_RECEIVED);
    operation->is_audited = true;
    timer_start(operation->deadline, AUDIT_TIMEOUT);
    audit_record_first(operation->collector->audit, &event, &operation->receipt);
}

static void read_sessions(struct operation *operation, enum evidence_route route)
{
    struct store *store = &operation->collector->store;
    const struct request *request = &operation->reply.call->request;
    struct span day = query_find(request->query, "events");
    struct error error;
    struct answer *answer = NULL;
    if (!day.ptr)
        answer =
            listing_new(store, capture(operation, "namespace"), capture(operation, "name"), request, &error);
    else if (route == EVIDENCE_LIST_ALL)
        answer = download_events(store, day, &error);
    else
        error_set(&error, "events can be read only for all namespaces together");
    if (adopt(operation, answer, STEP_MEMORY, &error))
        start_step(operation);
}

// The calls of gates

static void on_answered(struct question *question, const struct buf *json)
{
    struct operation *operation = CONTAINER_OF(question, struct operation, question);
    if (json->failed)
        on_cut(&operation->memory_use);
    else
        send_document(operation, buf_span(json));
}

static void take_question(struct operation *operation)
{
    const struct findings *findings = findings_of(operation);
    struct span body = buf_span(&operation->reply.call->request.body);
    struct rate *rate = questions_of(findings->party);
    struct error error;
    if (!rate_take(rate, QUESTIONS_PER_SECOND, QUESTION_BURST, loop_now())) {
        end(operation, OUTCOME_RATE_LIMITED, "this node asks about too many sessions; slow down");
        return;
    }
    rate_charge(rate, (double)body.len / QUESTION_SIZE);
    if (!witness_ask(operation->collector->witness, &operation->question, findings->identity->node_name, body,
                     &error))
        end(operation, OUTCOME_BAD_REQUEST, error.text);
}

static void take_upload(struct operation *operation, enum evidence_route route)
{
    const struct findings *findings = findings_of(operation);
    struct gate_uploads *uploads = uploads_of(findings->party);
    if (uploads->open >= UPLOADS_OF_ONE_GATE) {
        end(operation, OUTCOME_TOO_MANY_OPEN,
            "this node's earlier uploads are still being stored; try again");
        return;
    }
    uploads->open++;
    operation->is_upload = true;
    const struct upload_target target = {
        .is_recording = route == EVIDENCE_ADD_TO_RECORDING,
        .node = span_of(findings->identity->node_name),
        .day = capture(operation, "day"),
        .id = capture(operation, "id"),
        .offset = capture(operation, "offset"),
        .share = &uploads->share,
    };
    struct buf *body = &operation->reply.call->request.body;
    size_t held = body->capacity;
    struct error error;
    if (adopt(operation, upload_new(&operation->collector->store, &target, body, &error), held, &error))
        start_step(operation);
}

static void serve_gate(struct operation *operation, enum evidence_route route)
{
    const struct findings *findings = findings_of(operation);
    const struct identity *gate = findings->identity;
    // Whoever may impersonate can make the front proxy name any user and any node.
    if (findings->by_front_proxy || !gate->node_name ||
        !strings_have(&operation->collector->options->gate_users, span_of(gate->username)))
        end(operation, OUTCOME_FORBIDDEN,
            "only a gate may call this, with a token that is bound to its node; see --gate-users");
    else if (route != EVIDENCE_NAME)
        take_upload(operation, route);
    else
        take_question(operation);
}

// Events

static void on_permitted(void *owner, const struct permit *permit)
{
    (void)permit;
    struct operation *operation = owner;
    struct collector *collector = operation->collector;
    const struct match *match = &findings_of(operation)->match;
    enum evidence_route route = (enum evidence_route)(match->route - collector->admitter.policy->routes);
    operation->reply.stats = stats_for(&collector->stats, match->route);
    if (route == EVIDENCE_DISCOVERY)
        send_document(operation, span_of(match->path->document));
    else if (route == EVIDENCE_RECORDING)
        read_recording(operation);
    else if (route < EVIDENCE_NAME)
        read_sessions(operation, route);
    else
        serve_gate(operation, route);
}

static void on_identified(void *owner)
{
    struct operation *operation = owner;
    const struct findings *findings = findings_of(operation);
    memory_use_assign(&operation->memory_use, findings->party);
    call_assign(operation->reply.call, findings->party);
    call_assign_connection(operation->reply.call, findings->by_front_proxy ? NULL : findings->party);
}

static void on_drained(void *owner)
{
    struct operation *operation = owner;
    if (operation->is_sending)
        start_step(operation);
}

static void on_gone(void *owner, enum outcome why)
{
    end(owner, why, "the collector is shutting down, or out of memory; try again");
}

static void on_deadline(void *context)
{
    struct operation *operation = context;
    if (operation->is_sending)
        end(operation, OUTCOME_CALLER_STALLED, "");
    else
        on_audited(&operation->receipt, false);
}

void operation_take_call(void *context, struct call *call)
{
    static const struct call_events call_events = {.drained = on_drained, .gone = on_gone};
    static const struct admission_events admission_events = {on_identified, on_permitted, end};
    struct collector *collector = context;
    if (collector_is_witness_path(collector, call->request.path)) {
        call_assign_connection(call, NULL);
        call_assign(call, NULL);
        witness_take_review(collector->witness, call);
        return;
    }
    struct operation *operation = calloc(1, sizeof *operation);
    if (!operation) {
        call_end(call, false);
        return;
    }
    *operation = (struct operation){
        .collector = collector,
        .admission = admission_new(&collector->admitter, &admission_events, operation),
        .deadline = timer_new(on_deadline, operation),
        .question.answered = on_answered,
        .receipt.done = on_audited,
        .job = {.work = take_step, .done = on_step_taken},
        .memory_use.cut = on_cut,
        .release.run = release,
    };
    if (!operation->admission || !operation->deadline) {
        release(&operation->release);
        call_end(call, false);
        return;
    }
    reply_init(&operation->reply, call, NULL);
    call->events = &call_events;
    call->owner = operation;
    const struct credentials credentials = {
        .leaf = call->peer->leaf,
        .chain = call->peer->chain,
        .proof = &call->peer->proof,
        .address = call->peer->address_party,
        .payer = call_party(call),
    };
    admission_start(operation->admission, &call->request, &credentials, false);
}
