#include "gate/inline/steered.h"

#include "gate/inline/probe.h"
#include "gate/steer/notes.h"
#include "lib/base/log.h"
#include "lib/base/metrics.h"
#include "lib/net/listener.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define TICK 500
#define PORT_ATTEMPTS 20
#define RECORD_PAUSE MINUTE
#define PROBE_PAUSE (2 * SECOND)
// Until the API server has come through once, a call with a client certificate could be its own, and be
// refused for that. So it waits, which takes milliseconds, within these limits.
#define HOLD_TIMEOUT (2 * SECOND)
#define HELD_LIMIT 256
// The two containers get their SIGTERM at about the same time.
#define STEER_SIGNAL_WAIT (3 * SECOND)

struct steered {
    struct steered_options options;
    struct timer *tick;
    struct serve_note note;
    struct steer_note steer;
    struct probe probe;
    int64_t next_probe;

    struct call *held[HELD_LIMIT]; // NULL where the caller has gone
    size_t held_count;
    int64_t held_since;

    int64_t leaving_since; // 0 unless it waits to stop
    bool noted_giving_back;
    int64_t gap_counted, next_record;
    uint64_t gaps[GAP_REASON_COUNT], unguarded_millis;
};

static void end_process(int number)
{
    (void)number;
    _exit(0);
}

void steered_await_files(const char *dir)
{
    char path[PATH_SIZE];
    note_path(path, dir, STEER_FOLDER, KUBELET_URL_FILE);
    // The first process of a container ignores a signal that it has no handler for.
    signal(SIGTERM, end_process);
    if (access(path, F_OK) != 0)
        log_info("waiting for steer to find the kubelet");
    for (struct error ignored; access(path, F_OK) != 0; uv_sleep(TICK / 5))
        (void)!serve_note_write(dir, &(struct serve_note){0}, &ignored); // for the liveness probe
}

static bool is_free(struct address address)
{
    struct error ignored;
    int fd = listener_bind(&address, 0, &ignored);
    return fd >= 0 && close(fd) == 0;
}

static struct address raised(struct address address, unsigned offset)
{
    in_port_t *port = address.any.sa_family == AF_INET ? &address.v4.sin_port : &address.v6.sin6_port;
    *port = htons(ntohs(*port) + offset);
    return address;
}

// Both pairs are taken for a moment when one rollout follows another.
bool steered_choose_ports(struct address *secure, struct address *admin)
{
    for (unsigned attempt = 0; attempt < PORT_ATTEMPTS; attempt++) {
        unsigned offset = attempt % 2 * SECOND_PAIR_OFFSET;
        if (is_free(raised(*secure, offset)) && (!admin || is_free(raised(*admin, offset)))) {
            *secure = raised(*secure, offset);
            if (admin)
                *admin = raised(*admin, offset);
            return offset > 0;
        }
        uv_sleep(attempt % 2 * TICK);
    }
    return false;
}

// Calls that wait

static void on_held_call_drained(void *owner)
{
    (void)owner;
}

static void on_held_call_gone(void *owner, enum outcome why)
{
    (void)why;
    *(struct call **)owner = NULL;
}

static void release_held_calls(struct steered *steered)
{
    for (size_t i = 0; i < steered->held_count; i++) {
        struct call *call = steered->held[i];
        if (call)
            exchanges_take_call(steered->options.exchanges, call);
    }
    steered->held_count = 0;
}

void steered_take_call(struct steered *steered, struct call *call)
{
    static const struct call_events events = {.drained = on_held_call_drained, .gone = on_held_call_gone};
    if (probe_answer(&steered->probe, call)) {
        timer_start(steered->tick, 0);
    } else if (steered->note.confirmed || !call->peer->leaf || steered->held_count == HELD_LIMIT) {
        exchanges_take_call(steered->options.exchanges, call);
    } else {
        if (steered->held_count == 0) {
            steered->held_since = loop_now();
            probe_start(&steered->probe);
        }
        call->events = &events;
        call->owner = &steered->held[steered->held_count];
        steered->held[steered->held_count++] = call;
    }
}

// Gaps

static bool record_gap(struct steered *steered, const struct gap *gap)
{
    const int64_t node_start = clock_wall_micros() - node_uptime() * 1000;
    return audit_record_unguarded(steered->options.gate->audit,
                                  span_of(steered->options.gate->options->node_name),
                                  node_start + gap->from * 1000, node_start + gap->until * 1000,
                                  span_of(gap_reason_names[gap->reason]));
}

// steer keeps a gap until the note says that it is recorded.
static void record_gaps(struct steered *steered)
{
    const struct gap *gap = &steered->steer.gap;
    if (gap->until && gap->until != steered->gap_counted) {
        steered->gaps[gap->reason]++;
        steered->unguarded_millis += (uint64_t)MAX(gap->until - gap->from, 0);
        steered->gap_counted = gap->until;
        steered->next_record = 0;
    }
    if (gap->until && gap->until != steered->note.gap_recorded && loop_now() >= steered->next_record) {
        steered->next_record = loop_now() + RECORD_PAUSE;
        if (record_gap(steered, gap))
            steered->note.gap_recorded = gap->until;
    }
    // No gate may ever follow, so the start of this gap is recorded too.
    if (steered->steer.hold == HOLD_GIVEN_BACK && steered->note.confirmed && !steered->noted_giving_back) {
        int64_t now = node_uptime();
        record_gap(steered, &(struct gap){now, now, GAP_GIVEN_BACK});
        steered->noted_giving_back = true;
    }
}

// One tick

// A gate that has been ready stays so for steer: its answers then say what is wrong, and the port stays shut
// to the kubelet.
static void update_note(struct steered *steered)
{
    struct serve_note *note = &steered->note;
    struct probe *probe = &steered->probe;
    const char *problem = steered->options.why_unready(steered->options.context);
    bool is_steered = steered->steer.hold == HOLD_STEERED;
    if (!probe->user && (is_steered || (!problem && !probe->may_ask && loop_now() >= steered->next_probe))) {
        steered->next_probe = loop_now() + PROBE_PAUSE;
        probe_start(probe);
    }
    if (probe->user)
        steered->options.gate->admitter.api_server = probe->user;
    note->ready |= !problem && probe->may_ask;
    note->confirmed = note->ready && probe->user;
    if (!problem && !note->confirmed)
        problem = probe->may_ask && !is_steered ? "waiting for the kubelet's port" : probe->problem.text;
    error_set(&note->problem, "%s", problem ? problem : "");
}

static bool is_still_needed(const struct steered *steered)
{
    const struct steer_note *steer = &steered->steer;
    return steer->hold == HOLD_STEERED && note_is_fresh(steered->options.dir, STEER_FOLDER) &&
           (steer->leaving || loop_now() - steered->leaving_since < STEER_SIGNAL_WAIT);
}

static void on_tick(void *context)
{
    struct steered *steered = context;
    struct error error;
    timer_start(steered->tick, TICK);
    steer_note_read(steered->options.dir, &steered->steer);
    update_note(steered);
    if (steered->note.confirmed || loop_now() - steered->held_since >= HOLD_TIMEOUT)
        release_held_calls(steered);
    // The note says so only in the next tick, by when the audit trail has had time to write the gap.
    if (!serve_note_write(steered->options.dir, &steered->note, &error))
        log_often("%s", error.text);
    record_gaps(steered);
    if (steered->leaving_since && !is_still_needed(steered)) {
        steered->leaving_since = 0;
        steered->options.may_stop(steered->options.context, steered->steer.hold == HOLD_REPLACED);
    }
}

void steered_leave(struct steered *steered)
{
    if (!steered->leaving_since)
        steered->leaving_since = loop_now();
    timer_start(steered->tick, 0);
}

struct steered *steered_new(const struct steered_options *options, struct error *error)
{
    struct steered *steered = calloc(1, sizeof *steered);
    if (!steered || !(steered->tick = timer_new(on_tick, steered))) {
        error_set(error, "out of memory");
        free(steered);
        return NULL;
    }
    steered->options = *options;
    steered->note = (struct serve_note){.has_second_pair = options->has_second_pair,
                                        .enforces = options->gate->options->shape != SHAPE_OBSERVER};
    // The note comes before the lock, so that steer never takes a dead gate's note for this one's.
    if (!probe_init(&steered->probe, options->gate, error) ||
        !serve_note_write(options->dir, &steered->note, error) || !serve_mark_alive(options->dir, error)) {
        steered_free(steered);
        return NULL;
    }
    timer_start(steered->tick, 0);
    return steered;
}

// It may read steer's folder already, since the upstream's address is watched there.
bool steered_allow_files(const struct steered *steered, struct sandbox *sandbox, struct error *error)
{
    char own[PATH_SIZE];
    note_path(own, steered->options.dir, SERVE_FOLDER, "");
    return sandbox_allow_writing_in(sandbox, own, error);
}

void steered_write_metrics(const struct steered *steered, struct buf *out)
{
    if (!steered)
        return;
    const struct steer_note *steer = &steered->steer;
    bool guarded = steer->hold != HOLD_NONE && !steer->problem.text[0] &&
                   note_is_fresh(steered->options.dir, STEER_FOLDER);
    metrics_write_family(out, "node_guarded", "gauge", "1 while the kubelet's port leads to a working gate.");
    metrics_write_sample(out, "node_guarded", guarded, "node=\"%s\"",
                         steered->options.gate->options->node_name);
    metrics_write_family(out, "unguarded_periods_total", "counter",
                         "Times in which the kubelet could be reached without passing a gate.");
    for (size_t i = 0; i < GAP_REASON_COUNT; i++)
        metrics_write_sample(out, "unguarded_periods_total", steered->gaps[i], "reason=\"%s\"",
                             gap_reason_names[i]);
    metrics_write_family(out, "unguarded_seconds_total", "counter", "How long those times lasted.");
    buf_printf(out, "kubelet_gate_unguarded_seconds_total %.3f\n",
               (double)steered->unguarded_millis / SECOND);
    metrics_write_single(out, "older_connections", "gauge",
                         "Connections to the kubelet from before an observing gate, which it does not see.",
                         steer->older_connections);
}

void steered_free(struct steered *steered)
{
    if (!steered)
        return;
    probe_free(&steered->probe);
    timer_free(steered->tick);
    free(steered);
}
