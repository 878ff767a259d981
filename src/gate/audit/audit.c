#include "gate/audit/audit.h"

#include "gate/audit/refusal_limit.h"
#include "gate/audit/rules.h"
#include "gate/audit/summary.h"
#include "lib/base/log.h"
#include "lib/base/metrics.h"
#include "lib/net/loop.h"
#include "lib/net/watch.h"

#include <stdlib.h>
#include <sys/utsname.h>

#define SINK_LIMIT 4
#define DEFAULT_MEMORY (16 * MIB)
#define LEAST_MEMORY (4 * MIB)
#define SUMMARY_INTERVAL (5 * SECOND)
#define MARK_INTERVAL (5 * SECOND)
// What each of a sensitive request's two later events adds to what the first says.
#define ANSWER_SIZE 512

// Refusals of callers without a name are limited and summarized apart from those of users, so that a flood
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
    struct buf party;                 // of that event, which is mostly that of the one before
    struct digest party_key;
    struct buf name, start; // of this run
    uint64_t last_number, sensitive_count;
    struct timer *mark_timer;
    bool owes_marks; // and that timer runs

    struct refusal_limit refusal_limits[CALLER_KIND_COUNT];
    struct shares shares; // of the sensitive log
    bool never_refuses;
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

static void settle_logs(const struct audit *audit)
{
    if (audit->log)
        log_sink_settle(audit->log);
    if (audit->sensitive_log)
        log_sink_settle(audit->sensitive_log);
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

// Only a later event can show a reader that some were dropped, and none may come.
static bool needs_mark(const struct sink *sink)
{
    return sink->last_dropped > sink->last_written;
}

static void plan_marks(struct audit *audit)
{
    for (size_t i = 0; i < audit->sink_count && !audit->owes_marks; i++)
        if ((audit->owes_marks = needs_mark(audit->sinks[i])))
            timer_start(audit->mark_timer, MARK_INTERVAL);
}

static void on_settled(void *context, const struct event_line *line, bool written)
{
    struct audit *audit = context;
    if (line->awaited)
        settle_receipt(audit, line->number, written);
    if (!written)
        plan_marks(audit);
    if (audit->flushing && pending_count(audit) == 0)
        loop_stop();
}

static enum event_category category_of(const struct audit_event *event)
{
    if (event->count > 0 || event->mark.len > 0)
        return CATEGORY_ORDINARY; // so that the flood which it stands for does not keep it out
    if (event->refused || !span_is(event->decision, "allow"))
        return CATEGORY_REFUSED;
    return event->sensitive ? CATEGORY_SENSITIVE : CATEGORY_ORDINARY;
}

static bool note_party(struct audit *audit, struct span party)
{
    if (party.len > 0 && span_equal(party, buf_span(&audit->party)))
        return true;
    buf_clear(&audit->party);
    if (!digest_of(party, &audit->party_key))
        return false;
    buf_add(&audit->party, party);
    return true;
}

// Leaves the event's text in `audit->text`, to be ended for each sink. If memory ran out, no sink takes it.
static struct event_line make_line(struct audit *audit, const struct audit_event *event,
                                   enum audit_level level)
{
    struct event_line line = {.category = category_of(event),
                              .number = audit->last_number + 1,
                              .share_holder = share_holder(event->party),
                              .requests = event->mark.len > 0 ? 0 : MAX(1, event->count)};
    buf_clear(&audit->text);
    audit_event_begin(&audit->text, event, level);
    audit->text.failed |= !note_party(audit, event->party);
    line.party = audit->party_key;
    return line;
}

// A bit for each sink that should have the line.
static unsigned sinks_for(const struct audit *audit, const struct event_line *line)
{
    unsigned sinks = 0;
    for (size_t i = 0; i < audit->sink_count; i++)
        if (!audit->sinks[i]->only_sensitive || line->category == CATEGORY_SENSITIVE)
            sinks |= 1U << i;
    return sinks;
}

static bool offer(struct audit *audit, struct sink *sink, struct event_line line)
{
    const struct sequence sequence = {
        .gate = buf_span(&audit->name),
        .start = buf_span(&audit->start),
        .number = line.number,
        .first = sink->only_sensitive ? line.number : sink->last_due + 1,
        .sensitive_before = audit->sensitive_count,
        .is_sensitive = line.category == CATEGORY_SENSITIVE,
    };
    size_t begun = audit->text.len;
    audit_event_end(&audit->text, &sequence);
    line.text = audit->text.failed ? SPAN("") : buf_span(&audit->text);
    bool taken = sink_offer(sink, &line);
    audit->text.len = begun;
    return taken;
}

// Uses up the line's number. Returns those of `sinks` that did not take the line.
static unsigned offer_to(struct audit *audit, unsigned sinks, const struct event_line *line)
{
    for (size_t i = 0; i < audit->sink_count; i++)
        if (sinks & (1U << i) && offer(audit, audit->sinks[i], *line))
            sinks &= ~(1U << i);
    audit->last_number = line->number;
    audit->sensitive_count += line->category == CATEGORY_SENSITIVE;
    plan_marks(audit);
    return sinks;
}

// Drops the line for these sinks, which leaves a gap in their numbers.
static void drop_for(struct audit *audit, unsigned sinks, const struct event_line *line)
{
    for (size_t i = 0; i < audit->sink_count; i++)
        if (sinks & (1U << i))
            sink_drop(audit->sinks[i], line);
}

static void write_mark(struct audit *audit, struct sink *sink, struct span mark)
{
    char id[AUDIT_ID_SIZE];
    audit_id_generate(id);
    int64_t now = clock_wall_micros();
    const struct audit_event event = {.stage = STAGE_RESPONSE_COMPLETE,
                                      .id = span_of(id),
                                      .received_micros = now,
                                      .stage_micros = now,
                                      .mark = mark};
    offer(audit, sink, make_line(audit, &event, LEVEL_METADATA));
}

static void write_marks(void *context)
{
    struct audit *audit = context;
    settle_logs(audit);
    for (size_t i = 0; i < audit->sink_count; i++)
        if (needs_mark(audit->sinks[i]) && audit->sinks[i]->pending == 0)
            write_mark(audit, audit->sinks[i], SPAN(MARK_DROPPED));
    audit->owes_marks = false;
    plan_marks(audit);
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
        drop_for(audit, delivery.sinks, &(struct event_line){.number = ++audit->last_number, .requests = 1});
        plan_marks(audit);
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

static bool take_from_share(struct audit *audit, const struct audit_event *event, size_t bytes)
{
    if (!audit->sensitive_log || shares_take(&audit->shares, log_sink_space(audit->sensitive_log),
                                             share_holder(event->party), bytes, loop_now()))
        return true;
    log_often("%.*s has used up its share of the sensitive audit log, so its sensitive requests are %s",
              SPAN_ARG(event->party), audit->never_refuses ? "left out of it" : "refused");
    return false;
}

static void record_admitted(struct audit *audit, const struct audit_event *event,
                            const struct event_line *line)
{
    unsigned sinks = sinks_for(audit, line), over_share = 0;
    // Elsewhere the first event has paid for all three.
    if (audit->never_refuses && line->category == CATEGORY_SENSITIVE &&
        !take_from_share(audit, event, audit->text.len))
        for (size_t i = 0; i < audit->sink_count; i++)
            over_share |= (unsigned)(audit->sinks[i] == audit->sensitive_log) << i;
    drop_for(audit, over_share, line);
    offer_to(audit, sinks & ~over_share, line);
}

void audit_record(struct audit *audit, const struct audit_event *event)
{
    enum audit_level level = level_of(audit, event);
    if (level == LEVEL_NONE)
        return;
    struct event_line line = make_line(audit, event, level);
    if (!event->refused) {
        record_admitted(audit, event, &line);
        return;
    }
    // A sink gets a refusal in a summary if the party is over its limit, or if that sink is behind.
    enum caller_kind kind = event->user ? USERS : STRANGERS;
    unsigned lacking = sinks_for(audit, &line);
    line.countable = true;
    if (refusal_limit_take(&audit->refusal_limits[kind], &line.party, audit->text.len, loop_now()))
        lacking = offer_to(audit, lacking, &line);
    if (lacking)
        summarize(audit, &audit->summaries[kind], event, (struct delivery){level, lacking});
}

bool audit_record_unguarded(struct audit *audit, struct span node, int64_t from_micros, int64_t until_micros,
                            struct span reason)
{
    char id[AUDIT_ID_SIZE];
    audit_id_generate(id);
    const struct audit_event event = {.stage = STAGE_RESPONSE_COMPLETE,
                                      .id = span_of(id),
                                      .received_micros = from_micros,
                                      .stage_micros = until_micros,
                                      .node = node,
                                      .mark = SPAN(MARK_UNGUARDED),
                                      .mark_reason = reason};
    bool taken = true;
    for (size_t i = 0; i < audit->sink_count; i++)
        taken &= offer(audit, audit->sinks[i], make_line(audit, &event, LEVEL_METADATA));
    return taken;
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
    line.category = CATEGORY_SENSITIVE;
    line.awaited = true;
    receipt->number = line.number;
    size_t cut_off = event->uri.len - MIN(event->uri.len, REPEATED_URI_LIMIT), first_size = audit->text.len;
    size_t later_size = first_size - MIN(cut_off, first_size) + ANSWER_SIZE;
    receipt->over_share = !take_from_share(audit, event, first_size + 2 * later_size);
    if (receipt->over_share || offer_to(audit, sinks_for(audit, &line), &line) != 0)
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
    // A log that removes nothing, or that may remove anything, has no room to divide.
    log.min_age = log.max_size > 0 && log.max_backups > 0 ? options->sensitive_min_age : 0;
    if (!add_sink(audit, audit->sensitive_log = log_sink_new("sensitive_log", &log, memory, error)))
        return false;
    if (options->log.path && is_same_file(log.path, options->log.path))
        return fail(error, "%s is also the --audit-log-path; give it a file of its own", log.path);
    audit->sensitive_log->only_sensitive = true;
    if (log_sink_file(audit->sensitive_log) && log.min_age > 0)
        audit->shares =
            (struct shares){.capacity = log.max_size * (log.max_backups + 1), .min_age = log.min_age};
    return true;
}

static bool name_run(struct audit *audit, const char *name)
{
    struct utsname host = {0};
    if (!name && uname(&host) != 0)
        host.nodename[0] = '\0';
    for (const char *c = name ? name : host.nodename; *c; c++)
        buf_add_char(&audit->name, (char)(sequence_name_may_hold(*c) ? *c : '-'));
    clock_write_timestamp(&audit->start, clock_wall_micros());
    return !audit->name.failed && !audit->start.failed;
}

static bool configure(struct audit *audit, const struct audit_options *options, struct error *error)
{
    // An eighth is for the summaries and the limits. The sinks divide the rest, and none gets over half of
    // it.
    size_t memory = options->memory_limit > 0 ? MAX(options->memory_limit, LEAST_MEMORY) : DEFAULT_MEMORY;
    bool has_every_sink = options->log.path && options->sensitive_log_path && options->webhook_config_file;
    size_t sink_memory = (memory - memory / 8) / (has_every_sink ? 3 : 2);
    audit->summaries[STRANGERS].limit = audit->summaries[USERS].limit = MIN(memory / 32, 512 * KIB);

    add_sink(audit, options->collector_sink);
    audit->hand_back.run = hand_back_receipts;
    audit->never_refuses = options->never_refuses;
    if (!(audit->summary_timer = timer_new(write_summaries, audit)) ||
        !(audit->mark_timer = timer_new(write_marks, audit)) || !name_run(audit, options->gate_name))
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
    if (!audit && options->collector_sink)
        options->collector_sink->ops->free(options->collector_sink);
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
        refusal_limit_free(&audit->refusal_limits[kind]);
        summaries_drain(&audit->summaries[kind], NULL, NULL);
    }
    shares_free(&audit->shares);
    timer_free(audit->mark_timer);
    timer_free(audit->summary_timer);
    task_cancel(&audit->hand_back);
    buf_free(&audit->text);
    buf_free(&audit->party);
    buf_free(&audit->name);
    buf_free(&audit->start);
    free(audit);
}

void audit_receipt_cancel(struct audit_receipt *receipt)
{
    list_remove(&receipt->link);
}

static void wait_for_sinks(struct audit *audit, int64_t timeout)
{
    if (pending_count(audit) == 0)
        return;
    for (size_t i = 0; i < audit->sink_count; i++)
        audit->sinks[i]->ops->hurry(audit->sinks[i]);
    audit->flushing = true;
    loop_run_for(timeout);
    audit->flushing = false;
}

void audit_flush(struct audit *audit, int64_t timeout)
{
    write_summaries(audit);
    wait_for_sinks(audit, timeout - timeout / 4);
    if (pending_count(audit) > 0)
        log_warning("dropped %llu audit events that were not written in time",
                    (unsigned long long)pending_count(audit));
    // Only now, when the queues have room for it.
    for (size_t i = 0; i < audit->sink_count; i++)
        if (audit->sinks[i]->last_due > 0)
            write_mark(audit, audit->sinks[i], SPAN(MARK_STOPPED));
    wait_for_sinks(audit, timeout / 4);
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

static void write_room_metrics(const struct audit *audit, struct buf *out)
{
    const struct sink *const logs[] = {audit->log, audit->sensitive_log};
    metrics_write_family(out, "audit_disk_free_bytes", "gauge", "Free room on the disk of an audit log.");
    for (size_t i = 0; i < COUNT_OF(logs); i++) {
        uint64_t disk_free = logs[i] ? log_sink_space(logs[i]).disk_free : UINT64_MAX;
        if (disk_free != UINT64_MAX)
            metrics_write_sample(out, "audit_disk_free_bytes", disk_free, "sink=\"%s\"", logs[i]->name);
    }
    if (audit->shares.capacity == 0)
        return;
    struct log_space space = log_sink_space(audit->sensitive_log);
    metrics_write_single(out, "audit_sensitive_log_room_bytes", "gauge",
                         "Room in the sensitive log that no event within the minimum age takes.",
                         shares_room(&audit->shares, space));
    metrics_write_single(out, "audit_sensitive_log_share_bytes", "gauge",
                         "What one party may have written to the sensitive log within the minimum age.",
                         shares_size(&audit->shares, space));
    metrics_write_single(out, "audit_sensitive_log_largest_use_bytes", "gauge",
                         "The most that one party has written to the sensitive log within the minimum age.",
                         shares_largest_use(&audit->shares, loop_now()));
}

void audit_write_metrics(const struct audit *audit, struct buf *out)
{
    settle_logs(audit);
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
    write_room_metrics(audit, out);
}
