// Copies the part of a JSON value that an allow-list names, as the scanner comes upon it.
#pragma once

#include "gate/views/json_scanner.h"

#define ALLOW_DEPTH_LIMIT 16 // the lists are six objects deep, and each may stand in an array

enum field_rule {
    RULE_PLAIN,
    RULE_WHOLE,   // any value, with all that is in it
    RULE_GUARD,   // an object
    RULE_GUARDED, // a scalar that is kept only if the guard stands in the same object
};

// One row of an allow-list, which has at most 64 and ends with END. Where a value is an array, its row
// applies to each element.
struct field {
    struct span name;
    const struct field *members;                              // for an object; NULL allows only scalars
    bool (*matches)(const struct filter *, struct span name); // in place of `name`
    enum field_rule rule;
};

// clang-format off
#define SCALAR(key) {.name = {key, sizeof(key) - 1}}
#define OBJECT(key, fields) {.name = {key, sizeof(key) - 1}, .members = (fields)}
#define GUARD(key, fields) {.name = {key, sizeof(key) - 1}, .members = (fields), .rule = RULE_GUARD}
#define GUARDED(key) {.name = {key, sizeof(key) - 1}, .rule = RULE_GUARDED}
#define END {.name = {NULL, 0}}
#define FIELDS(...) (const struct field[]){__VA_ARGS__, END}
// clang-format on

// An object of scalars with any names, such as labels.
extern const struct field scalar_map[];
bool is_any_name(const struct filter *filter, struct span name);

// A container that is being copied.
struct allow_level {
    const struct field *field; // the container's own row
    uint64_t seen;             // one bit for each row of its members
    bool is_array, wrote_any, has_guard, has_waiting;
};

// Starts zeroed.
struct allow_copy {
    struct capped_buf *out;
    size_t depth;
    struct allow_level levels[ALLOW_DEPTH_LIMIT];
    struct buf waiting; // guarded members that came before their guard, each after a comma
    struct capped_buf waiting_sink;
};

// Each answers an event of the scanner. They fail the filter on an object where a scalar belongs or the
// reverse, and on a kept name that is repeated.

// JSON_VALUE, for the outermost value. `field` and `out` must last until that value ends.
void allow_start(struct allow_copy *copy, struct filter *filter, struct json_scanner *json,
                 const struct field *field, struct capped_buf *out);
// JSON_VALUE, for a value inside it.
void allow_value(struct allow_copy *copy, struct filter *filter, struct json_scanner *json);
// JSON_CLOSED
void allow_close(struct allow_copy *copy, struct filter *filter);
