#include "gate/relay/all_nodes.h"

#include "gate/upstream/pod_locator.h"
#include "gate/views/view.h"
#include "lib/base/json.h"
#include "lib/base/log.h"
#include "lib/base/percent.h"
#include "lib/http/transfer.h"
#include "lib/net/party_memory.h"
#include "lib/policy/path.h"

#include <stdlib.h>

#define NODES_AT_ONCE 12
// Half of Prometheus' usual timeout, so that a node that hangs costs only its own samples.
#define NODE_SILENCE_LIMIT (5 * SECOND)
#define PODS_TIMEOUT (10 * SECOND)
#define PODS_PER_PAGE "500"
#define PAGE_SIZE_LIMIT (2 * MIB)
#define UP_FAMILY "kubelet_gate_node_up"

// A node, or a HELP or TYPE line that has been written.
struct name {
    struct table_entry entry;
    bool is_up;
    char text[];
};

// Reads one node after another.
struct worker {
    struct all_nodes *all;
    struct name *node; // NULL while it is idle
    struct fetch_node address;
    struct snapshot_reader reader;
    struct view *view;
    struct timer *silence;
    struct task next;
};

struct all_nodes {
    struct source source;
    const struct kubelets *kubelets;
    struct shelf *shelf;
    struct view_options options;
    int64_t max_age;
    struct fetch request;
    struct transfer *pods;
    struct table nodes, headings;
    struct link *next_node;
    size_t names_size, busy;
    bool is_paused;
    struct worker workers[NODES_AT_ONCE];
    struct memory_use memory_use;
    struct task release;
};

static struct all_nodes *all_of(const struct source *source)
{
    return CONTAINER_OF(source, struct all_nodes, source);
}

static void on_cut(struct memory_use *memory_use)
{
    struct source *source = &CONTAINER_OF(memory_use, struct all_nodes, memory_use)->source;
    source->events->failed(source->owner, OUTCOME_OUT_OF_MEMORY, OUT_OF_MEMORY_MESSAGE);
}

// Whether it is new. Keeps a copy of `text`, which may be empty.
static bool add_name(struct all_nodes *all, struct table *table, struct span key, struct span text,
                     bool *failed)
{
    struct digest digest;
    bool has_key = digest_of(key, &digest);
    if (has_key && table_find(table, &digest))
        return false;
    struct name *name = has_key ? calloc(1, sizeof *name + text.len + 1) : NULL;
    if (name) {
        name->entry.key = digest;
        memcpy(name->text, text.ptr, text.len);
        all->names_size += sizeof *name + text.len;
    }
    if (!name || !table_add(table, &name->entry)) {
        free(name);
        *failed = true;
    }
    return true;
}

// Passing lines on. Any event may stop the source, so that is the last thing that each function does.

static void send_text(struct all_nodes *all, const struct buf *text)
{
    size_t size = sizeof *all + all->names_size;
    for (const struct worker *worker = all->workers; worker < all->workers + NODES_AT_ONCE; worker++)
        size += worker->view ? view_memory(worker->view) : 0;
    if (text->failed || !memory_use_resize(&all->memory_use, size))
        on_cut(&all->memory_use);
    else if (text->len > 0)
        all->source.events->data(all->source.owner, buf_span(text));
}

// A view writes whole lines, and each of its samples has labels.
static void write_lines(struct worker *worker, struct span lines, struct buf *out)
{
    while (lines.len > 0) {
        struct span line = span_cut(&lines, '\n'), rest = line;
        if (!span_starts_with(line, SPAN("#"))) {
            buf_add(out, span_cut(&rest, '{'));
            buf_printf(out, "{node=\"%s\",", worker->node->text);
        } else {
            for (int word = 0; word < 3; word++) // "#", "HELP" or "TYPE", and the family
                span_cut(&rest, ' ');
            if (!add_name(worker->all, &worker->all->headings, span_head(line, line.len - rest.len), SPAN(""),
                          &out->failed))
                continue;
            rest = line;
        }
        buf_add(out, rest);
        buf_add_char(out, '\n');
    }
}

static void finish(struct all_nodes *all)
{
    AUTO_BUF struct buf text = {0};
    buf_add_text(&text, "# HELP " UP_FAMILY " Whether all of the node's samples are in this answer.\n"
                        "# TYPE " UP_FAMILY " gauge\n");
    LIST_EACH (link, &all->nodes.by_age) {
        const struct name *node = CONTAINER_OF(link, struct name, entry.age);
        buf_printf(&text, UP_FAMILY "{node=\"%s\"} %d\n", node->text, node->is_up);
    }
    send_text(all, &text);
    if (all->memory_use.party) // it has not been stopped
        all->source.events->end(all->source.owner);
}

// Reading one node

static void leave_node(struct worker *worker, bool distrusted)
{
    if (worker->reader.source.ops)
        worker->reader.source.ops->stop(&worker->reader.source, distrusted);
    timer_stop(worker->silence);
    view_free(worker->view);
    worker->view = NULL;
}

static void give_up_node(struct worker *worker, bool distrusted, const char *problem)
{
    log_often("a namespace's metrics lack the node %s: %s", worker->node->text, problem);
    leave_node(worker, distrusted);
    loop_defer(&worker->next);
}

static void on_node_failed(void *owner, enum outcome outcome, const char *message)
{
    (void)outcome;
    give_up_node(owner, false, message);
}

static void on_node_silent(void *context)
{
    struct worker *worker = context;
    if (worker->all->is_paused)
        timer_start(worker->silence, NODE_SILENCE_LIMIT);
    else
        give_up_node(worker, false, "it does not answer");
}

static void on_node_head(void *owner, const struct head *answer)
{
    if (answer->status != 200 || head_has(answer, HEADER_CONTENT_ENCODING) ||
        !span_starts_with(head_get(answer, HEADER_CONTENT_TYPE), SPAN("text/plain")))
        give_up_node(owner, true, "its kubelet did not answer with metrics");
}

static void read_node(struct worker *worker, struct span bytes, bool is_last)
{
    AUTO_BUF struct buf lines = {0}, text = {0};
    if (!(is_last ? view_finish(worker->view, &lines) : view_feed(worker->view, bytes, &lines))) {
        give_up_node(worker, true, view_error(worker->view));
        return;
    }
    write_lines(worker, buf_span(&lines), &text);
    timer_start(worker->silence, NODE_SILENCE_LIMIT);
    if ((worker->node->is_up = is_last)) {
        leave_node(worker, false);
        loop_defer(&worker->next);
    }
    send_text(worker->all, &text);
}

static void on_node_data(void *owner, struct span bytes)
{
    read_node(owner, bytes, false);
}

static void on_node_end(void *owner)
{
    read_node(owner, SPAN(""), true);
}

static void start_node(struct worker *worker)
{
    static const struct source_events events = {on_node_head, on_node_data, on_node_end, on_node_failed};
    struct all_nodes *all = worker->all;
    struct error error = {OUT_OF_MEMORY_MESSAGE};
    if (!(worker->view = view_new(&all->options)) ||
        all->kubelets->ops->locate(all->kubelets, span_of(worker->node->text), 0, &worker->address, &error) !=
            OUTCOME_OK) {
        give_up_node(worker, false, error.text);
        return;
    }
    struct fetch request = all->request;
    request.remote = all->kubelets->remote;
    request.node = &worker->address;
    request.headers =
        SPAN("Accept: text/plain\r\n"); // as for any view of metrics, so that the answer is shared
    request.may_stall = true;
    struct source *source =
        snapshot_reader_init(&worker->reader, all->shelf, all->max_age, 2 * NODE_SILENCE_LIMIT);
    source->events = &events;
    source->owner = worker;
    timer_start(worker->silence, NODE_SILENCE_LIMIT);
    source->ops->start(source, &request);
    source->ops->pause(source, all->is_paused);
}

static void take_next_node(struct task *task)
{
    struct worker *worker = CONTAINER_OF(task, struct worker, next);
    struct all_nodes *all = worker->all;
    worker->node = all->next_node ? CONTAINER_OF(all->next_node, struct name, entry.age) : NULL;
    if (worker->node) {
        all->next_node = all->next_node->next;
        start_node(worker);
    } else if (--all->busy == 0) {
        finish(all);
    }
}

// Finding the nodes

static void start_workers(struct all_nodes *all)
{
    struct head head = ANSWER_HEAD(200, LENGTH_UNKNOWN);
    head_add(&head, HEADER_CONTENT_TYPE, span_of(view_types[VIEW_TENANT_METRICS].output_content_type));
    all->next_node = all->nodes.by_age.first;
    for (; all->busy < NODES_AT_ONCE; all->busy++)
        loop_defer(&all->workers[all->busy].next);
    all->source.events->head(all->source.owner, &head);
}

static void list_pods(struct all_nodes *all, struct span next_page);

static void on_pods(void *context, const struct transfer_result *result)
{
    struct all_nodes *all = context;
    AUTO_JSON cJSON *table = result->status == 200 ? json_parse(result->body) : NULL;
    int column = pod_table_node_column(table);
    const cJSON *rows = json_get_array(table, "rows"), *row;
    const char *next_page = json_get_string(json_get_object(table, "metadata"), "continue");
    bool failed = false;
    all->pods = NULL;
    cJSON_ArrayForEach (row, rows) {
        struct span node =
            span_of(cJSON_GetStringValue(cJSON_GetArrayItem(json_get_array(row, "cells"), column)));
        if (is_dns_subdomain(node)) // and not "<none>"
            add_name(all, &all->nodes, node, node, &failed);
    }
    struct error error;
    error_set(&error, "the API server did not say where the pods run: its status is %d", result->status);
    if (result->status == 0)
        source_report_failure(&all->source, result->failure, result->problem);
    else if (column < 0)
        all->source.events->failed(all->source.owner, OUTCOME_UPSTREAM_FAILED, error.text);
    else if (failed)
        on_cut(&all->memory_use);
    else if (next_page && next_page[0])
        list_pods(all, span_of(next_page));
    else
        start_workers(all);
}

static void list_pods(struct all_nodes *all, struct span next_page)
{
    AUTO_BUF struct buf path = {0};
    buf_printf(&path,
               "/api/v1/namespaces/%.*s/pods?includeObject=None&limit=" PODS_PER_PAGE
               "&fieldSelector=status.phase!%%3DSucceeded,status.phase!%%3DFailed&continue=",
               SPAN_ARG(all->options.namespace));
    percent_encode(&path, next_page);
    const struct transfer_request request = {.path = buf_span(&path),
                                             .accept = POD_TABLE_TYPE,
                                             .timeout = PODS_TIMEOUT,
                                             .size_limit = PAGE_SIZE_LIMIT,
                                             .party = all->request.party};
    if (path.failed || !(all->pods = transfer_start(all->request.remote, &request, on_pods, all)))
        memory_use_cut(&all->memory_use);
}

// As a source

static void start(struct source *source, const struct fetch *request)
{
    struct all_nodes *all = all_of(source);
    all->request = *request;
    memory_use_assign(&all->memory_use, request->party);
    list_pods(all, SPAN(""));
}

static void pause_reading(struct source *source, bool paused)
{
    struct all_nodes *all = all_of(source);
    all->is_paused = paused;
    for (struct worker *worker = all->workers; worker < all->workers + NODES_AT_ONCE; worker++) {
        if (!worker->view)
            continue;
        worker->reader.source.ops->pause(&worker->reader.source, paused);
        timer_start(worker->silence, NODE_SILENCE_LIMIT);
    }
}

static void release(struct task *task)
{
    struct all_nodes *all = CONTAINER_OF(task, struct all_nodes, release);
    for (size_t i = 0; i < NODES_AT_ONCE; i++)
        timer_free(all->workers[i].silence);
    table_free_with_members(&all->nodes, offsetof(struct name, entry));
    table_free_with_members(&all->headings, offsetof(struct name, entry));
    free(all);
}

static void stop(struct source *source, bool distrusted)
{
    (void)distrusted;
    struct all_nodes *all = all_of(source);
    transfer_cancel(all->pods);
    for (size_t i = 0; i < NODES_AT_ONCE; i++) {
        leave_node(&all->workers[i], false);
        task_cancel(&all->workers[i].next);
    }
    memory_use_release(&all->memory_use);
    loop_defer(&all->release);
}

// The list of pods and each node have deadlines of their own.
static bool is_held_back(const struct source *source)
{
    return !all_of(source)->is_paused;
}

struct source *all_nodes_new(const struct kubelets *kubelets, struct shelf *shelf, struct span namespace,
                             int64_t max_age)
{
    static const struct source_ops ops = {start, pause_reading, stop, is_held_back};
    struct all_nodes *all = calloc(1, sizeof *all);
    if (!all)
        return NULL;
    all->source.ops = &ops;
    all->kubelets = kubelets;
    all->shelf = shelf;
    all->options = (struct view_options){.kind = VIEW_TENANT_METRICS, .namespace = namespace};
    all->max_age = max_age;
    all->memory_use.cut = on_cut;
    all->release.run = release;
    for (struct worker *worker = all->workers; worker < all->workers + NODES_AT_ONCE; worker++) {
        worker->all = all;
        worker->next.run = take_next_node;
        if (!(worker->silence = timer_new(on_node_silent, worker))) {
            release(&all->release);
            return NULL;
        }
    }
    return &all->source;
}
