// Socket addresses and base URLs, to and from text.
#pragma once

#include "lib/base/error.h"
#include "lib/base/span.h"

#include <netinet/in.h>
#include <sys/un.h>

#define HOST_SIZE 256

struct address {
    socklen_t len;
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
    };
};

MUST_USE bool address_from_ip(const char *ip, uint16_t port, struct address *address);
MUST_USE bool address_from_path(const char *path, struct address *address);
// "IP:PORT", "[IP]:PORT" for either family, "localhost:PORT", ":PORT" for every address, or "unix:PATH".
MUST_USE bool address_parse(const char *text, struct address *address, struct error *error);
// The IP alone, an IPv4-mapped one as IPv4; "" for a Unix socket.
void address_format_ip(const struct address *address, char out[INET6_ADDRSTRLEN]);
uint16_t address_port(const struct address *address);
bool address_is_loopback(const struct address *address);
// False for loopback, link-local, unspecified and multicast addresses: none of them names another machine.
bool address_is_routable(const struct address *address);

// Splits "HOST", "HOST:PORT" or "[HOST]:PORT"; `port` is left empty if there is none.
MUST_USE bool host_port_split(struct span text, struct span *host, struct span *port);
// An IP address or a DNS name.
bool host_is_valid(struct span host);

struct url {
    bool secure;
    char host[HOST_SIZE]; // without brackets
    uint16_t port;
    char socket_path[sizeof((struct sockaddr_un *)0)->sun_path];
    char path[1024]; // as written: "" or from the first slash on
};

// "https://HOST[:PORT][/PATH]", the same with http, or "unix:PATH" for plain HTTP on a socket.
MUST_USE bool url_parse(const char *text, struct url *url, struct error *error);
