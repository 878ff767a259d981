#include "lib/kube/kubeconfig.h"

#include "lib/base/base64.h"

// A part of one of the files.
struct section {
    const struct node *node;
    const char *file;
};

struct reader {
    struct section roots[KUBECONFIG_FILE_LIMIT]; // each file as a whole
    size_t count;
    struct arena *arena;
    struct error *error;
};

const char *kubeconfig_resolve_path(const char *file, const char *path, struct arena *arena)
{
    if (path[0] == '/')
        return path;
    AUTO_BUF struct buf joined = {0};
    struct span folder = file_folder(file);
    buf_printf(&joined, "%.*s/%s", SPAN_ARG(folder), path);
    return joined.failed ? NULL : arena_string(arena, buf_span(&joined));
}

// As in client-go, an empty string is the same as none.
static bool get_text(const struct node *map, const char *key, const char **text, struct error *error)
{
    *text = NULL;
    if (!node_get_string(map, key, text, error))
        return false;
    if (*text && !(*text)[0])
        *text = NULL;
    return true;
}

// Looks in `lists` ("clusters") for the entry called `name`, and gives its `member` ("cluster").
static bool find_named(const struct reader *reader, const char *lists, const char *member, const char *name,
                       struct section *found)
{
    for (size_t i = 0; i < reader->count; i++) {
        const struct node *list = NULL;
        if (!node_get_list(reader->roots[i].node, lists, &list, reader->error))
            return fail_in(reader->error, "%s", reader->roots[i].file);
        for (size_t j = 0; list && j < list->count; j++) {
            const struct node *entry_name = node_get(list->items[j], "name");
            if (!entry_name || !span_is(span_of(entry_name->text), name))
                continue;
            *found = (struct section){node_get(list->items[j], member), reader->roots[i].file};
            return !found->node || found->node->kind == NODE_MAP ||
                   fail(reader->error, "%s: line %zu: %s must be a mapping", found->file, found->node->line,
                        member);
        }
    }
    return fail(reader->error, "%s: %s has no entry named \"%s\"; add one, or correct the name",
                reader->roots[0].file, lists, name);
}

static bool decode_data(const struct reader *reader, const struct node *node, const char *key,
                        struct file_or_text *source)
{
    AUTO_BUF struct buf bytes = {.secret = true};
    if (!base64_decode(span_of(node->text), &bytes) || bytes.len == 0)
        return node_fail(node, reader->error, "%s must be PEM text in base64", key);
    *source = (struct file_or_text){.text = {arena_string(reader->arena, buf_span(&bytes)), bytes.len},
                                    .origin = key};
    return source->text.ptr || fail_memory(reader->error);
}

static bool read_path(const struct reader *reader, struct section section, const char *key,
                      struct file_or_text *source)
{
    const char *path;
    if (!get_text(section.node, key, &path, reader->error))
        return false;
    if (path)
        *source = (struct file_or_text){.path = kubeconfig_resolve_path(section.file, path, reader->arena),
                                        .origin = key};
    return !path || source->path || fail_memory(reader->error);
}

static bool read_pem(const struct reader *reader, struct section section, const char *key,
                     const char *data_key, struct file_or_text *source)
{
    const char *data;
    if (!read_path(reader, section, key, source) || !get_text(section.node, data_key, &data, reader->error))
        return false;
    if (data && source->path)
        return node_fail(section.node, reader->error, "give %s or %s, not both", key, data_key);
    return !data || decode_data(reader, node_get(section.node, data_key), data_key, source);
}

// Passing over one of these would connect in another way, or as someone else, than the file says.
static bool refuse_unsupported(const struct node *map, const char *keys, struct error *error)
{
    for (struct span rest = span_of(keys); rest.len > 0;) {
        char key[32];
        const struct node *node =
            span_to_string(span_cut(&rest, ' '), key, sizeof key) ? node_get(map, key) : NULL;
        if (node && (node->count > 0 || span_of(node->text).len > 0))
            return node_fail(node, error, "%s is not supported; remove it", key);
    }
    return true;
}

static bool read_cluster(const struct reader *reader, struct section cluster, struct remote_config *config)
{
    struct error *error = reader->error;
    const char *server;
    if (!get_text(cluster.node, "server", &server, error))
        return false;
    if (!server)
        return fail(error, "the context's cluster has no server; add one");
    if (!url_parse(server, &config->url, error))
        return fail_in(error, "line %zu: server", node_get(cluster.node, "server")->line);
    if (!get_text(cluster.node, "tls-server-name", &config->server_name, error) ||
        !node_get_loose_bool(cluster.node, "insecure-skip-tls-verify", &config->skip_verification, error) ||
        !read_pem(reader, cluster, "certificate-authority", "certificate-authority-data", &config->ca) ||
        !refuse_unsupported(cluster.node, "proxy-url", error))
        return false;
    if (config->server_name && !host_is_valid(span_of(config->server_name)))
        return node_fail(cluster.node, error, "tls-server-name must be a host name or an IP address");
    return !(config->skip_verification && file_or_text_is_set(&config->ca)) ||
           node_fail(cluster.node, error,
                     "give a certificate authority or insecure-skip-tls-verify, not both");
}

static bool read_user(const struct reader *reader, struct section user, struct kubeconfig *result)
{
    struct remote_config *config = &result->remote;
    const char *token;
    if (!get_text(user.node, "token", &token, reader->error))
        return false;
    config->token = (struct file_or_text){.text = span_of(token), .origin = "token"};
    if (!read_path(reader, user, "tokenFile", &config->token) ||
        !read_pem(reader, user, "client-certificate", "client-certificate-data", &config->certificate) ||
        !read_pem(reader, user, "client-key", "client-key-data", &config->key) ||
        !refuse_unsupported(user.node, "username password auth-provider as as-uid as-groups as-user-extra",
                            reader->error))
        return false;
    if (file_or_text_is_set(&config->certificate) != file_or_text_is_set(&config->key))
        return fail(reader->error, "the context's user needs a client certificate and its key, or neither");
    if (!file_or_text_is_set(&config->token) && !file_or_text_is_set(&config->certificate)) {
        result->exec = node_get(user.node, "exec");
        result->exec_file = user.file;
    }
    return true;
}

static bool read_context(const struct reader *reader, const char *name, struct kubeconfig *result)
{
    struct error *error = reader->error;
    for (size_t i = 0; !name && i < reader->count; i++)
        if (!get_text(reader->roots[i].node, "current-context", &name, error))
            return fail_in(error, "%s", reader->roots[i].file);
    if (!name)
        return fail(error, "%s: there is no current-context; set one", reader->roots[0].file);

    struct section context, cluster, user = {0};
    const char *cluster_name, *user_name;
    if (!find_named(reader, "contexts", "context", name, &context))
        return false;
    if (!get_text(context.node, "cluster", &cluster_name, error) ||
        !get_text(context.node, "user", &user_name, error))
        return fail_in(error, "%s", context.file);
    if (!cluster_name)
        return fail(error, "%s: the context \"%s\" names no cluster; add one", context.file, name);
    if (!find_named(reader, "clusters", "cluster", cluster_name, &cluster) ||
        (user_name && !find_named(reader, "users", "user", user_name, &user)))
        return false;

    *result = (struct kubeconfig){.cluster = cluster.node};
    if (!read_cluster(reader, cluster, &result->remote))
        return fail_in(error, "%s", cluster.file);
    return !user.node || read_user(reader, user, result) || fail_in(error, "%s", user.file);
}

static bool add_file(struct reader *reader, struct span text, const char *path)
{
    struct section *root = &reader->roots[reader->count++];
    root->file = path;
    if (!document_parse_as_kubectl(text, reader->arena, &root->node, reader->error))
        return fail_in(reader->error, "%s", path);
    return root->node->kind == NODE_MAP || root->node->kind == NODE_NULL ||
           fail(reader->error, "%s: this is not a kubeconfig", path);
}

bool kubeconfig_parse(struct span text, const char *path, const char *context, struct arena *arena,
                      struct kubeconfig *result, struct error *error)
{
    struct reader reader = {.arena = arena, .error = error};
    return add_file(&reader, text, path) && read_context(&reader, context, result);
}

bool kubeconfig_load(const struct kubeconfig_choice *choice, struct arena *arena, struct file_set *files,
                     struct kubeconfig *result, struct error *error)
{
    struct reader reader = {.arena = arena, .error = error};
    AUTO_BUF struct buf text = {.secret = true};
    if (choice->paths.count == 0 || choice->paths.count > KUBECONFIG_FILE_LIMIT)
        return fail(error, "give 1 to %d kubeconfig files", KUBECONFIG_FILE_LIMIT);
    for (size_t i = 0; i < choice->paths.count; i++)
        if (!file_read(choice->paths.items[i], files, &text, error) ||
            !add_file(&reader, buf_span(&text), choice->paths.items[i]))
            return false;
    return read_context(&reader, choice->context, result);
}
