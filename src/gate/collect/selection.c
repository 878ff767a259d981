#include "gate/collect/selection.h"

#include "gate/collect/row.h"
#include "lib/base/clock.h"

#include <openssl/crypto.h>

static bool add_term(struct selection *selection, const char *member, struct span value, bool is_equal,
                     struct error *error)
{
    if (selection->term_count == TERM_LIMIT)
        return fail(error, "a field selector may have at most %d parts", TERM_LIMIT - 1);
    size_t quote = selection->text.len;
    json_write_string(&selection->text, value);
    if (selection->text.failed)
        return fail_memory(error);
    selection->terms[selection->term_count].member = member;
    selection->terms[selection->term_count].offset = quote + 1;
    selection->terms[selection->term_count].len = selection->text.len - quote - 2;
    selection->terms[selection->term_count++].is_equal = is_equal;
    return true;
}

static bool select_time(struct selection *selection, struct span field, struct span value,
                        struct error *error)
{
    int64_t day, instant;
    bool is_day = day_parse(value, &day);
    if (is_day)
        instant = day * DAY_MICROS;
    else if (span_is(field, "day") || !clock_read_timestamp(value, &instant))
        return fail(error,
                    "give a day as 2006-01-02, and since and until as that or as 2006-01-02T15:04:05Z");
    if (!span_is(field, "until"))
        selection->since = MAX(selection->since, instant);
    if (!span_is(field, "since"))
        selection->until = MIN(selection->until, instant + (span_is(field, "day") ? DAY_MICROS : 0));
    return true;
}

static bool select_field(struct selection *selection, struct span field, struct span value, bool is_equal,
                         struct error *error)
{
    static const char *const members[] = {"person", "naming", "pod", "container", "node", "type"};
    if (span_is(field, "metadata.name") || span_is(field, "metadata.namespace"))
        return add_term(selection, span_is(field, "metadata.name") ? "name" : "namespace", value, is_equal,
                        error);
    if (span_is(field, "recording") || span_is(field, "status.recording"))
        return add_term(selection, "recording", value, is_equal, error);
    for (size_t i = 0; i < COUNT_OF(members); i++)
        if (span_is(span_skip(field, span_starts_with(field, SPAN("spec.")) ? strlen("spec.") : 0),
                    members[i]))
            return add_term(selection, members[i], value, is_equal, error);
    if (is_equal && span_is(field, "id"))
        return (!selection->id_prefix[0] &&
                span_to_string(value, selection->id_prefix, sizeof selection->id_prefix)) ||
               fail(error, "give one id, which is the start of a session's name");
    if (is_equal && (span_is(field, "day") || span_is(field, "since") || span_is(field, "until")))
        return select_time(selection, field, value, error);
    return fail(error, "sessions can be selected by person, naming, pod, container, node, type, recording, "
                       "metadata.name and metadata.namespace, and with = also by id, day, since and until");
}

static bool read_field_selector(struct selection *selection, struct span query, struct error *error)
{
    AUTO_BUF struct buf decoded = {0}, value = {0};
    if (!query_decode(query, "fieldSelector", &decoded, error))
        return false;
    for (struct span rest = buf_span(&decoded); field_selector_has_more(&rest);) {
        struct field_term term;
        if (!field_term_take(&rest, &term, error))
            return false;
        buf_clear(&value);
        for (size_t i = 0; i < term.value.len; i++) {
            i += term.value.ptr[i] == '\\' && i + 1 < term.value.len;
            buf_add_char(&value, term.value.ptr[i]);
        }
        if (value.failed ? !fail_memory(error)
                         : !select_field(selection, term.field, buf_span(&value), term.is_equal, error))
            return false;
    }
    return true;
}

static bool read_page(struct selection *selection, struct span query, struct error *error)
{
    struct span limit = query_find(query, "limit"), token = query_find(query, "continue");
    if (limit.len > 0 && !span_to_uint(limit, INT64_MAX, &selection->limit))
        return fail(error, "limit must be a whole number");
    char hex[2 * sizeof selection->after + 1];
    size_t len = 0;
    return token.len == 0 ||
           (span_to_string(token, hex, sizeof hex) && token.len == strspn(hex, "0123456789ABCDEF") &&
            token.len == sizeof hex - 1 &&
            OPENSSL_hexstr2buf_ex((unsigned char *)&selection->after, sizeof selection->after, &len, hex,
                                  '\0')) ||
           fail(error, "the continue token is not one that a list of sessions gave");
}

void selection_write_token(struct buf *out, const struct row_key *key)
{
    for (size_t i = 0; i < sizeof *key; i++)
        buf_printf(out, "%02X", ((const unsigned char *)key)[i]);
}

bool selection_read(struct selection *selection, struct span namespace, struct span name, struct span query,
                    struct span accept, struct error *error)
{
    *selection = (struct selection){.until = INT64_MAX};
    if (!list_query_read_form(&selection->form, "sessions", query, accept, error))
        return false;
    if (!span_to_string(namespace, selection->namespace, sizeof selection->namespace))
        return fail(error, "that is not a namespace's name");
    if (namespace.len > 0 && !add_term(selection, "namespace", namespace, true, error))
        return false;
    if (name.len == 0 && query_find(query, "labelSelector").len > 0)
        return fail(error, "sessions have no labels; use a field selector");
    if (name.len == 0)
        return read_field_selector(selection, query, error) && read_page(selection, query, error);

    struct span day = query_find(query, "day"), node = query_find(query, "node");
    return select_field(selection, SPAN("id"), span_head(name, 8), true, error) &&
           add_term(selection, "name", name, true, error) &&
           (day.len == 0 || select_time(selection, SPAN("day"), day, error)) &&
           (node.len == 0 || add_term(selection, "node", node, true, error));
}

bool selection_has_day(const struct selection *selection, int64_t day)
{
    return day >= day_of(MAX(selection->since, selection->after.started)) &&
           day * DAY_MICROS < selection->until;
}

bool selection_has_row(const struct selection *selection, struct span row, int64_t started)
{
    for (size_t i = 0; i < selection->term_count; i++) {
        struct span value = {selection->text.data + selection->terms[i].offset, selection->terms[i].len};
        if (span_equal(row_member(row, selection->terms[i].member), value) != selection->terms[i].is_equal)
            return false;
    }
    return started >= selection->since && started < selection->until &&
           (!selection->id_prefix[0] ||
            span_starts_with(row_member(row, "name"), span_of(selection->id_prefix)));
}
