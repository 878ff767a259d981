// kubelet-gate rbac scan: its flags, and the tables of what scan/ finds.
#include "lib/policy/file.h"
#include "tools/cli/commands.h"
#include "tools/cli/input.h"
#include "tools/output/notices.h"
#include "tools/output/sheet.h"
#include "tools/scan/scan.h"

static struct sheet sheet_of(const struct rbac_scan *scan, size_t section)
{
    static const char *const names[SECTION_COUNT][2] = {
        [FINDING_NODES_PROXY] = {"Holders of nodes/proxy", "nodesProxy"},
        [FINDING_BYPASS] = {"Grants that go around the gate, wherever the kubelet's port is reachable",
                            "bypass"},
        [FINDING_INEFFECTIVE] = {"Misspelled or ineffective grants", "ineffective"},
        [FINDING_GATE] = {"The gate's own rights, and rights that work only through it", "gate"},
        [SECTION_BUILT_IN] = {"Built-in subjects", "builtIn"},
        [SECTION_IGNORED] = {"Ignored subjects", "ignored"},
    };
    bool is_apart = section >= FINDING_KINDS;
    return (struct sheet){names[section][0],
                          names[section][1],
                          &scan->sections[section],
                          {
                              {"Subject", "subject", COLUMN_TEXT, FOUND_SUBJECT},
                              {NULL, "subjectKind", COLUMN_TEXT, FOUND_SUBJECT_KIND},
                              {is_apart ? "Kind" : NULL, "kind", COLUMN_TEXT, FOUND_KIND},
                              {"Binding", "binding", COLUMN_TEXT, FOUND_BINDING},
                              {"Role", "role", COLUMN_TEXT, FOUND_ROLE},
                              {NULL, "aggregatedFrom", COLUMN_TEXT, FOUND_SOURCE},
                              {is_apart ? NULL : "Helm release", "helmRelease", COLUMN_TEXT, FOUND_RELEASE},
                              {NULL, "rights", COLUMN_LIST, FOUND_RIGHTS},
                              {NULL, "resourceNames", COLUMN_LIST, FOUND_NODES},
                              {is_apart ? NULL : "Grant", "grant", COLUMN_NOTE, FOUND_GRANT},
                              {is_apart ? NULL : "Effect", "effect", COLUMN_NOTE, FOUND_EFFECT},
                          }};
}

static struct sheet node_accounts_sheet(const struct rbac_scan *scan)
{
    return (struct sheet){"Node accounts, each with rights on its own node only",
                          "nodeAccounts",
                          &scan->node_accounts.namespaces,
                          {
                              {"Namespace", "namespace", COLUMN_TEXT, ACCOUNTS_NAMESPACE},
                              {"Accounts", "accounts", COLUMN_TOTAL, 0},
                          }};
}

static int print_scan(const struct rbac_scan *scan, const struct strings *fail_on, bool json)
{
    struct emitter emitter = {.out = stdout};
    size_t failures = 0;
    for (size_t kind = 0; kind < FINDING_KINDS; kind++)
        failures += strings_have(fail_on, span_of(finding_kind_names[kind])) ? scan->sections[kind].count : 0;
    if (json) {
        emit_map(&emitter, NULL);
        emit_number(&emitter, "findings", failures);
    }
    for (size_t section = 0; section <= SECTION_COUNT; section++) {
        struct sheet sheet = section < SECTION_COUNT ? sheet_of(scan, section) : node_accounts_sheet(scan);
        bool is_shown = section == SECTION_IGNORED ? scan->ignored.count > 0
                                                   : section < SECTION_COUNT || sheet.tally->count > 0;
        if (json) {
            sheet_emit(&emitter, &sheet);
        } else if (is_shown) {
            sheet_print(stdout, &sheet);
            putchar('\n');
        }
    }
    if (json)
        emit_end(&emitter);
    else if (failures == 0)
        puts("No finding fails this scan.");
    else
        printf("%zu finding%s this scan. --fail-on and --ignore choose which count.\n", failures,
               failures == 1 ? " fails" : "s fail");
    print_notices(buf_span(&scan->notices));
    return failures > 0 ? EXIT_FAILED : EXIT_OK;
}

static bool knows_kinds(const struct strings *names)
{
    size_t known = 0;
    for (size_t i = 0; i < names->count; i++)
        for (size_t kind = 0; kind <= FINDING_KINDS; kind++)
            known += strcmp(names->items[i], kind < FINDING_KINDS ? finding_kind_names[kind] : "none") == 0;
    return known == names->count;
}

static bool open_source(const struct command_line *line, struct rbac_scan *scan, struct api *api,
                        struct manifests *manifests, struct error *error)
{
    if (line->arguments.count == 0)
        return api_open(scan->api = api, error);
    return manifests_read(scan->manifests = manifests, &line->arguments, error);
}

int command_rbac_scan(int argc, char **argv)
{
    struct rbac_scan scan = {0};
    struct api api = {0};
    struct manifests manifests = {0};
    struct strings fail_on = {0};
    const char *output = NULL, *policy_file = NULL;
    struct flag flags[] = {
        OUTPUT_FLAG(output, "table"),
        {"fail-on", .kind = FLAG_LIST, .value = &fail_on, .placeholder = "KINDS",
         .initial = "nodes-proxy,bypass,ineffective",
         .help =
             "The kinds of finding that give exit code 1: nodes-proxy, bypass, ineffective, gate, or none."},
        {"ignore", .kind = FLAG_LIST, .value = &scan.ignored, .placeholder = "SUBJECTS",
         .help = "Subjects whose grants you accept, as the scan prints them. They are listed apart."},
        POLICY_FLAG(policy_file),
        CLUSTER_FLAGS(api),
    };
    struct command_line line = {
        "rbac scan", "[FILE...]",
        "List who holds nodes/proxy, who can go around the gate, misspelled grants and the gate's own rights.\n"
        "It changes nothing. Exits with 1 on findings.\n"
        "With no FILE it scans the cluster. A FILE has manifests, such as the output of helm template: a file,\n"
        "a folder, or - for standard input.\n",
        flags, .flag_count = COUNT_OF(flags)};
    struct policy *policy = NULL;
    struct error error;
    int exit_code;
    bool json;
    if (flags_parse(&line, argc, argv, &exit_code) &&
        choose_output(&line, output, "table", &json, &exit_code)) {
        if (!knows_kinds(&fail_on))
            exit_code =
                usage_error(line.name, "--fail-on takes nodes-proxy, bypass, ineffective, gate or none");
        else if (line.arguments.count > 0 && (api.kubeconfig || api.context))
            exit_code = usage_error(line.name, "give either files or a cluster, not both");
        else if ((scan.policy = policy = policy_read(policy_file, NULL, &error)) &&
                 open_source(&line, &scan, &api, &manifests, &error) && rbac_scan_run(&scan, &error))
            exit_code = print_scan(&scan, &fail_on, json);
        else
            exit_code = report_failure(&error);
    }
    api_close(&api);
    manifests_free(&manifests);
    rbac_scan_free(&scan);
    policy_unref(policy);
    arena_free(&line.arena);
    return exit_code;
}
