#include "gate/audit/audit.h"

#include "gate/audit/rations.h"
#include "gate/audit/rules.h"
#include "gate/audit/summary.h"
#include "lib/base/log.h"
#include "lib/base/metrics.h"
#include "lib/net/loop.h"
#include "lib/net/watch.h"

#include <stdlib.h>

#define SINK_LIMIT 3
#define DEFAULT_MEMORY (16 * MIB)
#define LEAST_MEMORY (4 * MIB)
#define SUMMARY_INTERVAL (5 * SECOND)

// Refusals of callers without a name are rationed and summarized apart from those of users, so that a flood
// from many addresses takes no detail from what is known about users.
enum caller_kind {
    STRANGERS,
    USERS,
    CALLER_KIND_COUNT
};

struct audit {
    const char *policy_file;
    struct audit_rules *rules;
    struct watch *watch;

    struct sink *sinks[SINK_LIMIT];
    size_t sink_count;
    struct sink *log, *sensitive_log; // also among `sinks`
    struct buf text;                  // of the event at hand
    uint64_t last_number;

    struct refusal_ration refusal_rations[CALLER_KIND_COUNT];
    struct sensitive_ration sensitive_ration;
    struct summaries summaries[CALLER_KIND_COUNT];
    struct timer *summary_timer;
    bool has_summaries;

    struct list waiting_receipts, decided_receipts;
    struct task hand_back; // the decided ones, once no sink is on the stack
    bool flushing;
};

static bool load_rules(void *context, struct file_set *files, struct error *error)
{
    struct audit *audit = context;
    AUTO_BUF struct buf text = {0};
    if (!file_read(audit->policy_file, files, &text, error))
        return false;
    struct audit_rules *rules = audit_rules_parse(buf_span(&text), error);
    if (!rules)
        return fail_in(error, "%s", audit->policy_file);
    audit_rules_free(audit->rules);
    audit->rules = rules;
    return true;
}

static uint64_t pending_count(const struct audit *audit)
{
    uint64_t count = 0;
    for (size_t i = 0; i < audit->sink_count; i++)
        count += audit->sinks[i]->pending;
    return count;
}

static void hand_back_receipts(struct task *task)
{
    struct audit *audit = CONTAINER_OF(task, struct audit, hand_back);
    for (struct link *link; (link = list_pop(&audit->decided_receipts));) {
        struct audit_receipt *receipt = CONTAINER_OF(link, struct audit_receipt, link);
        receipt->done(receipt, !receipt->lost);
    }
}

static void settle_receipt(struct audit *audit, uint64_t number, bool written)
{
    LIST_EACH (link, &audit->waiting_receipts) {
        struct audit_receipt *receipt = CONTAINER_OF(link, struct audit_receipt, link);
        if (receipt->number != number)
            continue;
        receipt->lost = !written;
        if (receipt->lost || --receipt->sinks_left == 0) {
            list_append(&audit->decided_receipts, link);
            loop_defer(&audit->hand_back);
        }
        return;
    }
}

static void on_settled(void *context, const struct event_line *line, bool written)
{
    struct audit *audit = context;
    if (line->awaited)
        settle_receipt(audit, line->number, written);
    if (audit->flushing && pending_count(audit) == 0)
        loop_stop();
}

static enum lane_kind lane_of(const struct audit_event *event)
{
    if (event->count > 0)
        return LANE_ORDINARY; // so that the flood which it stands for does not keep it out
    if (event->refused || !span_is(event->decision, "allow"))
        return LANE_REFUSED;
    return event->sensitive ? LANE_SENSITIVE : LANE_ORDINARY;
}

// The line is valid until the next call. Its text is empty if memory ran out, and no sink takes that.
static struct event_line make_line(struct audit *audit, const struct audit_event *event,
                                   enum audit_level level)
{
    struct event_line line = {
        .lane = lane_of(event), .number = ++audit->last_number, .requests = MAX(1, event->count)};
    buf_clear(&audit->text);
    audit_event_write(&audit->text, event, level);
    if (!audit->text.failed && digest_of(event->party, &line.party))
        line.text = buf_span(&audit->text);
    return line;
}

// A bit for each sink that should have the line.
static unsigned sinks_for(const struct audit *audit, const struct event_line *line)
{
    unsigned sinks = 0;
    for (size_t i = 0; i < audit->sink_count; i++)
        if (audit->sinks[i] != audit->sensitive_log || line->lane == LANE_SENSITIVE)
            sinks |= 1U << i;
    return sinks;
}

// Returns those of `sinks` that did not take the line.
static unsigned offer_to(struct audit *audit, unsigned sinks, const struct event_line *line)
{
    for (size_t i = 0; i < audit->sink_count; i++)
        if (sinks & (1U << i) && sink_offer(audit->sinks[i], line))
            sinks &= ~(1U << i);
    return sinks;
}

// True if every sink that should have the line took it.
static bool offer_to_sinks(struct audit *audit, const struct event_line *line)
{
    return offer_to(audit, sinks_for(audit, line), line) == 0;
}

static void write_summary(void *context, const struct audit_event *summary, struct delivery delivery)
{
    struct event_line line = make_line(context, summary, delivery.level);
    offer_to(context, delivery.sinks, &line);
}

static void write_summaries(void *context)
{
    struct audit *audit = context;
    audit->has_summaries = false;
    for (size_t kind = 0; kind < CALLER_KIND_COUNT; kind++)
        summaries_drain(&audit->summaries[kind], write_summary, audit);
}

static void summarize(struct audit *audit, struct summaries *summaries, const struct audit_event *refusal,
                      struct delivery delivery)
{
    if (!summaries_add(summaries, refusal, delivery)) {
        for (size_t i = 0; i < audit->sink_count; i++)
            audit->sinks[i]->dropped += (delivery.sinks >> i) & 1;
        log_often("dropped an audit event: there is no room to count it in a summary");
        return;
    }
    log_often("the audit log summarizes refusals of %.*s, since there are too many or a sink is behind",
              SPAN_ARG(refusal->party));
    if (!audit->has_summaries)
        timer_start(audit->summary_timer, SUMMARY_INTERVAL);
    audit->has_summaries = true;
}

// LEVEL_NONE if the event is not to be written.
static enum audit_level level_of(const struct audit *audit, const struct audit_event *event)
{
    struct audit_choice choice = audit_rules_choose(audit->rules, event);
    return choice.omitted_stages & (1U << event->stage) ? LEVEL_NONE : choice.level;
}

void audit_record(struct audit *audit, const struct audit_event *event)
{
    enum audit_level level = level_of(audit, event);
    if (level == LEVEL_NONE)
        return;
    struct event_line line = make_line(audit, event, level);
    if (!event->refused) {
        offer_to_sinks(audit, &line);
        return;
    }
    // A sink gets a refusal in a summary if the party is over its ration, or if that sink is behind.
    enum caller_kind kind = event->user ? USERS : STRANGERS;
    unsigned lacking = sinks_for(audit, &line);
    line.countable = true;
    if (refusal_ration_take(&audit->refusal_rations[kind], &line.party, line.text.len, loop_now()))
        lacking = offer_to(audit, lacking, &line);
    if (lacking)
        summarize(audit, &audit->summaries[kind], event, (struct delivery){level, lacking});
}

struct pending_event {
    struct event_line line;
    struct buf text;
};

struct pending_event *audit_hold(struct audit *audit, const struct audit_event *event)
{
    enum audit_level level = level_of(audit, event);
    struct pending_event *held = level == LEVEL_NONE ? NULL : calloc(1, sizeof *held);
    if (!held) {
        audit_record(audit, event);
        return NULL;
    }
    held->line = make_line(audit, event, level);
    buf_add(&held->text, held->line.text);
    return held;
}

void audit_release(struct audit *audit, struct pending_event *held, const struct recording_note *note)
{
    if (!held)
        return;
    audit_event_add_recording(&held->text, note);
    held->line.text = held->text.failed ? SPAN("") : buf_span(&held->text);
    held->line.number = ++audit->last_number;
    offer_to_sinks(audit, &held->line);
    buf_free(&held->text);
    free(held);
}

void audit_record_first(struct audit *audit, const struct audit_event *event, struct audit_receipt *receipt)
{
    *receipt = (struct audit_receipt){.done = receipt->done, .sinks_left = audit->sink_count};
    enum audit_level level = audit_rules_choose(audit->rules, event).level;
    if (level == LEVEL_NONE || audit->sink_count == 0) {
        receipt->done(receipt, true);
        return;
    }
    struct event_line line = make_line(audit, event, level);
    line.lane = LANE_SENSITIVE;
    line.awaited = true;
    receipt->number = line.number;
    receipt->over_share = !sensitive_ration_take(&audit->sensitive_ration, event, line.text.len, loop_now());
    if (receipt->over_share)
        log_often(
            "%.*s has used up its share of the sensitive audit log, so its sensitive requests are refused",
            SPAN_ARG(event->party));
    if (receipt->over_share || !offer_to_sinks(audit, &line))
        receipt->done(receipt, false);
    else
        list_append(&audit->waiting_receipts, &receipt->link);
}

static bool add_sink(struct audit *audit, struct sink *sink)
{
    if (!sink)
        return false;
    sink->settled = on_settled;
    sink->context = audit;
    audit->sinks[audit->sink_count++] = sink;
    return true;
}

static bool is_same_file(const char *a, const char *b)
{
    struct file_version first = file_version_of(a), second = file_version_of(b);
    return strcmp(a, b) == 0 ||
           (first.inode != 0 && first.inode == second.inode && first.device == second.device);
}

static bool add_sensitive_log(struct audit *audit, const struct audit_options *options, size_t memory,
                              struct error *error)
{
    struct log_options log = options->log;
    log.path = options->sensitive_log_path;
    if (!add_sink(audit, audit->sensitive_log = log_sink_new("sensitive_log", &log, memory, error)))
        return false;
    if (options->log.path && is_same_file(log.path, options->log.path))
        return fail(error, "%s is also the --audit-log-path; give it a file of its own", log.path);
    if (log_sink_file(audit->sensitive_log))
        audit->sensitive_ration.log_capacity = log.max_size * log.max_backups;
    return true;
}

static bool configure(struct audit *audit, const struct audit_options *options, struct error *error)
{
    // An eighth is for the summaries and the rations. The sinks divide the rest, and none gets over half of
    // it.
    size_t memory = options->memory_limit > 0 ? MAX(options->memory_limit, LEAST_MEMORY) : DEFAULT_MEMORY;
    bool has_every_sink = options->log.path && options->sensitive_log_path && options->webhook_config_file;
    size_t sink_memory = (memory - memory / 8) / (has_every_sink ? SINK_LIMIT : 2);
    audit->summaries[STRANGERS].limit = audit->summaries[USERS].limit = MIN(memory / 32, 512 * KIB);

    audit->hand_back.run = hand_back_receipts;
    if (!(audit->summary_timer = timer_new(write_summaries, audit)))
        return fail_memory(error);
    audit->policy_file = options->policy_file;
    if (options->policy_file && !(audit->watch = watch_new("audit_policy", load_rules, audit, error)))
        return fail_in(error, "--audit-policy-file");
    if (options->webhook_config_file &&
        !add_sink(audit, webhook_sink_new(options->webhook_config_file, sink_memory, error)))
        return fail_in(error, "--audit-webhook-config-file");
    if (options->log.path &&
        !add_sink(audit, audit->log = log_sink_new("log", &options->log, sink_memory, error)))
        return fail_in(error, "--audit-log-path");
    if (options->sensitive_log_path && !add_sensitive_log(audit, options, sink_memory, error))
        return fail_in(error, "--audit-sensitive-log-path");
    return true;
}

struct audit *audit_new(const struct audit_options *options, struct error *error)
{
    struct audit *audit = calloc(1, sizeof *audit);
    if (audit ? configure(audit, options, error) : fail_memory(error))
        return audit;
    audit_free(audit);
    return NULL;
}

bool audit_start(struct audit *audit, struct error *error)
{
    return (!audit->log || log_sink_start(audit->log, error)) &&
           (!audit->sensitive_log || log_sink_start(audit->sensitive_log, error));
}

void audit_free(struct audit *audit)
{
    if (!audit)
        return;
    for (size_t i = 0; i < audit->sink_count; i++)
        audit->sinks[i]->ops->free(audit->sinks[i]);
    watch_free(audit->watch);
    audit_rules_free(audit->rules);
    for (size_t kind = 0; kind < CALLER_KIND_COUNT; kind++) {
        allowances_free(&audit->refusal_rations[kind].parties);
        summaries_drain(&audit->summaries[kind], NULL, NULL);
    }
    allowances_free(&audit->sensitive_ration.parties);
    timer_free(audit->summary_timer);
    task_cancel(&audit->hand_back);
    buf_free(&audit->text);
    free(audit);
}

void audit_receipt_cancel(struct audit_receipt *receipt)
{
    list_remove(&receipt->link);
}

void audit_flush(struct audit *audit, int64_t timeout)
{
    write_summaries(audit);
    if (pending_count(audit) == 0)
        return;
    for (size_t i = 0; i < audit->sink_count; i++)
        audit->sinks[i]->ops->hurry(audit->sinks[i]);
    audit->flushing = true;
    loop_run_for(timeout);
    audit->flushing = false;
    if (pending_count(audit) > 0)
        log_warning("dropped %llu audit events that were not written in time",
                    (unsigned long long)pending_count(audit));
}

void audit_reopen(struct audit *audit)
{
    if (audit->log)
        log_sink_reopen(audit->log);
    if (audit->sensitive_log)
        log_sink_reopen(audit->sensitive_log);
}

const char *audit_log_file(const struct audit *audit)
{
    return audit->log ? log_sink_file(audit->log) : NULL;
}

const char *audit_sensitive_log_file(const struct audit *audit)
{
    return audit->sensitive_log ? log_sink_file(audit->sensitive_log) : NULL;
}

void audit_write_metrics(const struct audit *audit, struct buf *out)
{
    metrics_write_family(out, "audit_events_total", "counter", "Audit events that a sink wrote or dropped.");
    for (size_t i = 0; i < audit->sink_count; i++) {
        const struct sink *sink = audit->sinks[i];
        metrics_write_sample(out, "audit_events_total", sink->written, "sink=\"%s\",result=\"written\"",
                             sink->name);
        metrics_write_sample(out, "audit_events_total", sink->dropped, "sink=\"%s\",result=\"dropped\"",
                             sink->name);
    }
    metrics_write_single(out, "audit_pending_events", "gauge", "Audit events that sinks still hold.",
                         pending_count(audit));
}
