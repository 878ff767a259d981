#include "lib/net/chain_names.h"

#include "lib/base/span.h"
#include "lib/net/chain_problem.h"

#include <arpa/inet.h>
#include <ctype.h>

// Names times constraints, for one issuer. It is Go's limit.
#define COMPARISON_LIMIT 250000
#define IPV4_SIZE sizeof(struct in_addr)
#define IPV6_SIZE sizeof(struct in6_addr)

static bool is_known_kind(const GENERAL_NAME *name)
{
    return name->type == GEN_DNS || name->type == GEN_IPADD || name->type == GEN_EMAIL ||
           name->type == GEN_URI;
}

// Only for the known kinds, which are all strings.
static struct span bytes_of(const GENERAL_NAME *name)
{
    const ASN1_STRING *string = GENERAL_NAME_get0_value(name, NULL);
    return (struct span){(const char *)ASN1_STRING_get0_data(string), (size_t)ASN1_STRING_length(string)};
}

// Visible characters, and no empty label.
static bool is_domain(struct span name)
{
    for (size_t i = 0; i < name.len; i++)
        if (!isgraph((unsigned char)name.ptr[i]))
            return false;
    return !span_starts_with(name, SPAN(".")) && !span_ends_with(name, SPAN(".")) &&
           !span_contains(name, SPAN(".."));
}

static struct span without_first_label(struct span name)
{
    span_cut(&name, '.');
    return name;
}

// Matching a host

// The bytes of an IP address, or none if `text` is not one.
static struct span parse_ip(const char *text, char bytes[IPV6_SIZE])
{
    if (inet_pton(AF_INET, text, bytes) == 1)
        return (struct span){bytes, IPV4_SIZE};
    return (struct span){bytes, inet_pton(AF_INET6, text, bytes) == 1 ? IPV6_SIZE : 0};
}

// ::ffff:10.0.0.1 is 10.0.0.1.
static struct span unmapped(struct span ip)
{
    struct span prefix = SPAN("\0\0\0\0\0\0\0\0\0\0\xff\xff");
    return ip.len == IPV6_SIZE && span_starts_with(ip, prefix) ? span_skip(ip, prefix.len) : ip;
}

// A wildcard is the whole first label, and stands for exactly one.
static bool matches_host(struct span pattern, struct span host, bool allow_wildcard)
{
    if (span_ends_with(host, SPAN(".")) && !span_ends_with(pattern, SPAN(".")))
        host.len--;
    if (allow_wildcard && span_starts_with(pattern, SPAN("*.")) && is_domain(pattern) && is_domain(host))
        return span_equal_fold(without_first_label(pattern), without_first_label(host));
    return host.len > 0 && span_equal_fold(pattern, host);
}

bool certificate_names_host(const X509 *certificate, const char *host, bool allow_wildcard)
{
    char ip_bytes[IPV6_SIZE];
    struct span ip = unmapped(parse_ip(host, ip_bytes));
    GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
    bool found = false;
    for (int i = 0; !found && i < sk_GENERAL_NAME_num(names); i++) {
        const GENERAL_NAME *name = sk_GENERAL_NAME_value(names, i);
        found = ip.len > 0
                    ? name->type == GEN_IPADD && span_equal(unmapped(bytes_of(name)), ip)
                    : name->type == GEN_DNS && matches_host(bytes_of(name), span_of(host), allow_wildcard);
    }
    GENERAL_NAMES_free(names);
    return found;
}

// Form

static struct span before(struct span text, char end)
{
    return span_cut(&text, end);
}

// The host in scheme://user@host:port/path, or nothing if there is none or it is an IP address.
static struct span uri_domain(struct span uri)
{
    span_cut(&uri, ':');
    if (!span_starts_with(uri, SPAN("//")))
        return SPAN("");
    struct span host = span_skip(uri, strlen("//"));
    for (const char *end = "/?#"; *end; end++)
        host = before(host, *end);
    while (span_has(host, '@'))
        span_cut(&host, '@');
    host = before(host, ':');
    char text[INET6_ADDRSTRLEN], ip[IPV6_SIZE];
    bool is_ip =
        span_has(host, '[') || (span_to_string(host, text, sizeof text) && parse_ip(text, ip).len > 0);
    return is_ip || span_has(host, '%') ? SPAN("") : host;
}

bool alternative_names_are_well_formed(const GENERAL_NAMES *names)
{
    for (int i = 0; i < sk_GENERAL_NAME_num(names); i++) {
        const GENERAL_NAME *name = sk_GENERAL_NAME_value(names, i);
        if (!is_known_kind(name))
            continue;
        struct span bytes = bytes_of(name);
        if (name->type == GEN_IPADD ? bytes.len != IPV4_SIZE && bytes.len != IPV6_SIZE
                                    : !span_is_ascii(bytes))
            return false;
        if (name->type == GEN_URI && !is_domain(uri_domain(bytes)))
            return false;
    }
    return true;
}

bool has_known_alternative_name(const X509 *certificate)
{
    GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
    bool found = false;
    for (int i = 0; i < sk_GENERAL_NAME_num(names); i++)
        found |= is_known_kind(sk_GENERAL_NAME_value(names, i));
    GENERAL_NAMES_free(names);
    return found;
}

// The permitted subtrees, and after them the excluded ones. NULL past the end.
static const GENERAL_NAME *constraint_at(const NAME_CONSTRAINTS *constraints, int index, bool *excludes)
{
    int permitted = MAX(sk_GENERAL_SUBTREE_num(constraints->permittedSubtrees), 0);
    *excludes = index >= permitted;
    const GENERAL_SUBTREE *subtree =
        *excludes ? sk_GENERAL_SUBTREE_value(constraints->excludedSubtrees, index - permitted)
                  : sk_GENERAL_SUBTREE_value(constraints->permittedSubtrees, index);
    return subtree ? subtree->base : NULL;
}

// Ones, and then zeros.
static bool is_mask(struct span mask)
{
    bool seen_zero = false;
    for (size_t bit = 0; bit < 8 * mask.len; bit++) {
        bool is_one = (unsigned char)mask.ptr[bit / 8] & (0x80U >> bit % 8);
        if (is_one && seen_zero)
            return false;
        seen_zero = !is_one;
    }
    return true;
}

// A range of addresses is an address and its mask. A domain may start with a dot.
static bool constraint_is_well_formed(const GENERAL_NAME *constraint)
{
    struct span bytes = bytes_of(constraint);
    if (constraint->type == GEN_IPADD)
        return (bytes.len == 2 * IPV4_SIZE || bytes.len == 2 * IPV6_SIZE) &&
               is_mask(span_skip(bytes, bytes.len / 2));
    return !span_is(bytes, ".") && is_domain(span_skip(bytes, span_starts_with(bytes, SPAN("."))));
}

bool name_constraints_are_well_formed(const NAME_CONSTRAINTS *constraints)
{
    bool excludes;
    int count = 0;
    for (const GENERAL_NAME *each; (each = constraint_at(constraints, count, &excludes)); count++)
        if (is_known_kind(each) && !constraint_is_well_formed(each))
            return false;
    return count > 0;
}

bool has_only_known_name_constraints(const X509 *certificate)
{
    NAME_CONSTRAINTS *constraints = X509_get_ext_d2i(certificate, NID_name_constraints, NULL, NULL);
    bool known = constraints != NULL, excludes;
    const GENERAL_NAME *each;
    for (int i = 0; known && (each = constraint_at(constraints, i, &excludes)); i++)
        known = is_known_kind(each);
    NAME_CONSTRAINTS_free(constraints);
    return known;
}

// Name constraints

static struct span domain_of(const GENERAL_NAME *name)
{
    struct span text = bytes_of(name);
    while (name->type == GEN_EMAIL && span_has(text, '@')) // a quoted local part may hold one too
        span_cut(&text, '@');
    return name->type == GEN_URI ? uri_domain(text) : text;
}

// "example.com" covers itself and all below it, and ".example.com" only what is below.
static bool is_in_domain(struct span name, struct span domain)
{
    if (domain.len == 0 || span_equal_fold(name, domain))
        return true;
    size_t extra = name.len - domain.len;
    return name.len > domain.len && span_equal_fold(span_skip(name, extra), domain) &&
           (domain.ptr[0] == '.' || name.ptr[extra - 1] == '.');
}

static bool is_in_range(struct span ip, struct span range)
{
    bool inside = range.len == 2 * ip.len;
    for (size_t i = 0; inside && i < ip.len; i++)
        inside = ((ip.ptr[i] ^ range.ptr[i]) & range.ptr[ip.len + i]) == 0;
    return inside;
}

static bool covers(const GENERAL_NAME *constraint, bool excludes, struct span name, struct span domain)
{
    struct span bytes = bytes_of(constraint);
    if (constraint->type == GEN_IPADD)
        return is_in_range(name, bytes);
    if (constraint->type == GEN_EMAIL && span_has(bytes, '@'))
        return span_equal(span_cut(&name, '@'), span_cut(&bytes, '@')) && span_equal_fold(name, bytes);
    // To exclude a.example.com is to exclude *.example.com, which could stand for it.
    if (excludes && span_starts_with(domain, SPAN("*.")) && !span_starts_with(bytes, SPAN(".")) &&
        span_equal_fold(without_first_label(domain), without_first_label(bytes)))
        return true;
    return is_in_domain(domain, bytes);
}

// No constraint of the name's kind may exclude it, and if any of that kind permit, one must permit it.
static int check_name(const GENERAL_NAME *name, const NAME_CONSTRAINTS *constraints, int *comparisons)
{
    struct span domain = name->type == GEN_IPADD ? SPAN("") : domain_of(name);
    if (!is_domain(domain) || (name->type == GEN_EMAIL && domain.len == 0))
        return X509_V_ERR_UNSUPPORTED_NAME_SYNTAX;
    bool needs_permission = false, permitted = false, excludes;
    const GENERAL_NAME *constraint;
    for (int i = 0; (constraint = constraint_at(constraints, i, &excludes)); i++) {
        if (++*comparisons > COMPARISON_LIMIT)
            return CHAIN_ERR_TOO_MANY_NAMES;
        if (constraint->type != name->type)
            continue;
        if (name->type == GEN_URI && domain.len == 0)
            return X509_V_ERR_UNSUPPORTED_NAME_SYNTAX;
        bool covered = covers(constraint, excludes, bytes_of(name), domain);
        if (excludes && covered)
            return X509_V_ERR_EXCLUDED_VIOLATION;
        needs_permission |= !excludes;
        permitted |= covered;
    }
    return permitted || !needs_permission ? X509_V_OK : X509_V_ERR_PERMITTED_VIOLATION;
}

static int check_names(const X509 *certificate, const NAME_CONSTRAINTS *constraints, int *comparisons)
{
    GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
    int problem = names || !certificate_has(certificate, NID_subject_alt_name) ? X509_V_OK
                                                                               : X509_V_ERR_INVALID_EXTENSION;
    for (int i = 0; !problem && i < sk_GENERAL_NAME_num(names); i++)
        if (is_known_kind(sk_GENERAL_NAME_value(names, i)))
            problem = check_name(sk_GENERAL_NAME_value(names, i), constraints, comparisons);
    GENERAL_NAMES_free(names);
    return problem;
}

int path_check_name_constraints(const STACK_OF(X509) * path, int position)
{
    const X509 *issuer = sk_X509_value(path, position);
    if (!certificate_has(issuer, NID_name_constraints))
        return X509_V_OK;
    NAME_CONSTRAINTS *constraints = X509_get_ext_d2i(issuer, NID_name_constraints, NULL, NULL);
    int problem = constraints ? X509_V_OK : X509_V_ERR_INVALID_EXTENSION, comparisons = 0;
    for (int i = 0; !problem && i < position; i++)
        problem = check_names(sk_X509_value(path, i), constraints, &comparisons);
    NAME_CONSTRAINTS_free(constraints);
    return problem;
}
