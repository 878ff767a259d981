#include "gate/steer/steer.h"

#include "gate/steer/claim.h"
#include "gate/steer/older.h"
#include "gate/steer/rules.h"
#include "lib/base/log.h"
#include "lib/net/loop.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define TICK 500
#define KUBELET_INTERVAL (3 * SECOND)
#define DISK_NOTE_INTERVAL MINUTE
#define SWEEP_INTERVAL (2 * SECOND)
// An observing gate closes an older connection only between two requests.
#define QUIET_CONNECTION SECOND
// An owner that has not checked its rules for this long is taken for dead.
#define OWNER_TIMEOUT (10 * SECOND)
#define OWNER_DOUBT (2 * SECOND)
// For an older gate to take the port back, and for a DaemonSet to schedule a new pod.
#define FALLBACK_WAIT (2 * SECOND)
#define SUCCESSOR_WAIT (5 * SECOND)
// For the gate to end its sessions with a message, which cannot arrive once the table is gone.
#define FAREWELL_WAIT (10 * SECOND)

#define WITHOUT_NFTABLES                                                                                    \
    "the kubelet keeps its port, since this node's firewall cannot be set (it needs nf_tables, with NAT); " \
    "leave the node out with the chart's value inline.nodeLabel, or use shape=node"

struct steer {
    const struct steer_options *options;
    struct buf release; // as in the claim
    struct rules *rules;
    int lock;
    struct kubelet kubelet;
    struct error kubelet_problem;
    int64_t next_search;

    // Read anew in each tick:
    int64_t now;
    struct serve_note gate;
    struct claim claim;
    struct listing listing;

    struct steering written; // zeroed until this process has written the rules
    int64_t trial_end;       // 0 until this process has held the port
    int64_t next_sweep, next_disk_note;
    uint64_t older_connections;

    bool leaving, done;
    enum succession succession;
    int64_t alone_since, given_back_at; // 0 if not so
};

static bool is_owner(const struct steer *steer)
{
    return strcmp(steer->claim.owner, steer->options->pod.name) == 0;
}

static bool owner_is_alive(const struct steer *steer)
{
    return steer->claim.owner[0] && steer->now - steer->claim.checked < OWNER_TIMEOUT;
}

static bool is_of_another_release(const struct steer *steer)
{
    return steer->claim.owner[0] && !span_equal(buf_span(&steer->claim.release), buf_span(&steer->release));
}

static bool is_replaced(const struct steer *steer)
{
    return !is_owner(steer) && steer->claim.owner[0] && !is_of_another_release(steer) &&
           steer->gate.confirmed;
}

static bool failed_trial(const struct steer *steer)
{
    return is_owner(steer) && !steer->claim.confirmed && steer->trial_end && steer->now >= steer->trial_end;
}

static const char *why_unguarded(const struct steer *steer, enum hold hold)
{
    if (steer->kubelet_problem.text[0])
        return steer->kubelet_problem.text;
    if (is_of_another_release(steer))
        return "a gate of another release has this node's port; uninstall one of the two";
    if (steer->gate.problem.text[0])
        return steer->gate.problem.text;
    if (!steer->gate.ready)
        return "the gate is not running";
    return hold == HOLD_STEERED || hold == HOLD_REPLACED ? "" : "waiting for the kubelet's port";
}

// The kubelet

// Once the gate has its copies, it is better off with those than with none.
static bool follow_kubelet(struct steer *steer, struct error *error)
{
    if (steer->now < steer->next_search)
        return true;
    enum kubelet_result result = kubelet_find(&steer->options->search, &steer->kubelet, error);
    bool is_known = steer->kubelet.shown.len > 0;
    steer->next_search = is_known ? steer->now + KUBELET_INTERVAL : 0;
    steer->kubelet_problem.text[0] = '\0';
    if (result == KUBELET_FOUND)
        return true;
    if (result == KUBELET_FILES_DENIED || (result == KUBELET_FILES_MISSING && !steer->gate.ready))
        return false;
    steer->kubelet_problem = *error;
    log_often("%s", error->text);
    return true;
}

static void end_older_gap(struct steer *steer)
{
    if (steer->claim.older_since)
        claim_add_gap(&steer->claim,
                      (struct gap){steer->claim.older_since, steer->now, GAP_OLDER_CONNECTIONS});
    steer->claim.older_since = 0;
}

static void sweep_older_connections(struct steer *steer)
{
    struct claim *claim = &steer->claim;
    if (steer->now < steer->next_sweep || !claim->confirmed || steer->kubelet.shown.len == 0)
        return;
    int64_t since = claim->older_since ? claim->older_since : steer->now;
    bool are_due = steer->now - since >= steer->options->drain;
    int64_t quiet = claim->cuts_older ? CLOSE_ALL : are_due ? QUIET_CONNECTION : CLOSE_NONE;
    uint64_t left = older_connections_close(&steer->kubelet.address, quiet);
    // One that cannot be closed is no way in while the rules reset it.
    steer->older_connections = claim->cuts_older ? 0 : left;
    steer->next_sweep = steer->older_connections > 0 ? steer->now + SWEEP_INTERVAL : NEVER;
    if (steer->older_connections > 0)
        claim->older_since = since;
    else
        end_older_gap(steer);
}

// The port

// Rules that are found changed may have been so ever since the last check.
static void check_rules(struct steer *steer)
{
    struct claim *claim = &steer->claim;
    if (claim_is_open(claim))
        return;
    rules_list(steer->rules, &steer->listing);
    bool has_ended = node_uptime() >= claim->lease_end;
    if (!span_equal(buf_span(&steer->listing.text), buf_span(&claim->listing)) ||
        (!steer->listing.has_lease && !has_ended))
        claim_note_opening(claim, claim->checked, GAP_RULES_REMOVED);
    else if (has_ended)
        claim_note_opening(claim, claim->lease_end, GAP_LEASE_ENDED);
    if (claim_is_open(claim))
        log_warning("the kubelet's port is unguarded: %s", gap_reason_names[claim->open.reason]);
}

static bool may_take(const struct steer *steer)
{
    const struct claim *claim = &steer->claim;
    if (!steer->gate.ready || steer->given_back_at || (steer->leaving && !steer->gate.confirmed))
        return false;
    if (is_of_another_release(steer) && owner_is_alive(steer))
        return false;
    bool is_new = !steer->gate.confirmed && !steer->trial_end;
    return is_new || !owner_is_alive(steer) || !claim->serving || (claim->leaving && !steer->leaving);
}

// Nobody else would give the port back for an owner that has died.
static bool must_clean_up(const struct steer *steer)
{
    return steer->leaving && steer->claim.owner[0] && !owner_is_alive(steer);
}

static void take(struct steer *steer)
{
    struct claim *claim = &steer->claim;
    // Another version of nftables may list the same rules differently, so the owner's fresh check counts.
    rules_list(steer->rules, &steer->listing);
    if (steer->now - claim->checked >= OWNER_DOUBT || !claim->serving || !steer->listing.has_lease)
        check_rules(steer);
    snprintf(claim->owner, sizeof claim->owner, "%s", steer->options->pod.name);
    buf_clear(&claim->release);
    buf_add(&claim->release, buf_span(&steer->release));
    claim->confirmed = false;
    steer->written = (struct steering){0};
    steer->trial_end = 0;
}

static bool write_rules(struct steer *steer, const struct steering *wanted, int64_t lease_end,
                        struct error *error)
{
    struct claim *claim = &steer->claim;
    int64_t lease = lease_end == NEVER ? 0 : MAX(lease_end - steer->now, 1);
    if (!rules_write(steer->rules, wanted, lease, error))
        return fail_in(error, WITHOUT_NFTABLES);
    if (wanted->gate_port && (wanted->gate_port != steer->written.gate_port || claim_is_open(claim)))
        log_info("port %u leads to the gate on port %u", wanted->kubelet_port, wanted->gate_port);
    else if (!wanted->gate_port)
        log_warning("port %u is closed until the gate is back, or the lease ends", wanted->kubelet_port);
    if (claim_is_open(claim))
        claim_add_gap(claim, (struct gap){claim->open.from, node_uptime(), claim->open.reason});
    rules_list(steer->rules, &steer->listing);
    buf_clear(&claim->listing);
    buf_add(&claim->listing, buf_span(&steer->listing.text));
    claim->open = (struct gap){0};
    claim->lease_end = lease_end;
    claim->cuts_older = wanted->cuts_older;
    steer->written = *wanted;
    steer->next_sweep = 0;
    return true;
}

// Older connections are cut only for a gate that works, so that a trial which fails costs them nothing.
static struct steering wanted_steering(const struct steer *steer)
{
    const struct claim *claim = &steer->claim;
    const struct serve_note *gate = &steer->gate;
    bool may_cut = claim->confirmed || (claim->cuts_older && !claim_is_open(claim));
    unsigned offset = gate->has_second_pair ? SECOND_PAIR_OFFSET : 0;
    return (struct steering){
        .kubelet_port = steer->options->search.port,
        .admin_port = steer->options->admin_port,
        .gate_port = gate->ready ? steer->options->gate_port + offset : 0,
        .gate_admin_port = steer->options->admin_port + offset,
        .group = getegid(),
        .cuts_older = gate->ready ? gate->enforces && may_cut : claim->cuts_older,
    };
}

static bool hold(struct steer *steer, struct error *error)
{
    struct claim *claim = &steer->claim;
    const int64_t lease = steer->options->lease;
    if (steer->gate.ready && steer->gate.has_second_pair != claim->has_second_pair) {
        claim->has_second_pair = steer->gate.has_second_pair; // which a firewall may treat differently
        claim->confirmed = false;
        steer->trial_end = 0;
    }
    if (steer->gate.ready && !steer->trial_end)
        steer->trial_end = steer->now + steer->options->trial;
    if (steer->gate.confirmed && !claim->confirmed && !claim->cuts_older && claim->unrecorded.until)
        claim->unrecorded.until = steer->now; // older connections have been let through so far
    claim->confirmed |= steer->gate.confirmed;
    claim->serving = steer->gate.ready && !failed_trial(steer);
    claim->leaving = steer->leaving;
    claim->checked = steer->now;
    if (steer->gate.gap_recorded == claim->unrecorded.until)
        claim->unrecorded = (struct gap){0};

    bool renews = steer->gate.ready && !(steer->leaving && steer->succession == SUCCESSION_UNKNOWN);
    int64_t lease_end = !renews ? claim->lease_end : lease > 0 ? steer->now + lease : NEVER;
    if (lease_end <= steer->now)
        return true;
    const struct steering wanted = wanted_steering(steer), *written = &steer->written;
    if (claim_is_open(claim) || !written->kubelet_port || wanted.gate_port != written->gate_port ||
        wanted.cuts_older != written->cuts_older)
        return write_rules(steer, &wanted, lease_end, error);
    // Seldom, since every change of the ruleset makes the node's other firewall tools read it again. If the
    // table has just been removed, the next check finds that.
    if (lease_end - claim->lease_end > lease / 10 && rules_renew(steer->rules, &wanted, lease, error))
        claim->lease_end = lease_end;
    return true;
}

static void give_back(struct steer *steer)
{
    struct claim *claim = &steer->claim;
    struct error error;
    if (!claim_is_open(claim) && !rules_end_lease(steer->rules, &error))
        log_warning("%s", error.text);
    end_older_gap(steer);
    claim_note_opening(claim, steer->now, GAP_GIVEN_BACK);
    claim->owner[0] = '\0';
    claim->serving = claim->confirmed = false;
    claim->lease_end = 0;
    steer->given_back_at = steer->now;
    log_info("port %u is the kubelet's again", steer->options->search.port);
}

static void note_on_disk(struct steer *steer)
{
    struct error error;
    if (steer->now < steer->next_disk_note || claim_is_open(&steer->claim) || steer->claim.unrecorded.until)
        return;
    steer->next_disk_note = steer->now + DISK_NOTE_INTERVAL;
    if (!claim_note_guarded(steer->options->disk_dir, &error))
        log_warning("%s", error.text);
}

// Ending

static void ask_for_successor(struct steer *steer)
{
    steer->succession = succession_ask(&steer->options->pod);
    if (steer->succession != SUCCESSION_NO_POD)
        steer->alone_since = 0;
    else if (!steer->alone_since)
        steer->alone_since = steer->now;
}

static bool nobody_follows(const struct steer *steer)
{
    return steer->succession == SUCCESSION_DISMISSED ||
           (steer->alone_since && steer->now - steer->alone_since >= SUCCESSOR_WAIT) ||
           steer->now >= steer->claim.lease_end;
}

static bool leave(struct steer *steer, struct error *error)
{
    if (steer->given_back_at) {
        steer->done =
            !serve_is_alive(steer->options->dir) || steer->now - steer->given_back_at >= FAREWELL_WAIT;
        return !steer->done || steer->claim.owner[0] || rules_remove(steer->rules, error);
    }
    if (!is_owner(steer)) // a successor on trial may still fail, and a silent owner may be dead
        steer->done = (!is_replaced(steer) || steer->claim.confirmed) &&
                      (!steer->claim.owner[0] || steer->now - steer->claim.checked < OWNER_DOUBT);
    else if (steer->succession == SUCCESSION_SAME_POD)
        steer->done = true;
    else if (nobody_follows(steer))
        give_back(steer);
    return true;
}

// The error makes the container restart, which spaces the attempts out and shows the cause in the pod's
// status.
static bool end_trial(struct steer *steer, struct error *error)
{
    if (is_owner(steer) && steer->now < steer->trial_end + FALLBACK_WAIT)
        return true;
    if (is_owner(steer)) {
        give_back(steer);
        if (!rules_remove(steer->rules, error))
            return false;
    }
    return fail(error, "port %u went back from port %u to %s: %s", steer->options->search.port,
                steer->written.gate_port, steer->claim.owner[0] ? "the previous gate" : "the kubelet",
                why_unguarded(steer, HOLD_NONE));
}

// One tick

static bool act(struct steer *steer, struct error *error)
{
    bool is_untried = !steer->gate.confirmed && steer->trial_end && steer->now >= steer->trial_end;
    if (!steer->leaving && (failed_trial(steer) || (is_untried && !is_owner(steer) && steer->gate.ready))) {
        steer->claim.serving &= !is_owner(steer);
        return end_trial(steer, error);
    }
    if (is_owner(steer))
        check_rules(steer);
    else if (may_take(steer) || must_clean_up(steer))
        take(steer);
    if (is_owner(steer)) {
        if (!hold(steer, error))
            return false;
        sweep_older_connections(steer);
        note_on_disk(steer);
    }
    return !steer->leaving || leave(steer, error);
}

static bool tell_gate(const struct steer *steer, struct error *error)
{
    const struct claim *claim = &steer->claim;
    struct steer_note note = {.leaving = steer->leaving && !steer->done};
    if (steer->given_back_at)
        note.hold = HOLD_GIVEN_BACK;
    else if (is_replaced(steer) && claim->confirmed)
        note.hold = HOLD_REPLACED;
    else if (is_replaced(steer) || (is_owner(steer) && !claim_is_open(claim) && steer->written.gate_port))
        note.hold = HOLD_STEERED;
    if (is_owner(steer) && claim->confirmed) {
        note.gap = claim->unrecorded;
        note.older_connections = steer->older_connections;
    }
    error_set(&note.problem, "%s", why_unguarded(steer, note.hold));
    return steer_note_write(steer->options->dir, &note, error);
}

static bool tick(struct steer *steer, struct error *error)
{
    const struct steer_options *options = steer->options;
    watch_poll_all();
    steer->now = node_uptime();
    // The lock comes first, since the note may be one that a dead gate left.
    steer->gate = (struct serve_note){0};
    if (serve_is_alive(options->dir))
        serve_note_read(options->dir, &steer->gate);
    // What may block happens before the other steers are locked out.
    if (steer->leaving && is_owner(steer))
        ask_for_successor(steer);
    else if (!steer->leaving && !follow_kubelet(steer, error))
        return false;
    if (!claim_begin(options->node_dir, options->disk_dir, steer->lock, &steer->claim))
        return true;

    struct error failure;
    steer->now = node_uptime();
    bool acted = act(steer, &failure);
    if (!claim_commit(options->node_dir, steer->lock, &steer->claim, error) || !tell_gate(steer, error))
        return false;
    *error = failure;
    return acted;
}

bool steer_run(struct steer *steer, struct error *error)
{
    while (tick(steer, error)) {
        if (steer->done && is_replaced(steer)) {
            log_info("%s has taken over", steer->claim.owner);
            succession_step_aside(&steer->options->pod);
        }
        if (steer->done)
            return true;
        loop_run_for(TICK);
    }
    return false;
}

void steer_leave(struct steer *steer)
{
    steer->leaving = true;
}

struct steer *steer_new(const struct steer_options *options, struct error *error)
{
    struct steer *steer = calloc(1, sizeof *steer);
    if (!steer) {
        error_set(error, "out of memory");
        return NULL;
    }
    steer->options = options;
    buf_printf(&steer->release, "%s %s", options->pod.namespace, options->pod.selector);
    if ((steer->lock = claim_open_lock(options->node_dir, error)) >= 0 && !(steer->rules = rules_new(error)))
        error_prefix(error, WITHOUT_NFTABLES);
    if (steer->rules)
        return steer;
    steer_free(steer);
    return NULL;
}

void steer_free(struct steer *steer)
{
    if (!steer)
        return;
    if (steer->lock >= 0)
        close(steer->lock);
    rules_free(steer->rules);
    buf_free(&steer->kubelet.shown);
    claim_free(&steer->claim);
    buf_free(&steer->release);
    buf_free(&steer->listing.text);
    free(steer);
}
