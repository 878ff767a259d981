#include "gate/upstream/first_contact.h"

#include "lib/base/log.h"

#include <stdlib.h>

#define ATTEMPT_TIMEOUT (5 * SECOND)
#define RETRY_PAUSE SECOND
// While there is no token or no list of nodes, so that nothing can be sent.
#define IDLE_PAUSE (SECOND / 10)

struct first_contact {
    const struct kubelets *kubelets;
    const char *path;
    struct timer *timer; // the deadline of an attempt, or else the pause before the next
    struct fetch fetch;
    struct fetch_node node;
    size_t attempts;
    bool is_made;
    struct error problem;
};

static void try_again(struct first_contact *contact, const char *problem, const char *advice)
{
    error_set(&contact->problem, "the upstream%s%s has not accepted the gate yet: %s%s",
              contact->node.name[0] ? " on " : "", contact->node.name, problem, advice);
    log_often("%s", contact->problem.text);
    fetch_cancel(&contact->fetch);
    timer_start(contact->timer, RETRY_PAUSE);
}

static void on_head(void *owner, const struct head *response)
{
    struct first_contact *contact = owner;
    struct error problem;
    error_set(&problem, "it answered %d to GET %s", response->status, contact->path);
    // A role may be a moment behind its gate. The kubelet remembers a refusal for 30 s, but for that token
    // only.
    if (response->status == 403)
        contact->kubelets->remote->unauthorized_answers++;
    if (response->status == 401 || response->status == 403) {
        try_again(contact, problem.text, "; check the gate's credential and its rights");
    } else if (response->status >= 500) {
        try_again(contact, problem.text, "");
    } else {
        log_info("the upstream has accepted the gate");
        contact->is_made = true;
        fetch_cancel(&contact->fetch);
        timer_stop(contact->timer);
    }
}

static void on_failed(void *owner, enum failure failure, const char *problem)
{
    try_again(owner, problem,
              failure == FAILURE_UNTRUSTED ? "; check --upstream-ca-file" : "; check --upstream");
}

static void on_timer(void *context)
{
    static const struct fetch_events events = {.head = on_head, .failed = on_failed};
    struct first_contact *contact = context;
    const struct kubelets *kubelets = contact->kubelets;
    const struct buf *token = kubelets->remote->issued_token;
    if (contact->fetch.stage != FETCH_OVER) {
        on_failed(contact, FAILURE_TIMEOUT, "no answer in time");
    } else if ((token && token->len == 0) ||
               !kubelets->ops->pick(kubelets, contact->attempts++, &contact->node)) {
        timer_start(contact->timer, IDLE_PAUSE);
    } else {
        contact->fetch = (struct fetch){
            .events = &events,
            .owner = contact,
            .remote = kubelets->remote,
            .node = contact->node.name[0] ? &contact->node : NULL,
            .method = SPAN("GET"),
            .target = span_of(contact->path),
        };
        timer_start(contact->timer, ATTEMPT_TIMEOUT);
        fetch_start(&contact->fetch);
    }
}

struct first_contact *first_contact_new(const struct kubelets *kubelets, const char *path)
{
    struct first_contact *contact = malloc(sizeof *contact);
    if (!contact)
        return NULL;
    *contact = (struct first_contact){
        .kubelets = kubelets,
        .path = path,
        .timer = timer_new(on_timer, contact),
        .problem = {"waiting for the upstream's first answer"},
    };
    if (!contact->timer) {
        free(contact);
        return NULL;
    }
    timer_start(contact->timer, 0);
    return contact;
}

void first_contact_free(struct first_contact *contact)
{
    if (!contact)
        return;
    fetch_cancel(&contact->fetch);
    timer_free(contact->timer);
    free(contact);
}

const char *first_contact_why_unready(const struct first_contact *contact)
{
    return !contact || contact->is_made ? NULL : contact->problem.text;
}
