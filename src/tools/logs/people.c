#include "tools/logs/people.h"

#include "tools/logs/held_event.h"

#include <inttypes.h>
#include <stdlib.h>
#include <zlib.h>

// Of the API server's calls that are looked at for one of the gate's, and of the people who are listed.
#define CANDIDATE_LIMIT 1000
#define LISTED_LIMIT 64
// Both logs cut a long user agent, but not within this many bytes.
#define USER_AGENT_COMPARED 256
#define MALLOC_OVERHEAD 16

struct api_call {
    uint64_t key;
    int64_t millis;
    const struct tally_row *name;
    uint32_t user_agent, address; // as hashes; 0 if not known
    bool was_turned_away;         // so it is not a call that the kubelet carried out
    bool is_paired;               // with one of the gate's calls, in the count of like calls
    bool is_disputed;             // the gate had more like calls around it than the API server
};

struct gate_call {
    struct held_event *event;
    uint64_t keys[CALL_KEY_LIMIT];
    uint32_t user_agent, client, peer;
    uint8_t key_count, kind;
    bool is_surplus; // none of the API server's calls was left to pair it with
};

static struct api_call *api_calls(const struct people *people, size_t *count)
{
    *count = people->api_calls.len / sizeof(struct api_call);
    return (struct api_call *)(void *)people->api_calls.data;
}

static struct gate_call *gate_calls(const struct people *people, size_t *count)
{
    *count = people->gate_calls.len / sizeof(struct gate_call);
    return (struct gate_call *)(void *)people->gate_calls.data;
}

// A collision can only keep a candidate, never remove one.
static uint32_t hint(struct span text)
{
    for (size_t i = 0; i < MIN(text.len, USER_AGENT_COMPARED); i++)
        if ((unsigned char)text.ptr[i] < ' ' || (unsigned char)text.ptr[i] > '~')
            return 0; // the two logs may write such a byte differently
    return text.len == 0 ? 0
                         : (uint32_t)crc32_z(0, (const Bytef *)text.ptr, MIN(text.len, USER_AGENT_COMPARED));
}

bool people_is_api_server(const struct people *people, const struct log_event *event)
{
    return !event->at_api_server && strings_have(&people->api_server_users, event->user);
}

void people_note_api_time(struct people *people, int64_t millis)
{
    people->api_log_start = people->has_api_log ? MIN(people->api_log_start, millis) : millis;
    people->api_log_end = MAX(people->api_log_end, millis);
    people->has_api_log = true;
}

void people_add_api_call(struct people *people, const struct log_event *event)
{
    struct call_keys keys;
    people->out_of_memory |= !call_keys_of(event, &keys);
    people->has_kind[keys.kind] = true;
    if (event->result == REQUEST_REFUSED)
        return;
    struct api_call call = {
        .key = keys.items[0],
        .millis = event->millis,
        .name = tally_note(&people->names, (struct span[]){event->impersonator, event->user}, 2, 2, 0),
        .user_agent = hint(event->user_agent),
        .address = hint(event->peer),
        .was_turned_away = event->status == 401 || event->status == 403 || event->status == 404,
    };
    if (!call.name || people->size + sizeof call > people->size_limit) {
        people->api_calls_left_out++;
        return;
    }
    buf_add(&people->api_calls, (struct span){(const char *)&call, sizeof call});
    people->size += sizeof call;
}

bool people_hold(struct people *people, const struct log_event *event)
{
    // The last eighth is kept for the API server's calls, since without all of them nobody can be named.
    if (people->size > people->size_limit / 8 * 7) {
        people->gate_calls_left_out++;
        return false;
    }
    struct call_keys keys;
    size_t size = 0;
    bool has_keys = call_keys_of(event, &keys);
    // The API server sends Go's user agent when it makes a request of its own in place of the client's.
    bool has_clients_agent = !span_starts_with(event->user_agent, SPAN("Go-http-client/"));
    struct gate_call call = {
        .event = has_keys ? held_event_new(event, &size) : NULL,
        .user_agent = has_clients_agent ? hint(event->user_agent) : 0,
        .client = hint(event->client),
        .peer = hint(event->peer),
        .key_count = (uint8_t)keys.count,
        .kind = (uint8_t)keys.kind,
    };
    if (!call.event || !buf_reserve(&people->gate_calls, sizeof call)) {
        free(call.event);
        people->out_of_memory = true;
        return false;
    }
    memcpy(call.keys, keys.items, sizeof call.keys);
    buf_add(&people->gate_calls, (struct span){(const char *)&call, sizeof call});
    people->size += sizeof call + size + MALLOC_OVERHEAD;
    return true;
}

static int compare_api_calls(const void *left, const void *right)
{
    const struct api_call *a = left, *b = right;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->millis > b->millis) - (a->millis < b->millis);
}

static int compare_gate_calls(const void *left, const void *right)
{
    const struct held_event *a = ((const struct gate_call *)left)->event;
    const struct held_event *b = ((const struct gate_call *)right)->event;
    return (a->millis > b->millis) - (a->millis < b->millis);
}

// The first of the sorted calls with this key that is within the skew of `millis`, or NULL. Calls are paired
// oldest first, so the same search can pass over the paired ones.
static struct api_call *first_near(const struct people *people, uint64_t key, int64_t millis, bool unpaired)
{
    size_t count, low = 0;
    struct api_call *calls = api_calls(people, &count);
    const struct api_call earliest = {.key = key, .millis = millis - people->skew};
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (compare_api_calls(&calls[middle], &earliest) < 0 ||
            (unpaired && calls[middle].key == key && calls[middle].is_paired))
            low = middle + 1;
        else
            high = middle;
    }
    return low < count && calls[low].key == key && calls[low].millis <= millis + people->skew ? &calls[low]
                                                                                              : NULL;
}

struct candidates {
    struct api_call *items[CANDIDATE_LIMIT];
    size_t count;
    bool is_cut;
};

static void find_candidates(const struct people *people, const struct gate_call *call,
                            struct candidates *found)
{
    size_t count;
    const struct api_call *calls = api_calls(people, &count);
    bool was_carried_out = call->event->status > 0 && call->event->status < 300;
    found->count = 0;
    found->is_cut = false;
    for (size_t i = 0, seen = 0; i < call->key_count && !found->is_cut; i++) {
        struct api_call *next = first_near(people, call->keys[i], call->event->millis, false);
        for (; next && next < calls + count && next->key == call->keys[i] &&
               next->millis <= call->event->millis + people->skew && !found->is_cut;
             next++) {
            if (!(was_carried_out && next->was_turned_away))
                found->items[found->count++] = next;
            found->is_cut = ++seen == CANDIDATE_LIMIT;
        }
    }
}

static bool api_log_covers(const struct people *people, int64_t millis)
{
    return people->has_api_log && millis >= people->api_log_start - people->skew &&
           millis <= people->api_log_end + people->skew;
}

// One request to the API server makes one call. Without this count, a thief could hide behind anyone's like
// call.
static void pair(struct people *people, struct gate_call *call)
{
    struct api_call *oldest = NULL;
    for (size_t i = 0; i < call->key_count; i++) {
        struct api_call *first = first_near(people, call->keys[i], call->event->millis, true);
        if (first && (!oldest || first->millis < oldest->millis))
            oldest = first;
    }
    if (oldest) {
        oldest->is_paired = true;
        return;
    }
    struct candidates found;
    find_candidates(people, call, &found);
    call->is_surplus = true;
    for (size_t i = 0; i < found.count; i++)
        found.items[i]->is_disputed = true;
}

// Where the API server relays the client's request, both logs have its user agent and its address. The true
// candidate therefore always stays, whatever the others put in theirs.
static bool fits_hints(const struct gate_call *call, const struct api_call *candidate)
{
    return (!call->user_agent || !candidate->user_agent || candidate->user_agent == call->user_agent) &&
           (!call->client || !candidate->address || candidate->address == call->client ||
            candidate->address == call->peer);
}

static int compare_names(const void *left, const void *right)
{
    const struct tally_row *a = *(const struct tally_row *const *)left,
                           *b = *(const struct tally_row *const *)right;
    return tally_compare(a, b);
}

// Returns how many different people the candidates are.
static size_t list_names(const struct gate_call *call, struct candidates *found,
                         const struct tally_row **names)
{
    bool any_fits = false;
    size_t count = 0;
    for (size_t i = 0; i < found->count; i++)
        any_fits |= fits_hints(call, found->items[i]);
    for (size_t i = 0; i < found->count; i++) {
        bool is_new = !any_fits || fits_hints(call, found->items[i]);
        for (size_t j = 0; j < count && is_new; j++)
            is_new = names[j] != found->items[i]->name;
        if (is_new && count < LISTED_LIMIT)
            names[count++] = found->items[i]->name;
        else
            found->is_cut |= is_new;
    }
    qsort(names, count, sizeof(struct tally_row *), compare_names);
    return count;
}

void person_write(struct buf *out, struct span impersonator, struct span user)
{
    buf_printf(out, "%.*s%s%.*s", SPAN_ARG(impersonator), impersonator.len > 0 ? " as " : "", SPAN_ARG(user));
}

// What a `struct person` borrows from.
struct person_text {
    struct buf text, candidates, users;
};

static void write_names(struct person_text *out, const struct tally_row **names, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct span *fields = names[i]->fields;
        buf_add_text(&out->text, i > 0 ? ", " : "");
        person_write(&out->text, fields[0], fields[1]);
        person_write(&out->candidates, fields[0], fields[1]);
        buf_add_char(&out->candidates, '\0');
        buf_printf(&out->users, "%.*s%c%.*s%c", SPAN_ARG(fields[0]), '\0', SPAN_ARG(fields[1]), '\0');
    }
}

static struct person without_candidates(struct people *people, const struct gate_call *call)
{
    int64_t millis = call->event->millis;
    if (!api_log_covers(people, millis)) {
        people->outside_api_log += people->has_api_log;
        return (struct person){PERSON_UNKNOWN, .text = SPAN("unknown")};
    }
    const char *suspicion = "the API server's log has no such call";
    if (!people->has_kind[call->kind])
        suspicion =
            "the API server's log has no call of this kind at all; check that its audit policy records them";
    else if (millis < people->api_log_start || millis > people->api_log_end)
        suspicion = "the API server's log has no such call, but it starts or ends within the clock skew";
    return (struct person){PERSON_MISSING, SPAN("NOT IN THE API SERVER'S LOG"), .suspicion = suspicion};
}

static struct person name(struct people *people, const struct gate_call *call, struct person_text *out)
{
    if (people->api_calls_left_out > 0)
        return (struct person){PERSON_UNKNOWN, .text = SPAN("unknown")};
    struct candidates found;
    find_candidates(people, call, &found);
    if (found.count == 0 && !found.is_cut)
        return without_candidates(people, call);

    const struct tally_row *names[LISTED_LIMIT];
    size_t count = list_names(call, &found, names);
    bool is_disputed = false;
    for (size_t i = 0; i < found.count; i++)
        is_disputed |= found.items[i]->is_disputed;
    bool is_certain = count == 1 && !found.is_cut && !is_disputed;
    buf_add_text(&out->text, is_certain ? "" : "ambiguous: ");
    write_names(out, names, count);
    buf_add_text(&out->text, found.is_cut ? ", or others" : "");
    buf_add_text(&out->text, is_disputed ? ", or a caller that the API server did not log" : "");
    people->out_of_memory |= out->text.failed || out->candidates.failed || out->users.failed;
    return (struct person){is_certain ? PERSON_NAMED : PERSON_AMBIGUOUS, buf_span(&out->text),
                           buf_span(&out->candidates), buf_span(&out->users),
                           call->is_surplus ? "the gate saw more such calls at this time than the API server"
                                            : NULL};
}

void people_name_all(struct people *people, void (*take)(void *context, const struct log_event *event),
                     void *context)
{
    size_t api_count, count;
    struct api_call *theirs = api_calls(people, &api_count);
    struct gate_call *calls = gate_calls(people, &count);
    people->out_of_memory |= people->api_calls.failed;
    if (count == 0)
        return;
    if (api_count > 0)
        qsort(theirs, api_count, sizeof *theirs, compare_api_calls);
    qsort(calls, count, sizeof *calls, compare_gate_calls);
    for (size_t i = 0; i < count; i++)
        pair(people, &calls[i]);

    for (size_t i = 0; i < count; i++) {
        struct person_text text = {0};
        struct log_event event = held_event_read(calls[i].event);
        event.person = name(people, &calls[i], &text);
        people->suspicious += event.person.suspicion != NULL;
        take(context, &event);
        buf_free(&text.text);
        buf_free(&text.candidates);
        buf_free(&text.users);
    }
}

bool people_overflowed(const struct people *people)
{
    return people->has_api_log && people->gate_calls.len > 0 &&
           people->api_calls_left_out + people->gate_calls_left_out > 0;
}

void people_write_notices(const struct people *people, struct buf *notices)
{
    if (people->suspicious > 0)
        buf_printf(
            notices,
            "%" PRIu64 " call%s with the API server's identity %s not in its log, as when its kubelet client "
            "certificate is stolen\n",
            people->suspicious, people->suspicious == 1 ? "" : "s", people->suspicious == 1 ? "is" : "are");
    if (people->outside_api_log > 0) {
        char start[TIME_TEXT_SIZE], end[TIME_TEXT_SIZE];
        buf_printf(notices,
                   "the API server's log covers %s to %s, so %" PRIu64
                   " of its calls at other times could not be "
                   "checked or named\n",
                   time_format(people->api_log_start / SECOND, start).ptr,
                   time_format(people->api_log_end / SECOND, end).ptr, people->outside_api_log);
    }
    if (people_overflowed(people))
        buf_add_text(notices,
                     "the API server made more calls than can be joined at once, so some have no name; "
                     "give the logs of a shorter period\n");
}

void people_free(struct people *people)
{
    size_t count;
    struct gate_call *calls = gate_calls(people, &count);
    for (size_t i = 0; i < count; i++)
        free(calls[i].event);
    buf_free(&people->api_calls);
    buf_free(&people->gate_calls);
    tally_free(&people->names);
}
