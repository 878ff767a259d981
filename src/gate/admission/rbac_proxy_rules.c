#include "gate/admission/rbac_proxy_rules.h"

#include "lib/base/percent.h"

#include <stdlib.h>

// Each costs a review.
#define VALUE_LIMIT 64
#define VALUE_SIZE_LIMIT 512

struct rbac_proxy_questions {
    const struct rbac_proxy_rules *rules;
    struct check rights[VALUE_LIMIT]; // they borrow from the arena
    size_t count, asked;
    struct span values[VALUE_LIMIT];
    struct arena arena;
    size_t text_size;
    struct route route;
    struct grant grant;
};

static struct span fill_in(struct rbac_proxy_questions *questions, struct span field, struct span value,
                           bool *failed)
{
    AUTO_BUF struct buf text = {0};
    if (!span_has(field, VALUE_SIGN))
        return field;
    for (size_t i = 0; i < field.len; i++)
        buf_add(&text, field.ptr[i] == VALUE_SIGN ? value : (struct span){field.ptr + i, 1});
    const char *filled = text.failed ? NULL : arena_string(&questions->arena, buf_span(&text));
    questions->text_size += text.len;
    *failed |= !filled;
    return span_of(filled);
}

// A review is JSON, and a check takes a leading brace for a placeholder.
static bool is_plain_value(struct span value)
{
    for (size_t i = 0; i < value.len; i++)
        if (value.ptr[i] < ' ' || value.ptr[i] > '~' || value.ptr[i] == '{')
            return false;
    return value.len <= VALUE_SIZE_LIMIT;
}

static bool add_value(struct rbac_proxy_questions *questions, struct span value, struct error *error)
{
    for (size_t i = 0; i < questions->count; i++)
        if (span_equal(questions->values[i], value))
            return true;
    if (!is_plain_value(value) || questions->count == VALUE_LIMIT)
        return fail(error, "send at most %d values to authorize, each of up to %d ASCII characters and no {",
                    VALUE_LIMIT, VALUE_SIZE_LIMIT);
    const char *kept = arena_string(&questions->arena, value);
    bool failed = !kept;
    struct check *right = &questions->rights[questions->count];
    *right = questions->grant.checks[0];
    struct span *fields[] = {&right->namespace, &right->group,       &right->version,
                             &right->resource,  &right->subresource, &right->name};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        *fields[i] = fill_in(questions, *fields[i], value, &failed);
    questions->values[questions->count++] = span_of(kept);
    questions->text_size += value.len;
    return !failed || fail_memory(error);
}

static bool form_decode(struct buf *out, struct span text)
{
    buf_clear(out);
    for (bool more = true; more;) {
        more = span_has(text, '+');
        if (!percent_decode(out, span_cut(&text, '+')))
            return false;
        buf_add_text(out, more ? " " : "");
    }
    return !out->failed;
}

// Servers disagree on whether a semicolon separates parameters, and on what a bad escape means.
static bool add_values_of_form(struct rbac_proxy_questions *questions, struct span form, struct error *error)
{
    AUTO_BUF struct buf name = {0}, value = {0};
    if (span_has(form, ';'))
        return fail(error, "percent-encode each semicolon in the query and the form");
    while (form.len > 0) {
        struct span pair = span_cut(&form, '&');
        bool is_sound = form_decode(&name, span_cut(&pair, '='));
        bool is_wanted = span_equal(buf_span(&name), questions->rules->value_parameter);
        if (!is_sound || (is_wanted && !form_decode(&value, pair)))
            return fail(error, "each %% in the query and the form must start an escape");
        if (is_wanted && !add_value(questions, buf_span(&value), error))
            return false;
    }
    return true;
}

static bool has_content_type(const struct head *head, struct span wanted)
{
    for (size_t i = 0; i < head->count; i++)
        if (head->headers[i].id == HEADER_CONTENT_TYPE && span_contains_fold(head->headers[i].value, wanted))
            return true;
    return false;
}

// A server in Go, such as prom-label-proxy, reads a parameter from a form as well as from the query.
static bool add_values_of_body(struct rbac_proxy_questions *questions, const struct request *request,
                               enum outcome *outcome, struct error *error)
{
    bool is_form = has_content_type(&request->head, SPAN("x-www-form-urlencoded"));
    if (has_content_type(&request->head, SPAN("multipart/")) ||
        (is_form && head_has(&request->head, HEADER_CONTENT_ENCODING)))
        return fail(error, "send a form as plain application/x-www-form-urlencoded");
    if (is_form && request->lacks_body) {
        *outcome = OUTCOME_BODY_TOO_LARGE;
        return fail(error, "send a form of at most 64 KiB");
    }
    return !is_form || add_values_of_form(questions, buf_span(&request->body), error);
}

static bool add_values(struct rbac_proxy_questions *questions, const struct request *request,
                       enum outcome *outcome, struct error *error)
{
    const struct rbac_proxy_rules *rules = questions->rules;
    bool by_parameter = rules->value_parameter.len > 0;
    if (!by_parameter && rules->value_header.len == 0)
        return add_value(questions, SPAN(""), error);
    if (by_parameter && !add_values_of_form(questions, span_skip(request->query, 1), error))
        return false;
    struct span value;
    for (size_t cursor = 0; request_next_value(request, rules->value_header, &cursor, &value);)
        if (!add_value(questions, value, error))
            return false;
    // A value in the form alone would leave an upstream that reads only the query without any.
    if (questions->count == 0)
        return fail(error, "send the %s %.*s", by_parameter ? "query parameter" : "header",
                    SPAN_ARG(by_parameter ? rules->value_parameter : rules->value_header));
    return !by_parameter || add_values_of_body(questions, request, outcome, error);
}

struct rbac_proxy_questions *rbac_proxy_questions_new(const struct rbac_proxy_rules *rules,
                                                      const struct request *request, struct match *match,
                                                      enum outcome *outcome, struct error *error)
{
    struct rbac_proxy_questions *questions = calloc(1, sizeof *questions);
    *outcome = questions ? OUTCOME_BAD_REQUEST : OUTCOME_OUT_OF_MEMORY;
    if (!questions) {
        error_set(error, OUT_OF_MEMORY_MESSAGE);
        return NULL;
    }
    questions->rules = rules;
    questions->route = *match->route;
    questions->grant = match->route->grants[0];
    questions->route.grants = &questions->grant;
    questions->route.subject = questions->grant.checks;
    if (!add_values(questions, request, outcome, error)) {
        rbac_proxy_questions_free(questions);
        return NULL;
    }
    match->route = &questions->route;
    return questions;
}

static bool matches(struct span wanted, struct span actual)
{
    return wanted.len == 0 || span_equal(wanted, actual);
}

static bool gives(const struct static_rule *rule, const struct identity *user, const struct check *right,
                  struct span request_path)
{
    const struct check *given = &rule->right;
    bool is_in_group = rule->groups.count == 0;
    for (size_t i = 0; i < rule->groups.count; i++)
        is_in_group |= strings_have(&user->groups, span_of(rule->groups.items[i]));
    return is_in_group && matches(rule->user, span_of(user->username)) && matches(given->verb, right->verb) &&
           span_equal(given->url, right->url.len > 0 ? request_path : SPAN("")) &&
           matches(given->namespace, right->namespace) && matches(given->group, right->group) &&
           matches(given->resource, right->resource) && matches(given->subresource, right->subresource) &&
           matches(given->name, right->name);
}

bool rbac_proxy_next_question(struct rbac_proxy_questions *questions, const struct identity *user,
                              struct span request_path)
{
    const struct rbac_proxy_rules *rules = questions->rules;
    while (questions->asked < questions->count) {
        bool is_given = false;
        questions->grant.checks[0] = questions->rights[questions->asked++];
        for (size_t i = 0; i < rules->static_count && !is_given; i++)
            is_given = gives(&rules->static_rules[i], user, questions->grant.checks, request_path);
        if (!is_given)
            return true;
    }
    return false;
}

size_t rbac_proxy_questions_memory(const struct rbac_proxy_questions *questions)
{
    return questions ? sizeof *questions + questions->text_size : 0;
}

void rbac_proxy_questions_free(struct rbac_proxy_questions *questions)
{
    if (questions)
        arena_free(&questions->arena);
    free(questions);
}

static bool survives_in_header(struct span text)
{
    return !header_holds_control(text) && span_trim(text).len == text.len;
}

bool rbac_proxy_write_headers(struct buf *out, const struct rbac_proxy_rules *rules,
                              const struct request *request, const struct identity *user)
{
    struct span value;
    for (size_t cursor = 0; request_next_value(request, rules->value_header, &cursor, &value);)
        buf_printf(out, "%.*s: %.*s\r\n", SPAN_ARG(rules->value_header), SPAN_ARG(value));
    if (rules->user_header.len == 0)
        return true;
    buf_printf(out, "%.*s: %s\r\n%.*s: ", SPAN_ARG(rules->user_header), user->username,
               SPAN_ARG(rules->groups_header));
    struct span separator = SPAN("");
    for (size_t i = 0; i < user->groups.count; i++) {
        struct span group = span_of(user->groups.items[i]);
        // The upstream would take such a group for others.
        if (!survives_in_header(group) || span_contains(group, rules->groups_separator))
            continue;
        buf_add(out, separator);
        buf_add(out, group);
        separator = rules->groups_separator;
    }
    buf_add_text(out, "\r\n");
    return survives_in_header(span_of(user->username));
}
