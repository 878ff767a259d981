#include "lib/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

struct file_version file_version_of(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return (struct file_version){0};
    return (struct file_version){
        .device = (int64_t)status.st_dev,
        .inode = (int64_t)status.st_ino,
        .size = status.st_size,
        .modified_nanos =
            (int64_t)((uint64_t)status.st_mtim.tv_sec * 1000000000 + (uint64_t)status.st_mtim.tv_nsec),
        .changed_nanos =
            (int64_t)((uint64_t)status.st_ctim.tv_sec * 1000000000 + (uint64_t)status.st_ctim.tv_nsec),
    };
}

bool file_set_note(struct file_set *set, const char *path)
{
    for (size_t i = 0; i < set->count; i++)
        if (strcmp(set->files[i].path, path) == 0)
            return true;
    char *copy = set->count < FILE_SET_LIMIT ? strdup(path) : NULL;
    if (!copy)
        return false;
    set->files[set->count].path = copy;
    set->files[set->count++].version = file_version_of(path);
    return true;
}

void file_set_free(struct file_set *set)
{
    while (set->count > 0)
        free(set->files[--set->count].path);
}

static bool read_all(int fd, struct buf *out, struct error *error)
{
    for (;;) {
        if (!buf_reserve(out, 4 * KIB))
            return fail_memory(error);
        ssize_t got = read(fd, out->data + out->len, out->capacity - out->len - 1);
        if (got == 0)
            return true;
        if (got < 0 && errno != EINTR)
            return fail(error, "%s", strerror(errno));
        out->len += got < 0 ? 0 : (size_t)got;
        if (out->len > FILE_SIZE_LIMIT)
            return fail(error, "the file is larger than the limit of %zu MiB", FILE_SIZE_LIMIT / MIB);
    }
}

bool file_read(const char *path, struct file_set *noted, struct buf *out, struct error *error)
{
    buf_clear(out);
    if (noted && !file_set_note(noted, path))
        return fail(error, "cannot watch %s: too many files, or out of memory", path);

    // Opened without blocking, because a FIFO that has no writer would hold us for ever.
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return fail(error, "cannot read %s: %s; check the path and its permissions", path, strerror(errno));
    fcntl(fd, F_SETFL, 0);
    bool ok = read_all(fd, out, error);
    close(fd);
    if (!ok)
        return fail_in(error, "cannot read %s", path);

    if (span_starts_with(buf_span(out), SPAN("\xef\xbb\xbf")))
        buf_consume(out, 3);
    return true;
}

struct span file_folder(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (struct span){path, MAX((size_t)(slash - path), 1)} : SPAN(".");
}
