// The part of the log reader that opens files.
#include "report/logs/reader.h"
#include "report/output/progress.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#define CHUNK_SIZE (64 * KIB)

// Otherwise every line would be skipped, without a hint of why.
static bool check_encoding(struct span start, struct error *error)
{
    if (span_starts_with(start, SPAN("\xff\xfe")) || span_starts_with(start, SPAN("\xfe\xff")))
        return fail(error, "this is UTF-16; save it as UTF-8, or pipe it through iconv -f UTF-16 -t UTF-8");
    return true;
}

static bool read_all(struct log_reader *reader, gzFile file, off_t size, struct error *error)
{
    static char chunk[CHUNK_SIZE];
    bool at_start = true;
    for (int len; (len = gzread(file, chunk, sizeof chunk)) > 0; at_start = false) {
        struct span input = {chunk, (size_t)len};
        if (at_start && !check_encoding(input, error))
            return false;
        log_reader_feed(reader, input);
        reader->bytes_read += input.len;
        char share[32] = "";
        if (size > 0)
            snprintf(share, sizeof share, ", %d%% of this file", (int)(100 * gzoffset(file) / size));
        progress_show("Reading: %" PRIu64 " MiB, %" PRIu64 " events%s", reader->bytes_read / MIB,
                      reader->events, share);
    }

    int problem;
    gzerror(file, &problem);
    if (problem == Z_BUF_ERROR)
        buf_printf(&reader->notices, "%s: the gzip data is cut short; read as far as it goes\n",
                   reader->name);
    else if (problem != Z_OK)
        return fail(error, "%s", problem == Z_ERRNO ? strerror(errno) : "the gzip data is damaged");
    log_reader_end_file(reader);
    return true;
}

bool log_reader_read_file(struct log_reader *reader, const char *path, struct error *error)
{
    bool is_stdin = strcmp(path, "-") == 0;
    struct stat status;
    reader->name = is_stdin ? "standard input" : path;
    int fd = is_stdin ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    gzFile file = fd >= 0 && fstat(fd, &status) == 0 ? gzdopen(fd, "rb") : NULL;
    if (!file) {
        error_set(error, "cannot read %s: %s", reader->name, strerror(errno));
        if (fd >= 0)
            close(fd);
        return false;
    }
    bool ok = read_all(reader, file, S_ISREG(status.st_mode) ? status.st_size : 0, error);
    progress_clear();
    gzclose(file);
    return ok || fail_in(error, "cannot read %s", reader->name);
}
