#include "gate/steer/rules.h"

#include "gate/steer/nftables.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/netlink.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define TABLE "inet kubelet_gate"
// Adding it first makes this succeed whether or not the table is there.
#define REMOVE_TABLE "add table " TABLE "\ndelete table " TABLE "\n"
#define FLUSH_LEASE "flush set " TABLE " lease\n"
#define OPENING "tcp flags & (syn | ack) == syn"

// Every rule that steers or refuses asks for the port in `lease`, so the table does nothing once that has
// run out.
//
// The translation changes the port alone, and so keeps the caller's address and works on every device. It
// comes before kube-proxy's and the CNI's. The refusals come after theirs and after IPVS, so that a Service
// which leads to the kubelet's port is no way around the gate.
// clang-format off
static const char table[] =
    "table " TABLE " {\n"
    // Not "type inet_service": nftables 1.1 stores that in a way on which a node's older nft crashes.
    "  set lease { typeof tcp dport; flags timeout; }\n"
    "  chain steer {\n"
    "%s"
    "  }\n"
    "  chain arriving {\n"
    "    type nat hook prerouting priority -110\n"
    "    tcp dport @lease " OPENING " fib daddr type local jump steer\n"
    "  }\n"
    "  chain leaving {\n"
    "    type nat hook output priority -110\n"
    "    tcp dport $kubelet meta skuid 0 meta skgid $gates accept\n"
    "    tcp dport @lease " OPENING " fib daddr type local jump steer\n"
    "  }\n"
    "  chain refuse {\n"
    "    tcp dport @lease %s reject with tcp reset\n"
    "  }\n"
    // Every packet to or from the node passes these two, so their rules start with the cheapest test.
    "  chain from_outside {\n"
    "    type filter hook input priority 200\n"
    "    th dport $kubelet meta iiftype != loopback jump refuse\n"
    "  }\n"
    "  chain from_this_host {\n"
    "    type filter hook output priority 200\n"
    "    th dport $kubelet fib daddr type local jump unless_a_gate\n"
    // Whoever takes the port of a gate that has died gets none of its callers.
    "    th sport $gate ct status dnat meta l4proto 6 meta skgid != $gates drop\n"
    "  }\n"
    // What remains of a socket that was closed has no owner, and passes.
    "  chain unless_a_gate {\n"
    "    meta skuid != 0 jump refuse\n"
    "    meta skgid != $gates jump refuse\n"
    "  }\n"
    "}\n";
// clang-format on

static struct nftables library;

struct rules {
    struct nft_ctx *nft;
};

// What the library prints is kept until it is taken.
static bool run(struct rules *rules, const char *commands, struct error *error)
{
    if (library.run_cmd_from_buffer(rules->nft, commands) == 0)
        return true;
    struct span said = span_of(library.ctx_get_error_buffer(rules->nft));
    return fail(error, "nftables: %.*s", SPAN_ARG(span_cut(&said, '\n')));
}

struct rules *rules_new(struct error *error)
{
    if (!nftables_load(&library, error))
        return NULL;
    // The library ends the process if it cannot have this socket.
    int trial = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER);
    if (trial < 0) {
        error_set(error, "nftables: %s", strerror(errno));
        return NULL;
    }
    close(trial);
    struct rules *rules = calloc(1, sizeof *rules);
    if (!rules || !(rules->nft = library.ctx_new(NFT_CTX_DEFAULT)) ||
        library.ctx_buffer_output(rules->nft) != 0 || library.ctx_buffer_error(rules->nft) != 0) {
        error_set(error, "out of memory");
        rules_free(rules);
        return NULL;
    }
    library.ctx_output_set_flags(rules->nft, NFT_CTX_OUTPUT_STATELESS | NFT_CTX_OUTPUT_NUMERIC_ALL);
    return rules;
}

void rules_free(struct rules *rules)
{
    if (rules && rules->nft)
        library.ctx_free(rules->nft);
    free(rules);
}

static void write_lease(struct buf *out, const struct steering *steering, int64_t lease)
{
    const uint16_t ports[] = {steering->kubelet_port, steering->admin_port};
    for (size_t i = 0; i < COUNT_OF(ports); i++) {
        buf_printf(out, "add element " TABLE " lease { %u", ports[i]);
        if (lease > 0)
            buf_printf(out, " timeout %" PRId64 "s%" PRId64 "ms", lease / 1000, lease % 1000);
        buf_add_text(out, " }\n");
    }
}

bool rules_write(struct rules *rules, const struct steering *steering, int64_t lease, struct error *error)
{
    AUTO_BUF struct buf steer = {0};
    AUTO_BUF struct buf commands = {0};
    if (steering->gate_port)
        buf_add_text(&steer, "    tcp dport $kubelet dnat to :$gate\n");
    // So the gate's metrics are in one place, whichever pair of ports it has.
    if (steering->gate_port && steering->gate_admin_port != steering->admin_port)
        buf_printf(&steer, "    tcp dport %u dnat to :%u\n", steering->admin_port, steering->gate_admin_port);
    buf_printf(&commands, "redefine kubelet = %u\nredefine gate = %u\nredefine gates = %u\n" REMOVE_TABLE,
               steering->kubelet_port, steering->gate_port, steering->group);
    buf_printf(&commands, table, buf_string(&steer), steering->cuts_older ? "" : OPENING);
    write_lease(&commands, steering, lease);
    return steer.failed || commands.failed ? fail_memory(error) : run(rules, buf_string(&commands), error);
}

bool rules_renew(struct rules *rules, const struct steering *steering, int64_t lease, struct error *error)
{
    AUTO_BUF struct buf commands = {0};
    buf_add_text(&commands, FLUSH_LEASE);
    write_lease(&commands, steering, lease);
    return commands.failed ? fail_memory(error) : run(rules, buf_string(&commands), error);
}

bool rules_end_lease(struct rules *rules, struct error *error)
{
    return run(rules, FLUSH_LEASE, error);
}

bool rules_remove(struct rules *rules, struct error *error)
{
    return run(rules, REMOVE_TABLE, error);
}

void rules_list(struct rules *rules, struct listing *listing)
{
    struct error ignored;
    bool exists = run(rules, "list table " TABLE, &ignored);
    struct span rest = span_of(library.ctx_get_output_buffer(rules->nft));
    size_t elements = 0;
    bool in_elements = false; // which some versions spread over several lines
    buf_clear(&listing->text);
    while (exists && rest.len > 0) {
        struct span line = span_trim(span_cut(&rest, '\n'));
        in_elements |= span_starts_with(line, SPAN("elements = {"));
        if (in_elements)
            elements += span_has(line, ',') + span_has(line, '}');
        else
            buf_printf(&listing->text, "%.*s\n", SPAN_ARG(line));
        in_elements &= !span_has(line, '}');
    }
    listing->has_lease = elements == 2;
}
