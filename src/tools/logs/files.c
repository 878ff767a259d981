#include "tools/logs/files.h"

#include "tools/output/progress.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#define CHUNK_SIZE (64 * KIB)

// `size` is 0 where it is not known, as for a pipe.
static bool read_chunks(gzFile file, const char *name, off_t size, const struct file_sink *sink,
                        struct error *error)
{
    static char chunk[CHUNK_SIZE];
    uint64_t total = 0;
    sink->begin(sink->context, name);
    for (int len; (len = gzread(file, chunk, sizeof chunk)) > 0;) {
        struct span input = {chunk, (size_t)len};
        if (!sink->feed(sink->context, input, error))
            return false;
        total += input.len;
        char share[32] = "";
        if (size > 0)
            snprintf(share, sizeof share, ", %d%% of this file", (int)(100 * gzoffset(file) / size));
        progress_show("Reading: %" PRIu64 " MiB%s", total / MIB, share);
    }

    int problem;
    gzerror(file, &problem);
    if (problem != Z_OK && problem != Z_BUF_ERROR)
        return fail(error, "%s", problem == Z_ERRNO ? strerror(errno) : "the gzip data is damaged");
    return sink->end(sink->context, problem == Z_BUF_ERROR, error);
}

// Takes over `fd`, which is negative if opening failed.
static bool read_file(int fd, const char *name, const struct file_sink *sink, struct error *error)
{
    struct stat status;
    gzFile file = fd >= 0 && fstat(fd, &status) == 0 ? gzdopen(fd, "rb") : NULL;
    if (!file) {
        error_set(error, "cannot read %s: %s", name, strerror(errno));
        if (fd >= 0)
            close(fd);
        return false;
    }
    bool ok = read_chunks(file, name, S_ISREG(status.st_mode) ? status.st_size : 0, sink, error);
    progress_clear();
    gzclose(file);
    return ok || fail_in(error, "cannot read %s", name);
}

static int is_not_hidden(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

// Links to files count, since /var/log/containers holds nothing else. Links to folders could form a loop, and
// a named pipe would block. A link that leads nowhere is tried, so that it is reported.
static bool is_worth_reading(const char *path, const struct file_sink *sink)
{
    struct stat entry, target;
    if (lstat(path, &entry) != 0)
        return true;
    if (sink->wants && !sink->wants(sink->context, span_of(path), S_ISDIR(entry.st_mode)))
        return false;
    return S_ISDIR(entry.st_mode) || stat(path, &target) != 0 || S_ISREG(target.st_mode);
}

// NOLINTNEXTLINE(misc-no-recursion): the longest path that the kernel takes bounds the depth
static bool read_folder(const char *folder, const struct file_sink *sink, struct error *error)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, is_not_hidden, alphasort);
    if (count < 0)
        return fail(error, "cannot read %s: %s", folder, strerror(errno));
    bool ok = true;
    for (int i = 0; i < count; i++) {
        AUTO_BUF struct buf path = {0};
        buf_printf(&path, "%s%s%s", folder, span_ends_with(span_of(folder), SPAN("/")) ? "" : "/",
                   entries[i]->d_name);
        ok = ok && (!path.failed || fail_memory(error)) &&
             (!is_worth_reading(buf_string(&path), sink) || files_read(buf_string(&path), sink, error));
        free(entries[i]);
    }
    free(entries);
    return ok;
}

// NOLINTNEXTLINE(misc-no-recursion)
bool files_read(const char *path, const struct file_sink *sink, struct error *error)
{
    struct stat status;
    if (strcmp(path, "-") == 0)
        return read_file(dup(STDIN_FILENO), "standard input", sink, error);
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return read_folder(path, sink, error);
    return read_file(open(path, O_RDONLY | O_CLOEXEC), path, sink, error);
}
