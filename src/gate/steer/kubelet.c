#include "gate/steer/kubelet.h"

#include "gate/steer/notes.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/net/tls.h"

#include <dirent.h>
#include <errno.h>
#include <openssl/err.h>
#include <poll.h>
#include <unistd.h>

#define HANDSHAKE_TIMEOUT (2 * SECOND)
#define PEM_SIZE_LIMIT ((int64_t)MIB)
// A kubelet on all addresses answers here too. Nobody else dials it, so the gates' connections stand out.
#define GATES_LOOPBACK "127.0.0.2"

// The handshake

static bool shake_hands(SSL *tls, int fd)
{
    const int64_t deadline = node_uptime() + HANDSHAKE_TIMEOUT;
    for (int result; (result = SSL_do_handshake(tls)) != 1;) {
        int wish = SSL_get_error(tls, result);
        struct pollfd wait = {fd, wish == SSL_ERROR_WANT_WRITE ? POLLOUT : POLLIN, 0};
        int64_t left = deadline - node_uptime();
        if ((wish != SSL_ERROR_WANT_READ && wish != SSL_ERROR_WANT_WRITE) || left <= 0 ||
            poll(&wait, 1, (int)left) == 0)
            return false;
    }
    return SSL_get0_peer_certificate(tls) != NULL;
}

// A session whose connection is closed again, or NULL.
static SSL *greet(const struct address *address)
{
    SSL_CTX *context = tls_client_context(NULL, true);
    SSL *tls = context ? SSL_new(context) : NULL;
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool dialled = tls && fd >= 0 && (connect(fd, &address->any, address->len) == 0 || errno == EINPROGRESS);
    if (dialled)
        SSL_set_connect_state(tls);
    if (!dialled || !SSL_set_fd(tls, fd) || !shake_hands(tls, fd)) {
        SSL_free(tls);
        tls = NULL;
    }
    if (fd >= 0)
        close(fd);
    SSL_CTX_free(context);
    ERR_clear_error();
    return tls;
}

// PEM

static void add_written(struct buf *out, BIO *written, bool complete)
{
    char *text = NULL;
    long len = complete ? BIO_get_mem_data(written, &text) : 0;
    buf_add(out, (struct span){text, (size_t)len});
    out->failed |= !complete;
    BIO_free(written);
}

static void add_certificate(struct buf *out, X509 *certificate)
{
    BIO *pem = BIO_new(BIO_s_mem());
    add_written(out, pem, pem && PEM_write_bio_X509(pem, certificate));
}

// Reads a file into `text`, which must outlive the result. NULL for whatever is no small regular file.
static BIO *open_pem(const char *path, struct buf *text, bool *denied)
{
    struct file_version version = file_version_of(path);
    struct error ignored;
    if (version.size == 0 || version.size > PEM_SIZE_LIMIT)
        return NULL;
    if (file_read(path, NULL, text, &ignored))
        return BIO_new_mem_buf(text->data, (int)text->len);
    *denied |= errno == EACCES;
    return NULL;
}

// The search

static bool add_key_if_it_fits(struct buf *out, const char *path, X509 *leaf, bool *denied)
{
    AUTO_BUF struct buf text = {.secret = true};
    BIO *file = open_pem(path, &text, denied);
    EVP_PKEY *key = file ? PEM_read_bio_PrivateKey(file, NULL, NULL, "") : NULL;
    bool fits = key && X509_check_private_key(leaf, key) == 1;
    if (fits) {
        BIO *pem = BIO_new(BIO_s_secmem());
        add_written(out, pem, pem && PEM_write_bio_PrivateKey(pem, key, NULL, NULL, 0, NULL, NULL));
        log_info("the kubelet's key is in %s", path);
    }
    EVP_PKEY_free(key);
    BIO_free(file);
    return fits;
}

static bool find_key(const struct strings *dirs, X509 *leaf, struct buf *key, bool *denied)
{
    bool found = false;
    for (size_t i = 0; !found && i < dirs->count; i++) {
        DIR *dir = opendir(dirs->items[i]);
        *denied |= !dir && errno == EACCES;
        for (const struct dirent *entry; dir && !found && (entry = readdir(dir));) {
            char path[PATH_SIZE];
            snprintf(path, sizeof path, "%s/%s", dirs->items[i], entry->d_name);
            found = add_key_if_it_fits(key, path, leaf, denied);
        }
        if (dir)
            closedir(dir);
    }
    return found;
}

// The file must have every CA that the kubelet names. Others are left out, or the gate would trust callers
// that the kubelet does not.
static bool add_cas_if_they_fit(struct buf *out, const char *path, const STACK_OF(X509_NAME) * names,
                                bool *denied)
{
    AUTO_BUF struct buf text = {0};
    BIO *file = open_pem(path, &text, denied);
    STACK_OF(X509_INFO) *entries = file ? PEM_X509_INFO_read_bio(file, NULL, NULL, "") : NULL;
    bool fits = sk_X509_NAME_num(names) > 0;
    for (int n = 0; fits && n < sk_X509_NAME_num(names); n++) {
        fits = false;
        for (int e = 0; e < sk_X509_INFO_num(entries); e++) {
            X509 *ca = sk_X509_INFO_value(entries, e)->x509;
            if (ca && X509_NAME_cmp(X509_get_subject_name(ca), sk_X509_NAME_value(names, n)) == 0) {
                add_certificate(out, ca);
                fits = true;
            }
        }
    }
    if (fits)
        log_info("the kubelet's client CA is in %s", path);
    else
        buf_clear(out);
    sk_X509_INFO_pop_free(entries, X509_INFO_free);
    BIO_free(file);
    return fits;
}

static bool find_client_cas(const struct strings *files, const SSL *tls, struct buf *cas, bool *denied)
{
    for (size_t i = 0; i < files->count; i++)
        if (add_cas_if_they_fit(cas, files->items[i], SSL_get0_peer_CA_list(tls), denied))
            return true;
    return files->count == 0;
}

// The copies

static bool publish(const struct kubelet_search *search, const char *name, const struct buf *contents,
                    struct error *error)
{
    char path[PATH_SIZE];
    note_path(path, search->dir, STEER_FOLDER, name);
    return file_replace(path, contents, error);
}

static bool copy_files(const struct kubelet_search *search, const SSL *tls, const struct buf *url,
                       bool *denied, struct error *error)
{
    AUTO_BUF struct buf key = {.secret = true};
    AUTO_BUF struct buf pair = {.secret = true};
    AUTO_BUF struct buf client_cas = {0};
    AUTO_BUF struct buf trust = {0};
    if (!find_key(&search->key_dirs, SSL_get0_peer_certificate(tls), &key, denied))
        return fail(error, "the key of the kubelet's certificate is in none of the folders that steer can "
                           "read; name it in the chart's value kubelet.keyFile");
    if (!find_client_cas(&search->client_cas, tls, &client_cas, denied))
        return fail(error, "the kubelet's client CA is in none of the files that steer can read; name it in "
                           "the chart's value clientCA.hostPath");
    if (search->cluster_ca && !file_read(search->cluster_ca, NULL, &trust, error))
        return false;
    buf_add_char(&trust, '\n');
    add_certificate(&trust, SSL_get0_peer_certificate(tls));
    for (int i = 0; i < sk_X509_num(SSL_get_peer_cert_chain(tls)); i++)
        add_certificate(&pair, sk_X509_value(SSL_get_peer_cert_chain(tls), i));
    buf_add(&pair, buf_span(&key));
    pair.failed |= key.failed;
    return (!search->shares_key || publish(search, "serving.pem", &pair, error)) &&
           (search->client_cas.count == 0 || publish(search, "client-ca.crt", &client_cas, error)) &&
           publish(search, "kubelet-ca.crt", &trust, error) && publish(search, KUBELET_URL_FILE, url, error);
}

// All that the copies depend on. A CA can be replaced by one of the same name, so its files count too.
static void describe(const struct kubelet_search *search, const SSL *tls, struct buf *out)
{
    const STACK_OF(X509_NAME) *names = SSL_get0_peer_CA_list(tls);
    add_certificate(out, SSL_get0_peer_certificate(tls));
    for (int i = 0; i < sk_X509_NAME_num(names); i++)
        buf_printf(out, "%lu\n", X509_NAME_hash_ex(sk_X509_NAME_value(names, i), NULL, NULL, NULL));
    for (size_t i = 0; i < search->client_cas.count; i++) {
        const struct file_version version = file_version_of(search->client_cas.items[i]);
        buf_add(out, (struct span){(const char *)&version, sizeof version});
    }
}

static enum kubelet_result find_at(const struct kubelet_search *search, struct address address,
                                   struct kubelet *kubelet, struct error *error)
{
    SSL *tls = greet(&address);
    if (!tls)
        return KUBELET_SILENT;
    char ip[INET6_ADDRSTRLEN];
    AUTO_BUF struct buf url = {0};
    AUTO_BUF struct buf shown = {0};
    address_format_ip(&address, ip);
    buf_printf(&url, "https://[%s]:%u", ip, search->port);
    buf_add(&shown, buf_span(&url));
    describe(search, tls, &shown);

    bool denied = false;
    bool found = (!shown.failed && span_equal(buf_span(&shown), buf_span(&kubelet->shown))) ||
                 copy_files(search, tls, &url, &denied, error);
    SSL_free(tls);
    ERR_clear_error();
    if (found) {
        kubelet->address = address;
        buf_clear(&kubelet->shown);
        buf_add(&kubelet->shown, buf_span(&shown));
        return KUBELET_FOUND;
    }
    if (denied)
        error_prefix(error,
                     "a file may not be read (under SELinux, set the chart's value podSecurityContext)");
    return denied ? KUBELET_FILES_DENIED : KUBELET_FILES_MISSING;
}

// Where the kubelet does not listen, any process of the node's network may. So one that has no key on the
// disk does not end the search.
enum kubelet_result kubelet_find(const struct kubelet_search *search, struct kubelet *kubelet,
                                 struct error *error)
{
    const char *const ips[] = {GATES_LOOPBACK, "127.0.0.1", "::1", search->node_ip};
    enum kubelet_result result = KUBELET_SILENT;
    error_set(error, "no kubelet answers on port %u; check the chart's value kubelet.port", search->port);
    if (kubelet->shown.len > 0)
        result = find_at(search, kubelet->address, kubelet, error);
    for (size_t i = 0; result != KUBELET_FOUND && i < COUNT_OF(ips); i++) {
        struct address address;
        enum kubelet_result here = ips[i] && address_from_ip(ips[i], search->port, &address)
                                       ? find_at(search, address, kubelet, error)
                                       : KUBELET_SILENT;
        result = here == KUBELET_SILENT ? result : here;
    }
    return result;
}
