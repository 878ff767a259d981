#include "gate/views/gzip.h"

#include <stdlib.h>

#define ZLIB_CONST
#include <zlib.h>

#define WINDOW_BITS 14  // 16 KiB reaches back to the previous pod, which is where the repeats are
#define GZIP_FRAMING 16 // added to the window's bits, it asks zlib for gzip's header and checksum
#define MEMORY_LEVEL 6  // a quarter of the usual size for zlib's hash table and block buffer
#define OUTPUT_STEP (4 * KIB)

struct gzip {
    z_stream stream;
    size_t memory;
};

// zlib frees nothing before deflateEnd(), so adding up is enough.
static void *allocate_counted(void *opaque, uInt count, uInt size)
{
    struct gzip *gzip = opaque;
    gzip->memory += (size_t)count * size;
    return malloc((size_t)count * size);
}

static void release(void *opaque, void *memory)
{
    (void)opaque;
    free(memory);
}

struct gzip *gzip_new(void)
{
    struct gzip *gzip = malloc(sizeof *gzip);
    if (!gzip)
        return NULL;
    *gzip = (struct gzip){.stream = {.zalloc = allocate_counted, .zfree = release, .opaque = gzip},
                          .memory = sizeof *gzip};
    if (deflateInit2(&gzip->stream, Z_BEST_SPEED, Z_DEFLATED, WINDOW_BITS + GZIP_FRAMING, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK) {
        free(gzip);
        return NULL;
    }
    return gzip;
}

bool gzip_write(struct gzip *gzip, struct span input, bool last, struct buf *out)
{
    z_stream *stream = &gzip->stream;
    stream->next_in = (const Bytef *)input.ptr;
    stream->avail_in = (uInt)input.len;
    int status;
    do {
        if (!buf_reserve(out, OUTPUT_STEP))
            return false;
        stream->next_out = (Bytef *)out->data + out->len;
        stream->avail_out = OUTPUT_STEP;
        status = deflate(stream, last ? Z_FINISH : Z_NO_FLUSH);
        out->len += OUTPUT_STEP - stream->avail_out;
    } while (status == Z_OK && stream->avail_out == 0);
    return last ? status == Z_STREAM_END : stream->avail_in == 0;
}

size_t gzip_memory(const struct gzip *gzip)
{
    return gzip ? gzip->memory : 0;
}

void gzip_free(struct gzip *gzip)
{
    if (gzip)
        deflateEnd(&gzip->stream);
    free(gzip);
}
