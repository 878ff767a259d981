#include "lib/net/socket_tls.h"

#include "lib/net/socket_buffers.h"
#include "lib/net/tls.h"

#include <openssl/err.h>

// OpenSSL has 33 KiB of record buffers for a connection. Making them for each record is dear, and so is
// keeping them for all, so only this many sockets do: those that were used last.
#define WARM_SOCKET_LIMIT 40
// A socket that has carried fewer records than this may well stay idle, as that of a followed log does.
#define RECORDS_BEFORE_WARM 8

// OpenSSL does not say what it holds for one connection. These are generous estimates for version 3.5.
#define CALLER_SESSION_MEMORY (32 * KIB)
#define SERVER_SESSION_MEMORY (44 * KIB) // with the server's certificates
#define HANDSHAKE_MEMORY (96 * KIB)
#define MID_RECORD_MEMORY (40 * KIB) // a record's buffer, and one for a message that spans records
// A certificate that is all tiny names grows so much as it is decoded. An ordinary one grows five times.
#define CERTIFICATE_GROWTH 48

static struct list warm_sockets;

static int bio_read(BIO *bio, char *out, size_t size, size_t *taken)
{
    struct socket_tls *tls = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    *taken = MIN(size, tls->input.len);
    if (*taken == 0) {
        BIO_set_retry_read(bio);
        return 0;
    }
    memcpy(out, tls->input.ptr, *taken);
    tls->input = span_skip(tls->input, *taken);
    return 1;
}

static int bio_write(BIO *bio, const char *bytes, size_t len, size_t *taken)
{
    struct socket_tls *tls = BIO_get_data(bio);
    socket_buffer_add(tls->outgoing, BUFFER_FOR_SOCKET, (struct span){bytes, len});
    *taken = len;
    return !tls->outgoing->failed;
}

static long bio_control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

bool socket_tls_start(struct socket_tls *tls, SSL *ssl, struct buf *outgoing)
{
    static BIO_METHOD *method;
    *tls = (struct socket_tls){
        .ssl = ssl,
        .outgoing = outgoing,
        .gathered.secret = !SSL_is_server(ssl), // our requests hold our token, or one under review
    };
    if (!method && (method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "socket"))) {
        BIO_meth_set_read_ex(method, bio_read);
        BIO_meth_set_write_ex(method, bio_write);
        BIO_meth_set_ctrl(method, bio_control);
    }
    BIO *bio = method ? BIO_new(method) : NULL;
    if (!bio)
        return false;
    BIO_set_data(bio, tls);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl, bio, bio);
    return true;
}

void socket_tls_stop(struct socket_tls *tls)
{
    socket_buffer_give_back(&tls->gathered, BUFFER_BEFORE_TLS);
    list_remove(&tls->warm);
}

void socket_tls_free(struct socket_tls *tls)
{
    EVP_PKEY_free(tls->first_offer);
    SSL_free(tls->ssl);
}

// Reading

static void keep_warm(struct socket_tls *tls)
{
    if (++tls->records < RECORDS_BEFORE_WARM)
        return;
    if (!tls->warm.list) {
        SSL_clear_mode(tls->ssl, SSL_MODE_RELEASE_BUFFERS);
        SSL_set_mode(tls->ssl, 0); // in version 3.5, only this tells the layer that reads
    }
    list_append(&warm_sockets, &tls->warm);
    if (warm_sockets.count <= WARM_SOCKET_LIMIT)
        return;
    struct socket_tls *coldest = CONTAINER_OF(list_pop(&warm_sockets), struct socket_tls, warm);
    SSL_set_mode(coldest->ssl, SSL_MODE_RELEASE_BUFFERS);
    // Freeing a buffer in mid-record is CVE-2024-4741. And OpenSSL 3.5 crashes when it is asked to wipe and
    // free a read buffer that is not there.
    if (!coldest->mid_record && SSL_alloc_buffers(coldest->ssl))
        SSL_free_buffers(coldest->ssl);
}

static void prepare_to_read(struct socket_tls *tls)
{
    keep_warm(tls);
    if (ERR_peek_error() != 0)
        ERR_clear_error(); // someone else's error would be taken for this socket's
}

static enum tls_step step_of(struct socket_tls *tls, int result)
{
    tls->mid_record = result != 1;
    if (result == 1)
        return TLS_DONE;
    int kind = SSL_get_error(tls->ssl, result);
    if (kind == SSL_ERROR_WANT_READ)
        return TLS_NEEDS_INPUT;
    bool untrusted = ERR_GET_REASON(ERR_peek_last_error()) == SSL_R_CERTIFICATE_VERIFY_FAILED;
    tls->failure = kind == SSL_ERROR_ZERO_RETURN ? FAILURE_NONE : untrusted ? FAILURE_UNTRUSTED : FAILURE_TLS;
    tls->problem = tls->failure == FAILURE_NONE ? "the connection was closed" : tls_problem(tls->ssl);
    return TLS_CLOSED;
}

static size_t chain_memory(const SSL *ssl)
{
    const X509 *leaf = SSL_get0_peer_certificate(ssl);
    const STACK_OF(X509) *chain = SSL_get_peer_cert_chain(ssl);
    size_t encoded = leaf ? (size_t)MAX(i2d_X509(leaf, NULL), 0) : 0;
    for (int i = 0; i < sk_X509_num(chain); i++)
        encoded += (size_t)MAX(i2d_X509(sk_X509_value(chain, i), NULL), 0);
    return encoded * CERTIFICATE_GROWTH;
}

// OpenSSL would keep the keys of the exchange until the connection ends, though nothing uses them again. A
// hybrid one takes 8 KiB. Giving a key another type frees its contents.
static void destroy_exchange_keys(struct socket_tls *tls)
{
    EVP_PKEY *keys[] = {tls->first_offer, NULL, NULL};
    tls->first_offer = NULL;
    SSL_get_tmp_key(tls->ssl, &keys[1]);
    SSL_get_peer_tmp_key(tls->ssl, &keys[2]);
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (keys[i])
            EVP_PKEY_set_type(keys[i], EVP_PKEY_X25519);
        EVP_PKEY_free(keys[i]);
    }
}

enum tls_step socket_tls_shake_hands(struct socket_tls *tls)
{
    prepare_to_read(tls);
    enum tls_step step = step_of(tls, SSL_do_handshake(tls->ssl));
    if (step == TLS_DONE)
        destroy_exchange_keys(tls);
    else if (!tls->first_offer && !SSL_is_server(tls->ssl))
        SSL_get_tmp_key(tls->ssl, &tls->first_offer);
    if (step == TLS_CLOSED && tls->failure == FAILURE_NONE)
        tls->failure = FAILURE_TLS; // there is no good order in which to leave a handshake
    if (step != TLS_CLOSED && tls->chain_memory == 0 && SSL_is_server(tls->ssl))
        tls->chain_memory = chain_memory(tls->ssl);
    return step;
}

enum tls_step socket_tls_read(struct socket_tls *tls, char out[TLS_RECORD_SIZE], size_t *len)
{
    prepare_to_read(tls);
    return step_of(tls, SSL_read_ex(tls->ssl, out, TLS_RECORD_SIZE, len));
}

size_t socket_tls_memory(const struct socket_tls *tls)
{
    size_t buffers = !tls->mid_record ? 0 : SSL_in_init(tls->ssl) ? HANDSHAKE_MEMORY : MID_RECORD_MEMORY;
    size_t session = SSL_is_server(tls->ssl) ? CALLER_SESSION_MEMORY : SERVER_SESSION_MEMORY;
    return session + buffers + tls->chain_memory;
}

// Writing

static void encrypt(struct socket_tls *tls, struct span bytes)
{
    size_t written;
    if (bytes.len > 0 && !tls->outgoing->failed && !SSL_write_ex(tls->ssl, bytes.ptr, bytes.len, &written))
        tls->outgoing->failed = true;
}

void socket_tls_flush(struct socket_tls *tls)
{
    if (!tls->gathered.data && !tls->gathered.failed)
        return;
    tls->outgoing->failed |= tls->gathered.failed;
    encrypt(tls, buf_span(&tls->gathered));
    socket_buffer_give_back(&tls->gathered, BUFFER_BEFORE_TLS);
}

void socket_tls_write(struct socket_tls *tls, struct span bytes)
{
    // A large piece is worth records of its own, and is not copied first.
    bool large = bytes.len >= TLS_RECORD_SIZE / 2;
    if (large || tls->gathered.len + bytes.len > TLS_RECORD_SIZE)
        socket_tls_flush(tls);
    if (large)
        encrypt(tls, bytes);
    else
        socket_buffer_add(&tls->gathered, BUFFER_BEFORE_TLS, bytes);
}

void socket_tls_end(struct socket_tls *tls)
{
    socket_tls_flush(tls);
    SSL_shutdown(tls->ssl);
}
