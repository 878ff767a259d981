#include "lib/net/address.h"

#include <arpa/inet.h>
#include <ctype.h>

bool address_from_ip(const char *ip, uint16_t port, struct address *address)
{
    *address =
        (struct address){.len = sizeof address->v4, .v4 = {.sin_family = AF_INET, .sin_port = htons(port)}};
    if (inet_pton(AF_INET, ip, &address->v4.sin_addr) == 1)
        return true;
    *address = (struct address){.len = sizeof address->v6,
                                .v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)}};
    return inet_pton(AF_INET6, ip, &address->v6.sin6_addr) == 1;
}

bool address_from_path(const char *path, struct address *address)
{
    *address = (struct address){.len = sizeof address->local, .local.sun_family = AF_UNIX};
    return path[0] && span_to_string(span_of(path), address->local.sun_path, sizeof address->local.sun_path);
}

bool host_port_split(struct span text, struct span *host, struct span *port)
{
    if (!span_starts_with(text, SPAN("["))) {
        *port = text;
        *host = span_cut(port, ':');
        return !span_has(*port, ':');
    }
    *port = span_skip(text, 1);
    *host = span_cut(port, ']');
    bool well_formed = span_has(text, ']') && (port->len == 0 || port->ptr[0] == ':');
    *port = span_skip(*port, 1);
    return well_formed;
}

bool host_is_valid(struct span host)
{
    char text[HOST_SIZE];
    struct address address;
    if (host.len == 0 || !span_to_string(host, text, sizeof text))
        return false;
    for (size_t i = 0; i < host.len; i++)
        if (!isalnum((unsigned char)text[i]) && !strchr("-._", text[i]))
            return address_from_ip(text, 0, &address);
    return true;
}

static bool parse_socket_path(const char *text, struct address *address, struct error *error)
{
    const char *path = text + strlen(span_starts_with(span_of(text), SPAN("unix:///")) ? "unix://" : "unix:");
    return address_from_path(path, address) ||
           fail(error, "the path of a Unix socket must have 1 to %zu bytes",
                sizeof address->local.sun_path - 1);
}

bool address_parse(const char *text, struct address *address, struct error *error)
{
    if (span_starts_with(span_of(text), SPAN("unix:")))
        return parse_socket_path(text, address, error);

    struct span host, port;
    uint64_t number;
    char ip[INET6_ADDRSTRLEN];
    if (!host_port_split(span_of(text), &host, &port) || !span_to_uint(port, UINT16_MAX, &number))
        return fail(error, "\"%s\" is not an address; write IP:PORT, [IP]:PORT or :PORT", text);
    if (host.len == 0 && text[0] == ':')
        host = SPAN("::");
    if (span_is(host, "localhost"))
        host = SPAN("127.0.0.1");
    if (!span_to_string(host, ip, sizeof ip) || !address_from_ip(ip, (uint16_t)number, address))
        return fail(error, "\"%.*s\" is not an IP address; write IP:PORT, [IP]:PORT or :PORT",
                    SPAN_ARG(host));
    return true;
}

// The four bytes of an IPv4 address, also of one mapped into IPv6; otherwise NULL.
static const uint8_t *ipv4_bytes(const struct address *address)
{
    if (address->any.sa_family == AF_INET)
        return (const uint8_t *)&address->v4.sin_addr;
    bool mapped = address->any.sa_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&address->v6.sin6_addr);
    return mapped ? address->v6.sin6_addr.s6_addr + 12 : NULL;
}

void address_format_ip(const struct address *address, char out[INET6_ADDRSTRLEN])
{
    const uint8_t *v4 = ipv4_bytes(address);
    out[0] = '\0';
    if (v4)
        inet_ntop(AF_INET, v4, out, INET6_ADDRSTRLEN);
    else if (address->any.sa_family == AF_INET6)
        inet_ntop(AF_INET6, &address->v6.sin6_addr, out, INET6_ADDRSTRLEN);
}

uint16_t address_port(const struct address *address)
{
    return ntohs(address->any.sa_family == AF_INET ? address->v4.sin_port : address->v6.sin6_port);
}

bool address_is_loopback(const struct address *address)
{
    const uint8_t *v4 = ipv4_bytes(address);
    return v4 ? v4[0] == 127
              : address->any.sa_family == AF_INET6 && IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

bool address_is_routable(const struct address *address)
{
    const uint8_t *v4 = ipv4_bytes(address);
    if (v4)
        return v4[0] != 0 && v4[0] != 127 && !(v4[0] == 169 && v4[1] == 254) && (v4[0] & 0xf0) != 224 &&
               memcmp(v4, "\xff\xff\xff\xff", 4) != 0;
    const struct in6_addr *v6 = &address->v6.sin6_addr;
    return address->any.sa_family == AF_INET6 && !IN6_IS_ADDR_LOOPBACK(v6) && !IN6_IS_ADDR_UNSPECIFIED(v6) &&
           !IN6_IS_ADDR_V4COMPAT(v6) && !IN6_IS_ADDR_LINKLOCAL(v6) && !IN6_IS_ADDR_MULTICAST(v6);
}

bool url_parse(const char *text, struct url *url, struct error *error)
{
    struct span rest = span_of(text);
    *url = (struct url){.secure = span_starts_with(rest, SPAN("https://"))};
    if (span_starts_with(rest, SPAN("unix:"))) {
        struct address address;
        if (!parse_socket_path(text, &address, error))
            return false;
        memcpy(url->socket_path, address.local.sun_path, sizeof url->socket_path);
        return span_to_string(SPAN("localhost"), url->host, sizeof url->host);
    }
    // The text is not quoted back, because it may hold a password.
    if (!url->secure && !span_starts_with(rest, SPAN("http://")))
        return fail(error, "the URL must start with https://, http:// or unix:");

    rest = span_skip(rest, strlen(url->secure ? "https://" : "http://"));
    struct span authority = span_head(rest, strcspn(rest.ptr, "/"));
    struct span path = span_skip(rest, authority.len);
    struct span host, port;
    uint64_t number = url->secure ? 443 : 80;
    if (span_has(authority, '@') || !host_port_split(authority, &host, &port) || !host_is_valid(host) ||
        !span_to_string(host, url->host, sizeof url->host))
        return fail(error, "the URL has no valid host; write HOST:PORT or [IP]:PORT, without a user name");
    if (port.len > 0 && (!span_to_uint(port, UINT16_MAX, &number) || number == 0))
        return fail(error, "the URL's port must be a number from 1 to 65535");
    url->port = (uint16_t)number;

    for (size_t i = 0; i < path.len; i++)
        if (!isgraph((unsigned char)path.ptr[i]) || path.ptr[i] == '#')
            return fail(error, "the URL's path holds a character that must be percent-encoded");
    return span_to_string(path, url->path, sizeof url->path) ||
           fail(error, "the URL's path is longer than %zu bytes", sizeof url->path - 1);
}
