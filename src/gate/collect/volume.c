#include "gate/collect/volume.h"

#include "gate/collect/names.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define BLOCK_SIZE (4 * KIB)
// So that the rows of what was stored last can still be written.
#define RESERVE MIB
#define SHARE_OF_WHAT_IS_LEFT 2
#define OLDEST_DAY_WITHOUT_RETENTION 366

static bool fail_on(const char *verb, const char *path, struct error *error)
{
    return fail(error, "cannot %s %s in the collector's volume: %s", verb, path, strerror(errno));
}

struct volume_path volume_path(const char *format, ...)
{
    struct volume_path path;
    va_list args;
    va_start(args, format);
    int len = vsnprintf(path.text, sizeof path.text, format, args);
    va_end(args);
    if (len >= (int)sizeof path.text) // no call takes an empty path, whereas a cut one is another file's
        path.text[0] = '\0';
    return path;
}

bool volume_open(struct volume *volume, const char *folder, struct error *error)
{
    volume->root = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    // A process that was killed may have left files unsynced, which this one would acknowledge.
    if (volume->root >= 0)
        syncfs(volume->root);
    return (volume->root >= 0 && access(folder, W_OK) == 0) ||
           fail(error, "cannot write in %s: %s", folder, strerror(errno));
}

bool volume_list(const struct volume *volume, const char *folder, struct buf *names, struct error *error)
{
    int fd = openat(volume->root, folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = fd >= 0 ? fdopendir(fd) : NULL;
    if (!listing && fd >= 0)
        close(fd);
    if (!listing)
        return errno == ENOENT || errno == ENOTDIR || fail_on("list", folder, error);
    errno = 0;
    for (const struct dirent *entry; (entry = readdir(listing)); errno = 0)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            buf_add(names, (struct span){entry->d_name, strlen(entry->d_name) + 1});
    bool is_listed = errno == 0 || fail_on("list", folder, error);
    closedir(listing);
    return is_listed && (!names->failed || fail_memory(error));
}

static int compare_days(const void *a, const void *b)
{
    return (int)(*(const int64_t *)a - *(const int64_t *)b);
}

bool volume_list_days(const struct volume *volume, struct buf *days, struct error *error)
{
    AUTO_BUF struct buf names = {0};
    int64_t day;
    if (!volume_list(volume, ".", &names, error))
        return false;
    for (struct span rest = buf_span(&names); rest.len > 0;)
        if (day_parse(span_cut(&rest, '\0'), &day))
            buf_add(days, (struct span){(const char *)&day, sizeof day});
    if (days->len > 0)
        qsort(days->data, days->len / sizeof day, sizeof day, compare_days);
    return !days->failed || fail_memory(error);
}

bool volume_file_size(const struct volume *volume, const char *path, uint64_t *size, struct error *error)
{
    struct stat status = {0};
    // One that has just gone was torn, and is being replaced.
    bool is_known = fstatat(volume->root, path, &status, 0) == 0 || errno == ENOENT;
    *size = (uint64_t)status.st_size;
    return is_known || fail_on("measure", path, error);
}

bool volume_read(const struct volume *volume, const char *path, uint64_t offset, size_t len, struct buf *out,
                 struct error *error)
{
    if (!buf_reserve(out, len))
        return fail_memory(error);
    int fd = openat(volume->root, path, O_RDONLY | O_CLOEXEC);
    size_t done = 0;
    for (ssize_t got = fd >= 0; got > 0 && done < len; done += (size_t)MAX(got, 0)) {
        errno = ENODATA;
        got = TEMP_FAILURE_RETRY(pread(fd, out->data + out->len + done, len - done, (off_t)(offset + done)));
    }
    bool is_read = (fd >= 0 && done == len) || fail_on("read", path, error);
    if (fd >= 0)
        close(fd);
    out->len += is_read ? len : 0;
    return is_read;
}

// Makes a new name outlast a crash. A bucket has no folders to sync, and may say so with any error.
static void sync_folder_of(const struct volume *volume, const char *path)
{
    const char *slash = strrchr(path, '/');
    struct volume_path folder = slash ? volume_path("%.*s", (int)(slash - path), path) : volume_path(".");
    int fd = openat(volume->root, folder.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0) {
        fdatasync(fd);
        close(fd);
    }
}

static int create(const struct volume *volume, const char *path)
{
    const int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    int fd = openat(volume->root, path, flags, 0640);
    if (fd >= 0 || errno != ENOENT)
        return fd;
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        struct volume_path folder = volume_path("%.*s", (int)(slash - path), path);
        if (mkdirat(volume->root, folder.text, 0750) == 0)
            sync_folder_of(volume, folder.text);
        else if (errno != EEXIST)
            return -1;
    }
    return openat(volume->root, path, flags, 0640);
}

bool volume_write(const struct volume *volume, const char *path, struct span bytes, struct error *error)
{
    int fd = create(volume, path);
    if (fd < 0)
        return fail_on("create", path, error);
    for (ssize_t written = 1; written > 0 && bytes.len > 0; bytes = span_skip(bytes, (size_t)MAX(written, 0)))
        written = TEMP_FAILURE_RETRY(write(fd, bytes.ptr, bytes.len));
    bool is_written = (bytes.len == 0 && fdatasync(fd) == 0) || fail_on("write", path, error);
    // A bucket gets the file only now.
    if (close(fd) != 0 && is_written)
        is_written = fail_on("write", path, error);
    if (is_written)
        sync_folder_of(volume, path);
    else
        volume_remove_file(volume, path);
    return is_written;
}

void volume_remove_file(const struct volume *volume, const char *path)
{
    unlinkat(volume->root, path, 0);
}

// Adds what lies at and below `path` to `total`, or removes it if that is NULL.
// NOLINTNEXTLINE(misc-no-recursion): the length of a path bounds the depth
static bool walk(const struct volume *volume, const char *path, struct amount *total, struct error *error)
{
    AUTO_BUF struct buf names = {0};
    struct stat status;
    if (fstatat(volume->root, path, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return errno == ENOENT || fail_on("measure", path, error);
    if (S_ISDIR(status.st_mode) && !volume_list(volume, path, &names, error))
        return false;
    for (struct span rest = buf_span(&names); rest.len > 0;)
        if (!walk(volume, volume_path("%s/%s", path, span_cut(&rest, '\0').ptr).text, total, error))
            return false;
    if (!total)
        return unlinkat(volume->root, path, S_ISDIR(status.st_mode) ? AT_REMOVEDIR : 0) == 0 ||
               errno == ENOENT || fail_on("remove", path, error);
    total->bytes += MAX((uint64_t)status.st_size, BLOCK_SIZE);
    total->files++;
    return true;
}

bool volume_takes_day(const struct volume *volume, int64_t day)
{
    int64_t age = day_of(clock_wall_micros()) - day;
    return age >= -1 &&
           age <= (volume->retention_days > 0 ? volume->retention_days : OLDEST_DAY_WITHOUT_RETENTION);
}

bool volume_remove_old_days(struct volume *volume, struct error *error)
{
    AUTO_BUF struct buf days = {0};
    if (volume->retention_days == 0)
        return true;
    if (!volume_list_days(volume, &days, error))
        return false;
    int64_t oldest_kept = day_of(clock_wall_micros()) - volume->retention_days;
    const int64_t *day = (const int64_t *)(void *)days.data;
    for (size_t i = 0; i < days.len / sizeof *day && day[i] < oldest_kept; i++) {
        if (!walk(volume, day_name(day[i]).text, NULL, error))
            return false;
        volume->removals++;
        log_info("removed the evidence of %s, which is past --retention", day_name(day[i]).text);
    }
    return true;
}

bool volume_measure(const struct volume *volume, struct amount *used, struct amount *left,
                    struct error *error)
{
    struct statfs status;
    if (fstatfs(volume->root, &status) != 0)
        return fail_on("measure", "the free space", error);
    // A file system that gives no total has no limit.
    const uint64_t unlimited = UINT64_MAX / SHARE_OF_WHAT_IS_LEFT, block = (uint64_t)status.f_bsize;
    *used = (struct amount){(status.f_blocks - status.f_bfree) * block, status.f_files - status.f_ffree};
    *left = (struct amount){status.f_blocks > 0 ? MIN(status.f_bavail, unlimited / block) * block : unlimited,
                            status.f_files > 0 ? MIN(status.f_ffree, unlimited) : unlimited};
    return true;
}

static bool is_within_share(struct amount used, struct amount left)
{
    return used.bytes <= SHARE_OF_WHAT_IS_LEFT * left.bytes &&
           used.files <= SHARE_OF_WHAT_IS_LEFT * left.files;
}

static bool measure_share(const struct volume *volume, const char *node, struct node_share *share,
                          struct error *error)
{
    AUTO_BUF struct buf days = {0};
    *share = (struct node_share){.removals = volume->removals};
    if (!volume_list_days(volume, &days, error))
        return false;
    const int64_t *day = (const int64_t *)(void *)days.data;
    for (size_t i = 0; i < days.len / sizeof *day; i++)
        if (!walk(volume, volume_path("%s/%s", day_name(day[i]).text, node).text, &share->used, error))
            return false;
    return share->is_measured = true;
}

bool volume_claim(const struct volume *volume, const char *node, struct node_share *share, size_t bytes,
                  struct error *error)
{
    struct amount used, left;
    if (!volume_measure(volume, &used, &left, error))
        return false;
    if (left.bytes < bytes + RESERVE || left.files == 0)
        return fail(error, "the collector's volume is full; enlarge it, or shorten the retention");
    // No node holds more than all together, so while there is room nothing needs measuring.
    if (!is_within_share(used, left)) {
        if ((!share->is_measured || share->removals != volume->removals) &&
            !measure_share(volume, node, share, error))
            return false;
        if (!is_within_share(share->used, left))
            return fail(error, "%s has used its share of the collector's volume, which is nearly full", node);
    }
    share->used.bytes += MAX(bytes, BLOCK_SIZE);
    share->used.files += 2; // it may bring a folder
    return true;
}
