#include "gate/steer/older.h"

#include "lib/base/log.h"

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <unistd.h>

// The kernel sends no more than this at once.
#define ANSWER_SIZE (32 * KIB)

struct sweep {
    const struct address *kubelet;
    int64_t quiet;
    int lister, closer; // two sockets, so that their answers do not mix
    uint64_t left;
};

static bool ask(int fd, uint16_t type, uint16_t flags, const struct inet_diag_req_v2 *request)
{
    const struct {
        struct nlmsghdr head;
        struct inet_diag_req_v2 request;
    } message = {{.nlmsg_len = sizeof message, .nlmsg_type = type, .nlmsg_flags = NLM_F_REQUEST | flags},
                 *request};
    return send(fd, &message, sizeof message, 0) == (ssize_t)sizeof message;
}

static bool destroy(const struct sweep *sweep, const struct inet_diag_msg *connection)
{
    const struct inet_diag_req_v2 request = {connection->idiag_family, IPPROTO_TCP, .id = connection->id};
    struct {
        struct nlmsghdr head;
        struct nlmsgerr result;
    } answer;
    bool answered = ask(sweep->closer, SOCK_DESTROY, NLM_F_ACK, &request) &&
                    recv(sweep->closer, &answer, sizeof answer, 0) == (ssize_t)sizeof answer;
    int problem = answered ? -answer.result.error : errno;
    if (problem != 0 && problem != ENOENT)
        log_often("cannot close an older connection to the kubelet: %s", strerror(problem));
    return problem == 0 || problem == ENOENT;
}

static struct address address_of(uint8_t family, const uint32_t ip[4])
{
    struct address address = {.any.sa_family = family};
    if (family == AF_INET)
        address.v4.sin_addr.s_addr = ip[0];
    else
        memcpy(&address.v6.sin6_addr, ip, sizeof address.v6.sin6_addr);
    return address;
}

static bool is_a_gates(const struct sweep *sweep, const struct inet_diag_msg *connection)
{
    const struct address local = address_of(connection->idiag_family, connection->id.idiag_src);
    const struct address peer = address_of(connection->idiag_family, connection->id.idiag_dst);
    char dialled[INET6_ADDRSTRLEN], local_ip[INET6_ADDRSTRLEN], peer_ip[INET6_ADDRSTRLEN];
    address_format_ip(sweep->kubelet, dialled);
    address_format_ip(&local, local_ip);
    address_format_ip(&peer, peer_ip);
    return strcmp(local_ip, dialled) == 0 && (address_is_loopback(&local) || strcmp(peer_ip, dialled) == 0);
}

static int64_t quiet_for(struct nlmsghdr *message)
{
    struct rtattr *attribute = (struct rtattr *)((struct inet_diag_msg *)NLMSG_DATA(message) + 1);
    int left = (int)NLMSG_PAYLOAD(message, sizeof(struct inet_diag_msg));
    for (; RTA_OK(attribute, left); attribute = RTA_NEXT(attribute, left)) {
        struct tcp_info info = {0};
        if (attribute->rta_type != INET_DIAG_INFO)
            continue;
        memcpy(&info, RTA_DATA(attribute), MIN(sizeof info, RTA_PAYLOAD(attribute)));
        return MIN(info.tcpi_last_data_recv, info.tcpi_last_data_sent);
    }
    return 0;
}

static bool sweep_family(struct sweep *sweep, uint8_t family)
{
    const struct inet_diag_req_v2 request = {
        .sdiag_family = family,
        .sdiag_protocol = IPPROTO_TCP,
        .idiag_ext = 1U << (INET_DIAG_INFO - 1),
        .idiag_states = 1U << TCP_ESTABLISHED | 1U << TCP_CLOSE_WAIT,
        .id.idiag_sport = htons(address_port(sweep->kubelet)),
    };
    static _Alignas(struct nlmsghdr) char answer[ANSWER_SIZE];
    if (!ask(sweep->lister, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, &request))
        return false;
    for (ssize_t left; (left = recv(sweep->lister, answer, sizeof answer, 0)) > 0;) {
        for (struct nlmsghdr *each = (void *)answer; NLMSG_OK(each, left); each = NLMSG_NEXT(each, left)) {
            const struct inet_diag_msg *connection = NLMSG_DATA(each);
            if (each->nlmsg_type != SOCK_DIAG_BY_FAMILY)
                return each->nlmsg_type == NLMSG_DONE;
            if (connection->id.idiag_sport == request.id.idiag_sport && !is_a_gates(sweep, connection))
                sweep->left += quiet_for(each) < sweep->quiet || !destroy(sweep, connection);
        }
    }
    return false;
}

uint64_t older_connections_close(const struct address *kubelet, int64_t quiet)
{
    struct sweep sweep = {
        .kubelet = kubelet,
        .quiet = quiet,
        .lister = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG),
        .closer = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG),
    };
    if (!sweep_family(&sweep, AF_INET) || !sweep_family(&sweep, AF_INET6))
        log_often("cannot list the kubelet's older connections; the kernel may lack tcp_diag");
    if (sweep.lister >= 0)
        close(sweep.lister);
    if (sweep.closer >= 0)
        close(sweep.closer);
    return sweep.left;
}
