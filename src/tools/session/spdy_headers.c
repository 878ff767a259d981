#include "tools/session/spdy_headers.h"

#define LENGTH_SIZE 4

// The preset dictionary that SPDY/3 prescribes: these words, each after its length, and then the text. zlib
// checks its Adler-32 against the stream's.
static const char dictionary_words[] =
    "options,head,post,put,delete,trace,accept,accept-charset,accept-encoding,accept-language,accept-rang"
    "es,age,allow,authorization,cache-control,connection,content-base,content-encoding,content-language,c"
    "ontent-length,content-location,content-md5,content-range,content-type,date,etag,expect,expires,from,"
    "host,if-match,if-modified-since,if-none-match,if-range,if-unmodified-since,last-modified,location,ma"
    "x-forwards,pragma,proxy-authenticate,proxy-authorization,range,referer,retry-after,server,te,trailer"
    ",transfer-encoding,upgrade,user-agent,vary,via,warning,www-authenticate,method,get,status,200 OK,ver"
    "sion,HTTP/1.1,url,public,set-cookie,keep-alive,origin";
static const char dictionary_text[] =
    "100101201202205206300302303304305306307402405406407408409410411412413414415416417502504505203 Non-Au"
    "thoritative Information204 No Content301 Moved Permanently400 Bad Request401 Unauthorized403 Forbidd"
    "en404 Not Found500 Internal Server Error501 Not Implemented503 Service UnavailableJan Feb Mar Apr Ma"
    "y Jun Jul Aug Sept Oct Nov Dec 00:00:00 Mon, Tue, Wed, Thu, Fri, Sat, Sun, GMTchunked,text/html,imag"
    "e/png,image/jpg,image/gif,application/xml,application/xhtml+xml,text/plain,text/javascript,publicpri"
    "vatemax-age=gzip,deflate,sdchcharset=utf-8charset=iso-8859-1,utf-,*,enq=0.";

static bool set_dictionary(z_stream *zlib)
{
    AUTO_BUF struct buf dictionary = {0};
    for (struct span rest = span_of(dictionary_words); rest.len > 0;) {
        struct span word = span_cut(&rest, ',');
        buf_add(&dictionary, (struct span){(const char[LENGTH_SIZE]){0, 0, 0, (char)word.len}, LENGTH_SIZE});
        buf_add(&dictionary, word);
    }
    buf_add_text(&dictionary, dictionary_text);
    return !dictionary.failed &&
           inflateSetDictionary(zlib, (Bytef *)dictionary.data, (uInt)dictionary.len) == Z_OK;
}

static bool inflate_all(struct spdy_headers *headers, struct span compressed)
{
    z_stream *zlib = &headers->zlib;
    struct buf *out = &headers->inflated;
    if (!headers->started && inflateInit(zlib) != Z_OK)
        return false;
    headers->started = true;
    zlib->next_in =
        (Bytef *)(uintptr_t)compressed.ptr; // NOLINT(performance-no-int-to-ptr): zlib only reads it
    zlib->avail_in = (uInt)compressed.len;
    for (;;) {
        if (out->len > SPDY_INFLATED_LIMIT || !buf_reserve(out, KIB))
            return false;
        zlib->next_out = (Bytef *)out->data + out->len;
        zlib->avail_out = KIB;
        int result = inflate(zlib, Z_SYNC_FLUSH);
        out->len += KIB - zlib->avail_out;
        if (result == Z_NEED_DICT ? !set_dictionary(zlib) : result != Z_OK)
            return result == Z_BUF_ERROR || result == Z_STREAM_END; // both mean that there is no more
    }
}

static bool take_length(struct span *rest, uint64_t *length)
{
    if (rest->len < LENGTH_SIZE)
        return false;
    *length = read_big_endian(rest->ptr, LENGTH_SIZE);
    *rest = span_skip(*rest, LENGTH_SIZE);
    return true;
}

static bool take_text(struct span *rest, struct span *text)
{
    uint64_t length;
    if (!take_length(rest, &length) || length > rest->len)
        return false;
    *text = span_head(*rest, length);
    *rest = span_skip(*rest, length);
    return true;
}

// A value is a list with NULs between its items. The server goes by the first item of the first header.
static bool take_block(struct span *rest, struct span *stream_type)
{
    uint64_t count;
    if (!take_length(rest, &count))
        return false;
    for (bool found = false; count > 0; count--) {
        struct span name, value;
        if (!take_text(rest, &name) || !take_text(rest, &value))
            return false;
        if (!found && span_equal_fold(name, SPAN("streamtype"))) {
            *stream_type = span_cut(&value, '\0');
            found = true;
        }
    }
    return true;
}

enum channel_id spdy_headers_read(struct spdy_headers *headers, struct span compressed)
{
    static const char *const types[CHANNEL_COUNT] = {"stdin", "stdout", "stderr", "error", "resize"};
    headers->failed = headers->failed || !inflate_all(headers, compressed);
    struct span rest = buf_span(&headers->inflated), type = SPAN("");
    headers->failed = headers->failed || !take_block(&rest, &type);
    if (headers->failed)
        return CHANNEL_COUNT;
    enum channel_id channel = 0;
    while (channel < CHANNEL_COUNT && !span_is(type, types[channel]))
        channel++;
    buf_consume(&headers->inflated, headers->inflated.len - rest.len);
    return channel;
}

void spdy_headers_free(struct spdy_headers *headers)
{
    if (headers->started)
        inflateEnd(&headers->zlib);
    buf_free(&headers->inflated);
}
