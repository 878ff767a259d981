#include "gate/record/writer.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

// Lines are gathered into one write, which is half as long as their batch, within these bounds. The kernel
// takes long writes more cheaply, as long as the processor's cache still holds them.
#define SHORT_WRITE (64 * KIB)
#define LONG_WRITE (256 * KIB)
// The part of the thread's stack that is used, and the buffers for one line.
#define FIXED_MEMORY (64 * KIB)

static size_t write_size(size_t batch_size)
{
    return MIN(MAX(batch_size / 2, SHORT_WRITE), LONG_WRITE);
}

size_t writer_memory(size_t batch_size)
{
    return FIXED_MEMORY + 2 * write_size(batch_size);
}

void batch_add(struct buf *batch, const struct piece *piece)
{
    if (!buf_reserve(batch, sizeof *piece + piece->data.len))
        return;
    buf_add(batch, (struct span){(const char *)piece, sizeof *piece});
    buf_add(batch, piece->data);
}

bool batch_next(struct span *rest, struct piece *piece)
{
    if (rest->len == 0)
        return false;
    memcpy(piece, rest->ptr, sizeof *piece);
    piece->data.ptr = rest->ptr + sizeof *piece;
    *rest = span_skip(*rest, sizeof *piece + piece->data.len);
    return true;
}

void writer_file_name(const struct writer *writer, char name[RECORDING_NAME_SIZE])
{
    snprintf(name, RECORDING_NAME_SIZE, "%s" RECORDING_EXTENSION, writer->id);
}

// Both are false. The first problem stands.
static bool give_up(struct writer *writer, const char *problem)
{
    if (!writer->problem[0])
        snprintf(writer->problem, sizeof writer->problem, "%s", problem);
    return false;
}

static bool give_up_on_errno(struct writer *writer)
{
    char words[96], problem[sizeof writer->problem];
    snprintf(problem, sizeof problem, "its file cannot be written (%s)",
             strerror_r(errno, words, sizeof words));
    return give_up(writer, problem);
}

static bool claim(struct writer *writer, size_t len)
{
    uint64_t counted = writer->created ? MAX(writer->size, STORE_BLOCK_SIZE) : 0;
    uint64_t needed = MAX(writer->size + len, STORE_BLOCK_SIZE) - counted;
    return needed == 0 || store_claim(writer->store, needed) ||
           give_up(writer,
                   "the folder has reached --record-sessions-maxtotal, and none in it is old enough to go");
}

static bool create(struct writer *writer)
{
    char name[RECORDING_NAME_SIZE];
    writer_file_name(writer, name);
    if (!(writer->digest = EVP_MD_CTX_new()) || !EVP_DigestInit_ex2(writer->digest, EVP_sha256(), NULL))
        return give_up(writer, "memory ran out");
    writer->fd = store_create(writer->store, name);
    writer->created = writer->fd >= 0;
    return writer->created || give_up_on_errno(writer);
}

// All of the text or none, so that the file ends in a whole line. The digest follows the file either way.
static bool write_text(struct writer *writer)
{
    struct span text = buf_span(&writer->text);
    if (writer->text.failed)
        return give_up(writer, "memory ran out");
    if (!claim(writer, text.len) || (!writer->created && !create(writer)))
        return false;
    size_t done = 0;
    while (done < text.len && !writer->problem[0]) {
        ssize_t written = write(writer->fd, text.ptr + done, text.len - done);
        if (written < 0 && errno != EINTR)
            give_up_on_errno(writer);
        done += written > 0 ? (size_t)written : 0;
    }
    if (done < text.len && ftruncate(writer->fd, (off_t)writer->size) == 0)
        done = 0;
    writer->size += done;
    if (!EVP_DigestUpdate(writer->digest, text.ptr, done))
        give_up(writer, "its digest cannot be computed");
    buf_clear(&writer->text);
    return !writer->problem[0];
}

static bool begin_sealing(struct writer *writer, struct buf *sealed_key)
{
    AUTO_BUF struct buf envelope = {0};
    writer->cipher = seal_begin(writer->recipient, &envelope);
    base64_write(sealed_key, buf_span(&envelope));
    return writer->cipher && !sealed_key->failed;
}

static bool add_line(struct writer *writer, const struct piece *piece)
{
    AUTO_BUF struct buf sealed_key = {0};
    struct recording_line line = {.id = span_of(writer->id),
                                  .number = writer->next_number++,
                                  .micros = piece->micros,
                                  .version = RECORDING_VERSION,
                                  .type = piece->type};
    if (piece->type == LINE_START) {
        if (writer->recipient && !begin_sealing(writer, &sealed_key))
            return give_up(writer, "it cannot be sealed");
        for (enum label label = 0; label < LABEL_SEALED_KEY; label++)
            line.labels[label] = buf_span(&writer->labels[label]);
        line.labels[LABEL_SEALED_KEY] = buf_span(&sealed_key);
    }
    size_t start = writer->text.len;
    line_write_head(&writer->text, &line);
    struct span head = span_skip(buf_span(&writer->text), start);

    buf_clear(&writer->sealed);
    if (writer->recipient && !seal_line(writer->cipher, line.number, head, piece->data, &writer->sealed))
        return give_up(writer, "it cannot be sealed");
    base64_write(&writer->text, writer->recipient ? buf_span(&writer->sealed) : piece->data);
    buf_add_text(&writer->text, LINE_TAIL);
    return true;
}

void writer_write(struct writer *writer, struct span batch)
{
    size_t enough = write_size(batch.len);
    struct piece piece;
    while (!writer->problem[0] && batch_next(&batch, &piece) && add_line(writer, &piece))
        if (writer->text.len >= enough || batch.len == 0)
            write_text(writer);
}

void writer_rest(struct writer *writer)
{
    buf_free(&writer->text);
    buf_free(&writer->sealed);
}

void writer_close(struct writer *writer)
{
    if (writer->created) {
        if (fdatasync(writer->fd) != 0 && errno != EINVAL)
            give_up_on_errno(writer);
        close(writer->fd);
        sha256_finish(writer->digest, writer->sha256);
    }
    EVP_MD_CTX_free(writer->digest);
    EVP_CIPHER_CTX_free(writer->cipher);
    writer_rest(writer);
    for (enum label label = 0; label < LABEL_SEALED_KEY; label++)
        buf_free(&writer->labels[label]);
}
