// kubelet-gate explain: its flags, and the request and the user that report/explain is asked about.
#include "lib/policy/file.h"
#include "tools/cli/commands.h"
#include "tools/cli/input.h"
#include "tools/explain/explanation.h"

#include <ctype.h>

struct explain {
    const char *policy_file, *node_name, *user_name;
    struct strings groups;
    bool json;
    struct api api;
    struct policy *policy;
    struct identity *user;
    struct path path;
    struct match match;
    struct buf request_path;
    struct explanation explanation;
};

// Also takes a whole URL, as pasted from an agent's log.
static struct span path_of(struct span target)
{
    if (span_starts_with(target, SPAN("https://")) || span_starts_with(target, SPAN("http://"))) {
        const char *path = strchr(strstr(target.ptr, "//") + 2, '/');
        target = span_of(path ? path : "/");
    }
    return span_cut(&target, '?');
}

static bool find_route(struct explain *explain, struct span method, struct span path, struct error *error)
{
    struct refusal refusal = {0};
    AUTO_BUF struct buf methods = {0};
    if (!path_parse(&explain->path, path, &refusal))
        return fail(error, "the gate answers %d: %s", outcomes[refusal.outcome].status,
                    refusal.detail ? refusal.detail : "try again");
    explain->match = policy_match(explain->policy, method, &explain->path);
    methods_write(&methods, explain->match.other_methods);
    if (!explain->match.route && methods.len > 0)
        return fail(error, "the gate answers 405: this path takes %s", buf_string(&methods));
    if (!explain->match.route)
        return fail(
            error,
            "the gate answers 404: no route has this path; check its spelling, and that its names are valid");

    struct request_facts *facts = &explain->explanation.facts;
    struct span named = explain->match.named_node;
    if (named.len > 0 && explain->node_name && !span_is(named, explain->node_name))
        return fail(error, "the gate answers 404: the path names another node than --node-name");
    match_write_request_path(&explain->request_path, &explain->match);
    facts->match = &explain->match;
    facts->node = named.len > 0 ? named : span_of(explain->node_name);
    facts->request_path = buf_span(&explain->request_path);
    return !explain->request_path.failed || fail_memory(error);
}

// With the groups that a service account's token would bring.
static bool make_user(struct explain *explain, struct error *error)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf group = {0};
    struct span namespace, name;
    struct strings groups = {arena_alloc(&arena, explain->groups.count + 2, sizeof(char *)), 0};
    for (; groups.items && groups.count < explain->groups.count; groups.count++)
        groups.items[groups.count] = explain->groups.items[groups.count];
    if (groups.items && split_service_account(span_of(explain->user_name), &namespace, &name)) {
        buf_printf(&group, "system:serviceaccounts:%.*s", SPAN_ARG(namespace));
        groups.items[groups.count++] = "system:serviceaccounts";
        groups.items[groups.count++] = buf_string(&group);
    }
    if (!groups.items || group.failed)
        return fail_memory(error);
    explain->explanation.user = explain->user = identity_new(explain->user_name, &groups);
    return explain->user || fail(error, "--as-group: give UTF-8 names of at most 64 KiB in all");
}

static bool check_usage(const struct command_line *line, const struct explain *explain, char *method,
                        size_t size, struct error *error)
{
    if (line->arguments.count != 2 ||
        !span_starts_with(path_of(span_of(line->arguments.items[1])), SPAN("/")))
        return fail(error, "give a method and a path, such as GET /pods");
    snprintf(method, size, "%s", line->arguments.items[0]);
    for (char *letter = method; *letter; letter++)
        *letter = (char)toupper((unsigned char)*letter);
    if (method_bit(span_of(method)) == 0)
        return fail(error, "\"%s\" is not an HTTP method, such as GET or POST", line->arguments.items[0]);
    if (explain->node_name && !is_dns_subdomain(span_of(explain->node_name)))
        return fail(error, "--node-name: \"%s\" is not a node's name", explain->node_name);
    if (flag_was_given(line, "as") && !rights_can_name(span_of(explain->user_name)))
        return fail(error, "--as: give a UTF-8 name of at most 1 KiB");
    return explain->user_name || (explain->groups.count == 0 && !explain->explanation.facts.own_node) ||
           fail(error, "--as-group and --own-node need --as");
}

static int run_explain(const struct command_line *line, struct explain *explain)
{
    struct explanation *explanation = &explain->explanation;
    struct error error;
    char method[16];
    if (!check_usage(line, explain, method, sizeof method, &error))
        return usage_error(line->name, "%s", error.text);
    if (!(explain->policy = policy_read(explain->policy_file, NULL, &error)) ||
        !find_route(explain, span_of(method), path_of(span_of(line->arguments.items[1])), &error))
        return report_failure(&error);
    if (explain->user_name && explain->match.route->node_scoped && explanation->facts.node.len == 0)
        return usage_error(line->name,
                           "--as needs --node-name here, since rights can differ from node to node");
    if (explain->user_name && (!make_user(explain, &error) || !api_open(&explain->api, &error) ||
                               !explanation_ask(explanation, &explain->api, &error)))
        return report_failure(&error);
    if (!(explain->json ? explanation_print_json : explanation_print)(stdout, explanation))
        return report_failure(&(struct error){"out of memory"});
    return !explain->user || explanation->decision.verdict == VERDICT_ALLOW ? EXIT_OK : EXIT_FAILED;
}

int command_explain(int argc, char **argv)
{
    struct explain explain = {0};
    struct request_facts *facts = &explain.explanation.facts;
    const char *output = NULL;
    struct flag flags[] = {
        OUTPUT_FLAG(output, "text"),
        {"as", .kind = FLAG_STRING, .value = &explain.user_name, .placeholder = "USER",
         .help = "Ask the cluster about this user, such as system:serviceaccount:monitoring:agent."},
        {"as-group", .kind = FLAG_LIST, .value = &explain.groups, .placeholder = "GROUPS",
         .help = "The user's groups. A service account's are implied."},
        {"node-name", .kind = FLAG_STRING, .value = &explain.node_name, .placeholder = "NAME",
         .help = "The node that is called."},
        {"own-node", .kind = FLAG_BOOL, .value = &facts->own_node,
         .help = "The user's token is bound to that node, as a pod's is to its own, so that " OWN_NODE_NAME
                 " counts."},
        {"legacy-nodes-proxy", .kind = FLAG_BOOL, .value = &facts->legacy,
         .help = "Decide as a gate with this flag does."},
        POLICY_FLAG(explain.policy_file),
        CLUSTER_FLAGS(explain.api),
    };
    struct command_line line = {
        "explain", "METHOD PATH",
        "Show a request's route and the grants that would allow it. With --as, also ask the cluster about\n"
        "each grant, and print the RBAC that would fix a refusal. Exits with 1 if the gate would refuse.\n",
        flags, .flag_count = COUNT_OF(flags)};
    int exit_code;
    if (flags_parse(&line, argc, argv, &exit_code) &&
        choose_output(&line, output, "text", &explain.json, &exit_code))
        exit_code = run_explain(&line, &explain);
    api_close(&explain.api);
    rights_free(&explain.explanation.fix);
    buf_free(&explain.request_path);
    path_free(&explain.path);
    identity_unref(explain.user);
    policy_unref(explain.policy);
    arena_free(&line.arena);
    return exit_code;
}
