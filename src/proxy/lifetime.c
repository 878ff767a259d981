// Makes exchanges, and keeps a few finished ones for reuse.
#include "proxy/exchange.h"

#include <stdlib.h>

#define SPARE_LIMIT 64
#define KEPT_BUFFER_SIZE KIB

static void destroy(struct exchange *exchange)
{
    struct exchange_kit *kit = &exchange->kit;
    timer_free(kit->deadline);
    timer_free(kit->recheck_due);
    buf_free(&kit->request_path);
    buf_free(&kit->target);
    buf_free(&kit->headers);
    path_free(&kit->path);
    free(exchange);
}

static void release(struct task *task)
{
    struct exchange *exchange = CONTAINER_OF(task, struct exchange, release);
    struct exchange_kit *kit = &exchange->kit;
    authentication_free(&exchange->authentication);
    view_free(exchange->view);
    buf_free(&exchange->view_output);
    policy_unref(exchange->policy);
    policy_unref(exchange->recheck.policy);

    struct buf *buffers[] = {&kit->request_path, &kit->target, &kit->headers, &kit->path.decoded};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        (buffers[i]->capacity > KEPT_BUFFER_SIZE ? buf_free : buf_clear)(buffers[i]);
    if (exchange->gate->spare_exchanges.count < SPARE_LIMIT)
        list_append(&exchange->gate->spare_exchanges, &exchange->spare);
    else
        destroy(exchange);
}

static struct exchange *allocate(void)
{
    struct exchange *exchange = calloc(1, sizeof *exchange);
    if (!exchange)
        return NULL;
    exchange->kit.deadline = timer_new(exchange_on_deadline, exchange);
    exchange->kit.recheck_due = timer_new(recheck_start, exchange);
    if (exchange->kit.deadline && exchange->kit.recheck_due)
        return exchange;
    destroy(exchange);
    return NULL;
}

void exchange_init(struct exchange *exchange, struct gate *gate, struct call *call)
{
    memset(exchange, 0, offsetof(struct exchange, kit));
    exchange->gate = gate;
    exchange->call = call;
    exchange->received_micros = clock_wall_micros();
    exchange->started_micros = clock_monotonic_micros();
    exchange->facts = (struct request_facts){
        .match = &exchange->match,
        .node = span_of(gate->options->gateway ? NULL : gate->options->node_name),
        .legacy = gate->options->legacy_nodes_proxy,
    };
    exchange->stats = stats_for(&gate->stats, NULL);
    audit_id_generate(exchange->id);
}

struct exchange *exchange_new(struct gate *gate, struct call *call)
{
    struct link *spare = gate->spare_exchanges.last;
    if (spare)
        list_remove(spare);
    struct exchange *exchange = spare ? CONTAINER_OF(spare, struct exchange, spare) : allocate();
    if (!exchange)
        return NULL;
    exchange_init(exchange, gate, call);
    exchange->policy = policy_ref(gate->policy);
    exchange->release.run = release;
    return exchange;
}

void exchange_free_spares(struct gate *gate)
{
    for (struct link *link; (link = list_pop(&gate->spare_exchanges));)
        destroy(CONTAINER_OF(link, struct exchange, spare));
}
