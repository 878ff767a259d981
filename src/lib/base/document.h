// A YAML, KYAML or JSON file as a tree that remembers its lines. Every error starts with "line N: ".
// The tree and its strings belong to the arena that the caller gives.
#pragma once

#include "lib/base/arena.h"
#include "lib/base/error.h"

#define DOCUMENT_DEPTH_LIMIT 32
#define DOCUMENT_NODE_LIMIT 200000 // counted with every alias expanded
// The schemas of custom resources are deep and large.
#define MANIFEST_DEPTH_LIMIT 128
#define MANIFEST_NODE_LIMIT 5000000

enum node_kind {
    NODE_NULL,
    NODE_SCALAR,
    NODE_LIST,
    NODE_MAP,
};

struct node {
    enum node_kind kind;
    size_t line;
    const char *text;          // of a scalar; never holds a NUL
    bool is_plain;             // a scalar without quotes or a tag, which may mean a number or a boolean
    const struct node **items; // of a list; of a map, keys and values in turn
    size_t count;              // of `items`
    size_t weight;             // this node and all below it
};

struct strings {
    const char **items;
    size_t count;
};

// For policies, where a slip must not pass unseen: refuses an empty file, a second document and a repeated
// key. A merge key (<<) is a key like any other.
MUST_USE bool document_parse(struct span text, struct arena *arena, const struct node **root,
                             struct error *error);
// Reads only the first document, applies merge keys, and lets the last setting of a key win. An empty file
// gives a null node.
MUST_USE bool document_parse_as_kubectl(struct span text, struct arena *arena, const struct node **root,
                                        struct error *error);
// Reads as the last does, but every document. `root` is valid during the call only.
typedef bool document_fn(void *context, const struct node *root, struct error *error);
MUST_USE bool document_parse_manifests(struct span text, document_fn *take, void *context,
                                       struct error *error);

void node_set_error(const struct node *node, struct error *error, const char *format, ...) PRINTF_LIKE(3);
#define node_fail(node, error, ...) (node_set_error(node, error, __VA_ARGS__), false)

// NULL if `map` is NULL or no map, lacks the key, or holds null there.
const struct node *node_get(const struct node *map, const char *key);
// Requires a map whose keys are all among `allowed`, which is separated by ", ".
MUST_USE bool node_check_keys(const struct node *map, const char *allowed, struct error *error);

// Each leaves its output alone when the key is absent, and fails when the value is of another type.
MUST_USE bool node_get_string(const struct node *map, const char *key, const char **value,
                              struct error *error);
MUST_USE bool node_get_bool(const struct node *map, const char *key, bool *value, struct error *error);
// As node_get_bool, and also takes YAML 1.1's yes, no, on and off, as kubectl does.
MUST_USE bool node_get_loose_bool(const struct node *map, const char *key, bool *value, struct error *error);
MUST_USE bool node_get_list(const struct node *map, const char *key, const struct node **list,
                            struct error *error);
MUST_USE bool node_get_strings(const struct node *map, const char *key, struct arena *arena,
                               struct strings *value, struct error *error);

// Whether YAML 1.1 reads the node as a boolean, and if so as which.
bool node_is_loose_bool(const struct node *node, bool *value);

// Requires `apiVersion` and `kind` to be the given ones.
MUST_USE bool node_check_kind(const struct node *root, const char *api_version, const char *kind,
                              struct error *error);

bool strings_have(const struct strings *strings, struct span wanted);
