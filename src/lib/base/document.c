#include "lib/base/document.h"

#include "lib/base/base64.h"
#include "lib/base/buf.h"

#include <stdarg.h>
#include <stdio.h>
#include <yaml.h>

#define ANCHOR_LIMIT 256
#define MAP_KEY_LIMIT 1024

struct reader {
    yaml_parser_t parser;
    yaml_event_t event;
    struct span text;
    struct arena *arena;
    struct error *error;
    bool as_kubectl;
    size_t depth_limit, node_limit;
    document_fn *take; // for each document, if there may be several
    void *context;
    size_t weight; // the values so far, with every alias expanded
    struct {
        const char *name;
        const struct node *node;
    } anchors[ANCHOR_LIMIT];
    size_t anchor_count;
};

void node_set_error(const struct node *node, struct error *error, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(error->text, sizeof error->text, format, args);
    va_end(args);
    error_prefix(error, "line %zu", node->line);
}

static size_t problem_line(const struct reader *reader)
{
    if (reader->parser.error != YAML_READER_ERROR)
        return reader->parser.problem_mark.line + 1;
    size_t line = 1;
    for (size_t i = 0; i < MIN(reader->parser.problem_offset, reader->text.len); i++)
        line += reader->text.ptr[i] == '\n';
    return line;
}

static bool advance(struct reader *reader)
{
    yaml_event_delete(&reader->event);
    if (yaml_parser_parse(&reader->parser, &reader->event))
        return true;
    return fail(reader->error, "line %zu: not valid YAML: %s", problem_line(reader),
                reader->parser.problem ? reader->parser.problem : "out of memory");
}

static bool read_scalar(struct reader *reader, struct node *node)
{
    struct span text = {(const char *)reader->event.data.scalar.value, reader->event.data.scalar.length};
    struct span tag = span_of((const char *)reader->event.data.scalar.tag);
    AUTO_BUF struct buf decoded = {.secret = true};
    if (reader->as_kubectl && span_is(tag, "tag:yaml.org,2002:binary")) {
        if (!base64_decode(text, &decoded))
            return node_fail(node, reader->error, "a !!binary value must be base64");
        text = buf_span(&decoded);
    }
    node->is_plain = reader->event.data.scalar.plain_implicit || span_is(tag, "tag:yaml.org,2002:merge");
    if (span_has(text, '\0'))
        return node_fail(node, reader->error, "a string holds a NUL");
    bool null = reader->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                (text.len == 0 || span_is(text, "~") || span_equal_fold(text, SPAN("null")));
    node->kind = null ? NODE_NULL : NODE_SCALAR;
    node->text = arena_string(reader->arena, text);
    return node->text || fail_memory(reader->error);
}

static bool check_keys(const struct reader *reader, const struct node *map)
{
    if (map->count / 2 > MAP_KEY_LIMIT)
        return node_fail(map, reader->error, "a mapping has more than %d keys", MAP_KEY_LIMIT);
    for (size_t i = 0; i < map->count; i += 2) {
        const struct node *key = map->items[i];
        if (!key->text)
            return node_fail(key, reader->error, "a key must be a string; quote text that holds braces");
        for (size_t j = 0; !reader->as_kubectl && j < i; j += 2)
            if (strcmp(map->items[j]->text, key->text) == 0)
                return node_fail(key, reader->error, "the key \"%s\" is already on line %zu", key->text,
                                 map->items[j]->line);
    }
    return true;
}

// `pair` is a key and its value. `map` has room for MAP_KEY_LIMIT of them.
static bool set_key(struct node *map, const struct node *const *pair, struct error *error)
{
    size_t i = 0;
    while (i < map->count && strcmp(map->items[i]->text, pair[0]->text) != 0)
        i += 2;
    if (i / 2 == MAP_KEY_LIMIT)
        return node_fail(map, error, "a mapping has more than %d keys", MAP_KEY_LIMIT);
    map->items[i] = pair[0];
    map->items[i + 1] = pair[1];
    map->count = MAX(map->count, i + 2);
    return true;
}

// Of a list of mappings, the first wins.
static bool merge(struct node *map, const struct node *value, struct error *error)
{
    bool is_list = value->kind == NODE_LIST;
    for (size_t i = is_list ? value->count : 1; i-- > 0;) {
        const struct node *source = is_list ? value->items[i] : value;
        if (source->kind != NODE_MAP)
            return node_fail(source, error, "<< needs a mapping, or a list of mappings");
        for (size_t j = 0; j < source->count; j += 2)
            if (!set_key(map, &source->items[j], error))
                return false;
    }
    return true;
}

// Leaves each key once, with its last value. For kubectl a merge counts where it stands, so it also replaces
// the keys above it.
static bool settle_keys(struct reader *reader, struct node *map)
{
    const struct node *pairs[2 * MAP_KEY_LIMIT];
    struct node settled = {.line = map->line, .items = pairs};
    for (size_t i = 0; i < map->count; i += 2) {
        bool is_merge = map->items[i]->is_plain && strcmp(map->items[i]->text, "<<") == 0;
        if (!(is_merge ? merge(&settled, map->items[i + 1], reader->error)
                       : set_key(&settled, &map->items[i], reader->error)))
            return false;
    }
    map->count = settled.count;
    map->items = (const struct node **)arena_string(
        reader->arena, (struct span){(const char *)pairs, settled.count * sizeof(const struct node *)});
    return map->items || fail_memory(reader->error);
}

static bool read_node(struct reader *reader, size_t depth, const struct node **result);

// NOLINTNEXTLINE(misc-no-recursion): the depth is limited
static bool read_items(struct reader *reader, size_t depth, struct node *node)
{
    AUTO_BUF struct buf items = {0};
    for (;; node->count++) {
        const struct node *item;
        if (!advance(reader))
            return false;
        if (reader->event.type == YAML_SEQUENCE_END_EVENT || reader->event.type == YAML_MAPPING_END_EVENT)
            break;
        if (!read_node(reader, depth + 1, &item))
            return false;
        buf_add(&items, (struct span){(const char *)&item, sizeof(const struct node *)});
        node->weight += item->weight;
    }
    node->items = (const struct node **)arena_string(reader->arena, buf_span(&items));
    if (items.failed || !node->items)
        return fail_memory(reader->error);
    return node->kind == NODE_LIST ||
           (check_keys(reader, node) && (!reader->as_kubectl || settle_keys(reader, node)));
}

static bool follow_alias(struct reader *reader, const struct node *place, const struct node **result)
{
    const char *name = (const char *)reader->event.data.alias.anchor;
    for (size_t i = reader->anchor_count; i-- > 0;) {
        if (strcmp(reader->anchors[i].name, name) == 0) {
            *result = reader->anchors[i].node;
            reader->weight += (*result)->weight;
            return true;
        }
    }
    return node_fail(place, reader->error, "no anchor is named \"%s\"; quote text that starts with *", name);
}

static const char *anchor_of(const yaml_event_t *event)
{
    if (event->type == YAML_SCALAR_EVENT)
        return (const char *)event->data.scalar.anchor;
    if (event->type == YAML_SEQUENCE_START_EVENT)
        return (const char *)event->data.sequence_start.anchor;
    return (const char *)event->data.mapping_start.anchor;
}

// NOLINTNEXTLINE(misc-no-recursion): the depth is limited
static bool read_node(struct reader *reader, size_t depth, const struct node **result)
{
    struct node *node = arena_alloc(reader->arena, 1, sizeof *node);
    if (!node)
        return fail_memory(reader->error);
    *node = (struct node){.line = reader->event.start_mark.line + 1, .weight = 1};
    *result = node;
    if (depth > reader->depth_limit)
        return node_fail(node, reader->error, "nested more than %zu deep", reader->depth_limit);
    if (++reader->weight > reader->node_limit)
        return node_fail(node, reader->error, "more than %zu values, aliases included", reader->node_limit);
    if (reader->event.type == YAML_ALIAS_EVENT)
        return follow_alias(reader, node, result);

    const char *anchor = anchor_of(&reader->event);
    if (anchor && !(anchor = arena_string(reader->arena, span_of(anchor))))
        return fail_memory(reader->error);
    node->kind = reader->event.type == YAML_MAPPING_START_EVENT ? NODE_MAP : NODE_LIST;
    if (!(reader->event.type == YAML_SCALAR_EVENT ? read_scalar(reader, node)
                                                  : read_items(reader, depth, node)))
        return false;

    // An anchor counts only once its node is whole, which rules out cycles.
    if (anchor && reader->anchor_count == ANCHOR_LIMIT)
        return node_fail(node, reader->error, "more than %d anchors", ANCHOR_LIMIT);
    if (anchor) {
        reader->anchors[reader->anchor_count].name = anchor;
        reader->anchors[reader->anchor_count++].node = node;
    }
    return true;
}

static bool read_stream(struct reader *reader, const struct node **root)
{
    static const struct node empty = {.kind = NODE_NULL, .line = 1};
    *root = reader->as_kubectl ? &empty : NULL;
    while (advance(reader)) {
        const struct node *node;
        if (reader->event.type == YAML_STREAM_END_EVENT)
            return *root || fail(reader->error, "line 1: the file is empty");
        if (reader->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        if (!advance(reader) || !read_node(reader, 1, &node))
            return false;
        if (reader->take) {
            if (!reader->take(reader->context, node, reader->error))
                return false;
            arena_free(reader->arena);
            reader->anchor_count = 0;
            continue;
        }
        if (reader->as_kubectl) {
            *root = node;
            return true;
        }
        if (node->kind != NODE_NULL && *root)
            return node_fail(node, reader->error,
                             "a second document starts here; the file may hold only one");
        if (node->kind != NODE_NULL)
            *root = node;
    }
    return false;
}

static bool parse(struct reader *reader, const struct node **root)
{
    reader->depth_limit = reader->take ? MANIFEST_DEPTH_LIMIT : DOCUMENT_DEPTH_LIMIT;
    reader->node_limit = reader->take ? MANIFEST_NODE_LIMIT : DOCUMENT_NODE_LIMIT;
    if (!yaml_parser_initialize(&reader->parser))
        return fail_memory(reader->error);
    yaml_parser_set_input_string(
        &reader->parser, (const unsigned char *)(reader->text.ptr ? reader->text.ptr : ""), reader->text.len);
    bool ok = read_stream(reader, root);
    yaml_event_delete(&reader->event);
    yaml_parser_delete(&reader->parser);
    return ok;
}

bool document_parse(struct span text, struct arena *arena, const struct node **root, struct error *error)
{
    return parse(&(struct reader){.text = text, .arena = arena, .error = error}, root);
}

bool document_parse_as_kubectl(struct span text, struct arena *arena, const struct node **root,
                               struct error *error)
{
    return parse(&(struct reader){.text = text, .arena = arena, .error = error, .as_kubectl = true}, root);
}

bool document_parse_manifests(struct span text, document_fn *take, void *context, struct error *error)
{
    AUTO_ARENA struct arena arena = {0};
    struct reader reader = {
        .text = text, .arena = &arena, .error = error, .as_kubectl = true, .take = take, .context = context};
    return parse(&reader, &(const struct node *){NULL});
}

const struct node *node_get(const struct node *map, const char *key)
{
    for (size_t i = 0; map && map->kind == NODE_MAP && i < map->count; i += 2)
        if (strcmp(map->items[i]->text, key) == 0)
            return map->items[i + 1]->kind == NODE_NULL ? NULL : map->items[i + 1];
    return NULL;
}

bool node_check_keys(const struct node *map, const char *allowed, struct error *error)
{
    if (map->kind != NODE_MAP)
        return node_fail(map, error, "expected a mapping with keys among: %s", allowed);
    for (size_t i = 0; i < map->count; i += 2) {
        bool known = false;
        for (struct span rest = span_of(allowed); rest.len > 0 && !known;)
            known = span_is(span_trim(span_cut(&rest, ',')), map->items[i]->text);
        if (!known)
            return node_fail(map->items[i], error, "unknown key \"%s\"; the keys here are: %s",
                             map->items[i]->text, allowed);
    }
    return true;
}

bool node_get_string(const struct node *map, const char *key, const char **value, struct error *error)
{
    const struct node *node = node_get(map, key);
    if (node && node->kind != NODE_SCALAR)
        return node_fail(node, error, "%s must be a string; quote text that holds braces", key);
    if (node)
        *value = node->text;
    return true;
}

bool node_get_bool(const struct node *map, const char *key, bool *value, struct error *error)
{
    const struct node *node = node_get(map, key);
    if (!node)
        return true;
    *value = span_equal_fold(span_of(node->text), SPAN("true"));
    return *value || span_equal_fold(span_of(node->text), SPAN("false")) ||
           node_fail(node, error, "%s must be true or false", key);
}

bool node_is_loose_bool(const struct node *node, bool *value)
{
    static const char *yes[] = {"y", "Y", "yes", "Yes", "YES", "on", "On", "ON", "true", "True", "TRUE"};
    static const char *no[] = {"n", "N", "no", "No", "NO", "off", "Off", "OFF", "false", "False", "FALSE"};
    *value = node->is_plain && strings_have(&(struct strings){yes, COUNT_OF(yes)}, span_of(node->text));
    return *value ||
           (node->is_plain && strings_have(&(struct strings){no, COUNT_OF(no)}, span_of(node->text)));
}

bool node_get_loose_bool(const struct node *map, const char *key, bool *value, struct error *error)
{
    const struct node *node = node_get(map, key);
    return (node && node_is_loose_bool(node, value)) || node_get_bool(map, key, value, error);
}

bool node_get_list(const struct node *map, const char *key, const struct node **list, struct error *error)
{
    const struct node *node = node_get(map, key);
    if (node && node->kind != NODE_LIST)
        return node_fail(node, error, "%s must be a list", key);
    if (node)
        *list = node;
    return true;
}

bool node_get_strings(const struct node *map, const char *key, struct arena *arena, struct strings *value,
                      struct error *error)
{
    const struct node *list = NULL;
    if (!node_get_list(map, key, &list, error))
        return false;
    if (!list)
        return true;
    *value = (struct strings){arena_alloc(arena, list->count, sizeof(char *)), list->count};
    if (!value->items)
        return fail_memory(error);
    for (size_t i = 0; i < list->count; i++) {
        if (list->items[i]->kind != NODE_SCALAR)
            return node_fail(list->items[i], error, "each entry of %s must be a string", key);
        value->items[i] = list->items[i]->text;
    }
    return true;
}

bool node_check_kind(const struct node *root, const char *api_version, const char *kind, struct error *error)
{
    const char *const expected[][2] = {{"apiVersion", api_version}, {"kind", kind}};
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        const struct node *node = node_get(root, expected[i][0]);
        if (!node || !span_is(span_of(node->text), expected[i][1]))
            return node_fail(node ? node : root, error, "expected \"%s: %s\"", expected[i][0],
                             expected[i][1]);
    }
    return true;
}

bool strings_have(const struct strings *strings, struct span wanted)
{
    for (size_t i = 0; i < strings->count; i++)
        if (span_is(wanted, strings->items[i]))
            return true;
    return false;
}
