#include "tools/logs/people.h"

#include <inttypes.h>
#include <stdlib.h>

#define LISTED_LIMIT 64 // people

// What a `struct person` borrows from.
struct person_text {
    struct buf text, candidates, users;
};

static const struct person unknown = {PERSON_UNKNOWN, .text = {"unknown", sizeof "unknown" - 1}};

static bool is_api_server(const struct people *people, const struct log_event *event)
{
    return !event->at_api_server &&
           (event->naming.len > 0 || strings_have(&people->api_server_users, event->user));
}

void people_note_api_time(struct people *people, int64_t millis)
{
    people->api_log_start = people->has_api_log ? MIN(people->api_log_start, millis) : millis;
    people->api_log_end = MAX(people->api_log_end, millis);
    people->has_api_log = true;
}

// "alice", or "admin as bob" for an impersonation.
static void add_name(struct person_text *out, struct span impersonator, struct span user)
{
    buf_add_text(&out->text, out->candidates.len > 0 ? ", " : "");
    size_t start = out->text.len;
    buf_printf(&out->text, "%.*s%s%.*s", SPAN_ARG(impersonator), impersonator.len > 0 ? " as " : "",
               SPAN_ARG(user));
    buf_add(&out->candidates, span_skip(buf_span(&out->text), start));
    buf_add_char(&out->candidates, '\0');
    buf_printf(&out->users, "%.*s%c%.*s%c", SPAN_ARG(impersonator), '\0', SPAN_ARG(user), '\0');
}

static struct person person_of(enum attribution attribution, const struct person_text *text)
{
    return (struct person){attribution, buf_span(&text->text), buf_span(&text->candidates),
                           .users = buf_span(&text->users)};
}

static void release(struct people *people, struct person_text *text)
{
    people->out_of_memory |= text->text.failed || text->candidates.failed || text->users.failed;
    buf_free(&text->text);
    buf_free(&text->candidates);
    buf_free(&text->users);
}

static bool has_user(const struct person *person, struct span user)
{
    for (struct span rest = person->users; rest.len > 0;)
        if (span_equal(span_cut(&rest, '\0'), user))
            return true;
    return false;
}

// The collector sees no impersonator, so the join's name stands where the two agree.
static struct person add_witness(const struct log_event *event, struct person joined, struct person_text *out)
{
    bool is_named = span_is(event->naming, "named") && event->witnessed.len > 0;
    if (joined.attribution == PERSON_NAMED && (!is_named || has_user(&joined, event->witnessed)))
        return joined;
    bool disagree = is_named && joined.users.len > 0 && !has_user(&joined, event->witnessed);
    if (is_named) {
        buf_add_text(&out->text, disagree ? "ambiguous: " : "");
        add_name(out, SPAN(""), event->witnessed);
        for (struct span rest = joined.users; disagree && rest.len > 0;) {
            struct span impersonator = span_cut(&rest, '\0');
            add_name(out, impersonator, span_cut(&rest, '\0'));
        }
        struct person person = person_of(disagree ? PERSON_AMBIGUOUS : PERSON_NAMED, out);
        person.suspicion = joined.suspicion;
        return person;
    }
    if (joined.attribution != PERSON_UNKNOWN)
        return joined;
    if (span_is(event->naming, "unasked"))
        return (struct person){PERSON_MISSING, SPAN("NOBODY ASKED THE API SERVER"),
                               .suspicion = "the collector saw nobody ask the API server for it"};
    if (!span_is(event->naming, "ambiguous"))
        return joined;
    buf_add_text(&out->text, event->witnessed.len > 0 ? "ambiguous: " : "ambiguous");
    for (struct span rest = event->witnessed; rest.len > 0;)
        add_name(out, SPAN(""), span_trim(span_cut(&rest, ',')));
    return person_of(PERSON_AMBIGUOUS, out);
}

static void pass_on_joined(struct people *people, const struct log_event *event, struct person joined)
{
    struct person_text text = {0};
    struct log_event named = *event;
    named.person = add_witness(event, joined, &text);
    people->suspicious += joined.suspicion != NULL;
    people->unasked += named.person.suspicion && !joined.suspicion;
    people->take(people->context, &named);
    release(people, &text);
}

void people_pass_on(struct people *people, const struct log_event *event)
{
    if (is_api_server(people, event)) {
        pass_on_joined(people, event, unknown);
        return;
    }
    struct person_text text = {0};
    struct log_event named = *event;
    if (event->impersonator.len > 0)
        add_name(&text, event->impersonator, event->user);
    named.person = (struct person){PERSON_DIRECT,
                                   .text = event->impersonator.len > 0 ? buf_span(&text.text) : event->user};
    people->take(people->context, &named);
    release(people, &text);
}

// A summary stands for many requests at many times, so it cannot be joined.
void people_add_request(struct people *people, const struct log_event *event)
{
    if (!is_api_server(people, event) || event->count > 1 || event->is_addendum ||
        !calls_add_gate_call(&people->calls, event))
        people_pass_on(people, event);
}

static int compare_names(const void *left, const void *right)
{
    return tally_compare(*(const struct tally_row *const *)left, *(const struct tally_row *const *)right);
}

static struct person name_candidates(const struct candidates *found, bool may_be_unlogged,
                                     struct person_text *out)
{
    const struct tally_row *names[LISTED_LIMIT];
    size_t count = 0;
    bool has_others = found->is_cut;
    for (size_t i = 0; i < found->count; i++) {
        bool is_new = true;
        for (size_t j = 0; j < count && is_new; j++)
            is_new = names[j] != found->items[i]->name;
        if (is_new && count < LISTED_LIMIT)
            names[count++] = found->items[i]->name;
        else
            has_others |= is_new;
    }
    qsort(names, count, sizeof(struct tally_row *), compare_names);
    bool is_certain = count == 1 && !has_others && !may_be_unlogged;
    buf_add_text(&out->text, is_certain ? "" : "ambiguous: ");
    for (size_t i = 0; i < count; i++)
        add_name(out, names[i]->fields[0], names[i]->fields[1]);
    buf_add_text(&out->text, !has_others ? "" : count > 0 ? ", or others" : "too many calls");
    buf_add_text(&out->text, may_be_unlogged ? ", or a caller that the API server did not log" : "");
    return person_of(is_certain ? PERSON_NAMED : PERSON_AMBIGUOUS, out);
}

static struct person without_candidates(struct people *people, const struct gate_call *call)
{
    int64_t millis = call->event->millis;
    if (!people->has_api_log || millis < people->api_log_start - people->skew ||
        millis > people->api_log_end + people->skew) {
        people->outside_api_log += people->has_api_log;
        return unknown;
    }
    const char *suspicion = "the API server's log has no such call";
    if (!people->calls.has_kind[call->kind])
        suspicion =
            "the API server's log has no call of this kind at all; check that its audit policy records them";
    else if (millis < people->api_log_start || millis > people->api_log_end)
        suspicion = "the API server's log has no such call, but it starts or ends within the clock skew";
    return (struct person){PERSON_MISSING, SPAN("NOT IN THE API SERVER'S LOG"), .suspicion = suspicion};
}

static struct person name(struct people *people, const struct join *join, const struct gate_call *call,
                          struct person_text *out)
{
    struct candidates found;
    if (people->calls.api_calls_left_out > 0)
        return unknown;
    join_find_candidates(join, call, &found);
    if (found.count == 0 && !found.is_cut)
        return without_candidates(people, call);
    // A request whose answer the log lacks may yet have been refused.
    bool may_be_unlogged = false;
    for (size_t i = 0; i < found.count; i++)
        may_be_unlogged |= found.items[i]->is_disputed || found.items[i]->status == 0;
    struct person person = name_candidates(&found, may_be_unlogged, out);
    person.suspicion =
        call->is_surplus ? "the gate saw more such calls at this time than the API server" : NULL;
    return person;
}

// If it was a candidate for a gate's call, then any of that call's candidates may be the one left over.
static void pass_on_unseen(struct people *people, const struct join *join, struct api_call *call)
{
    struct person_text text = {0};
    struct candidates found;
    struct log_event event = calls_read_tunnel(&people->calls, call);
    if (call->rival) {
        join_find_candidates(join, &join->gate_calls[call->rival - 1], &found);
        found.is_cut |= join->gate_calls[call->rival - 1].has_other_people;
    } else {
        found.items[0] = call;
        found.count = 1;
        found.is_cut = false;
    }
    event.person = name_candidates(&found, false, &text);
    people->take_unseen(people->context, &event);
    release(people, &text);
}

static void write_notices(const struct people *people, const struct join *join, struct notices *notices)
{
    const struct calls *calls = &people->calls;
    char start[TIME_TEXT_SIZE], end[TIME_TEXT_SIZE];
    if (people->suspicious > 0)
        notices_add(
            notices,
            "%" PRIu64 " call%s with the API server's identity %s not in its log, as when its kubelet "
            "client certificate is stolen",
            people->suspicious, people->suspicious == 1 ? "" : "s", people->suspicious == 1 ? "is" : "are");
    if (people->unasked > 0)
        notices_add(notices,
                    "nobody asked the API server for %" PRIu64 " of the calls with its identity, as when its "
                    "kubelet client certificate is stolen",
                    people->unasked);
    if (people->outside_api_log > 0)
        notices_add(notices,
                    "the API server's log covers %s to %s, so %" PRIu64
                    " of its calls at other times could not be checked or named",
                    time_format(people->api_log_start / SECOND, start).ptr,
                    time_format(people->api_log_end / SECOND, end).ptr, people->outside_api_log);
    if (!people->take_unseen)
        return;
    if (people->has_api_log && (join->gate_count > 0 || calls->tunnels_left_out > 0) &&
        calls->api_calls_left_out + calls->gate_calls_left_out > 0)
        notices_add_failure(notices,
                            "the API server made more calls than can be joined at once, so some have no "
                            "name%s; give the logs of a shorter period",
                            calls->tunnels_left_out > 0 ? ", and unrecorded sessions were not looked for"
                                                        : "");
    if (join->was_crowded)
        notices_add_failure(notices,
                            "over %d calls went to one place within the clock skew, so they could not all be "
                            "matched; some may wrongly be listed as unrecorded",
                            JOIN_CANDIDATE_LIMIT);
}

void people_finish(struct people *people, struct notices *notices)
{
    struct join join = calls_join(&people->calls, people->skew);
    join_run(&join);
    for (size_t i = 0; i < join.gate_count; i++) {
        struct person_text text = {0};
        struct log_event event = held_event_read(join.gate_calls[i].event);
        pass_on_joined(people, &event, name(people, &join, &join.gate_calls[i], &text));
        release(people, &text);
    }
    for (size_t i = 0; people->take_unseen && people->calls.tunnels_left_out == 0 && i < join.api_count;
         i++) {
        struct api_call *call = &join.api_calls[i];
        if (!call->is_paired && call->kind < CALL_LOG && call->status > 0 && call->status < 300)
            pass_on_unseen(people, &join, call);
    }
    people->out_of_memory |= people->calls.out_of_memory;
    write_notices(people, &join, notices);
}
