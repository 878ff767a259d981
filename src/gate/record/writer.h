// Writes one recording's file: encodes batches of pieces as lines, seals them, and keeps the digest of what
// reached the file. It also decides what there is room for. Writing and closing block, so they are left to
// that recording's thread. It looks at no tunnel's bytes.
#pragma once

#include "gate/record/store.h"
#include "lib/formats/recording_line.h"
#include "lib/formats/seal.h"

// A batch is a buffer of pieces, each of which becomes a line.
struct piece {
    enum line_type type;
    uint64_t micros;
    struct span data;
};

void batch_add(struct buf *batch, const struct piece *piece);
// Takes the next piece off `rest`; false at its end.
bool batch_next(struct span *rest, struct piece *piece);

// The owner sets the first group of fields, and zeroes the others.
struct writer {
    struct store *store;
    X509 *recipient;   // NULL: not sealed
    uint64_t max_size; // of the lines of output
    char name[FILE_NAME_SIZE];
    struct digest party;
    struct buf labels[LABEL_SEALED_KEY];

    // Each says why, and stays. A writer that has failed writes nothing more.
    const char *output_left_out, *input_refused;
    char failure[160];
    uint64_t output_kept;         // bytes of the tunnel's that are in the file
    char sha256[SHA256_HEX_SIZE]; // set by writer_close, unless there is no file

    struct claim *claim;
    bool created;
    int fd;
    uint64_t next_number, size;
    uint64_t asked[WRITE_ENDING]; // the room that input and output have asked for
    uint64_t output_in_text, output_omitted;
    EVP_MD_CTX *digest, *omitted_digest;
    EVP_CIPHER_CTX *cipher;
    struct buf text, sealed;
};

// The first batch begins with LINE_START, and makes the file.
void writer_write(struct writer *writer, struct span batch);
// Frees the buffers until the next batch. It does not block, so the loop may call it between batches.
void writer_rest(struct writer *writer);
// Waits for the disk, and frees all but the results.
void writer_close(struct writer *writer);

// The most that a writer holds, if no batch since its last rest was longer than `batch_size`.
size_t writer_memory(size_t batch_size);
