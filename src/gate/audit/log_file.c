#include "gate/audit/log_file.h"

#include "gate/audit/backups.h"
#include "lib/base/file.h"
#include "lib/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

// A sensitive event waits for all that precedes it to reach the disk, so a flood must not leave much there.
#define DIRTY_LIMIT (4 * MIB)
// How often the file may turn out to have been replaced while one write waits for its lock.
#define REOPEN_LIMIT 8

// Each log has a thread of its own.
static _Thread_local struct log_limit complaints;

static bool ends_in_torn_line(const char *path, off_t size)
{
    char last = '\n';
    int fd = size > 0 ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd >= 0) {
        (void)!pread(fd, &last, 1, size - 1);
        close(fd);
    }
    return last != '\n';
}

bool log_file_open(struct log_file *file, const struct log_options *options, struct error *error)
{
    struct stat status;
    *file = (struct log_file){.options = *options, .fd = STDOUT_FILENO};
    if (strcmp(options->path, "-") == 0)
        return true;
    file->fd = open(options->path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0600);
    if (file->fd < 0 || fstat(file->fd, &status) != 0) {
        error_set(error, "cannot open %s: %s; create its folder, and let the gate write there", options->path,
                  strerror(errno));
        log_file_close(file);
        return false;
    }
    // Such as /dev/stdout, which may lead to a regular file that is not ours to rotate.
    struct span folder = file_folder(options->path);
    bool is_alias =
        span_is(folder, "/dev") || span_is(folder, "/dev/fd") || span_starts_with(folder, SPAN("/proc/"));
    file->regular = S_ISREG(status.st_mode) && !is_alias;
    return true;
}

void log_file_close(struct log_file *file)
{
    if (file->fd >= 0 && strcmp(file->options.path, "-") != 0)
        close(file->fd);
    file->fd = -1;
}

static bool is_at_its_path(const struct log_file *file)
{
    struct stat ours, named;
    return fstat(file->fd, &ours) == 0 && stat(file->options.path, &named) == 0 &&
           ours.st_dev == named.st_dev && ours.st_ino == named.st_ino;
}

static bool reopen(struct log_file *file)
{
    struct log_file next;
    struct error error;
    if (log_file_open(&next, &file->options, &error) &&
        (next.regular || fail(&error, "%s is no longer a regular file", file->options.path))) {
        log_file_close(file);
        *file = next;
        return true;
    }
    log_file_close(&next);
    log_limited(&complaints, "the audit log was moved or removed, and cannot be reopened: %s", error.text);
    return false;
}

void log_file_follow_path(struct log_file *file)
{
    if (file->regular && !is_at_its_path(file))
        reopen(file);
}

struct log_space log_file_measure(const struct log_file *file)
{
    struct statfs disk;
    bool is_known = file->regular && fstatfs(file->fd, &disk) == 0 && disk.f_blocks > 0;
    return (struct log_space){
        .used = file->regular ? backups_young_size(file->options.path, file->options.min_age) : 0,
        .disk_free = is_known ? disk.f_bavail * (uint64_t)disk.f_frsize : UINT64_MAX,
    };
}

// Locks the file that the path leads to, and learns what others have written to it. A file system that has
// no locks is written to without.
static void lock(struct log_file *file)
{
    flock(file->fd, LOCK_EX);
    for (int i = 0; i < REOPEN_LIMIT && !is_at_its_path(file) && reopen(file); i++)
        flock(file->fd, LOCK_EX);
    struct stat status;
    if (fstat(file->fd, &status) == 0 && (uint64_t)status.st_size != file->size) {
        file->size = (uint64_t)status.st_size;
        file->torn = ends_in_torn_line(file->options.path, status.st_size);
    }
}

static void rotate(struct log_file *file)
{
    if (!backup_make(file->options.path))
        return;
    lock(file);
    if (file->options.max_backups > 0)
        backups_prune(file->options.path, file->options.max_backups, file->options.min_age);
}

static size_t write_all(struct log_file *file, struct span bytes)
{
    size_t done = 0;
    while (done < bytes.len) {
        ssize_t written = write(file->fd, bytes.ptr + done, bytes.len - done);
        if (written < 0 && errno == EAGAIN) {
            poll(&(struct pollfd){.fd = file->fd, .events = POLLOUT}, 1, -1);
        } else if (written < 0 && errno != EINTR) {
            log_limited(&complaints, "cannot write the audit log: %s; events are being dropped",
                        strerror(errno));
            break;
        }
        done += written > 0 ? (size_t)written : 0;
    }
    file->size += done;
    return done;
}

static size_t whole_lines_within(struct span lines, size_t len)
{
    const char *last = memrchr(lines.ptr, '\n', MIN(len, lines.len));
    return last ? (size_t)(last - lines.ptr) + 1 : 0;
}

static size_t write_lines(struct log_file *file, struct span lines)
{
    if (file->torn && write_all(file, SPAN("\n")) == 0)
        return 0;
    size_t written = write_all(file, lines);
    size_t whole = whole_lines_within(lines, written);
    file->torn = written > whole;

    struct stat status;
    if (file->torn && file->regular && fstat(file->fd, &status) == 0 &&
        ftruncate(file->fd, status.st_size - (off_t)(written - whole)) == 0) {
        file->size -= written - whole;
        file->torn = false;
    }
    file->dirty += written;
    if (file->regular && file->dirty >= DIRTY_LIMIT) {
        // What earlier rounds wrote leaves the cache, so that a flood goes on reusing the same few pages.
        if (file->size > file->dirty)
            posix_fadvise(file->fd, 0, (off_t)(file->size - file->dirty), POSIX_FADV_DONTNEED);
        sync_file_range(file->fd, 0, 0, SYNC_FILE_RANGE_WRITE); // starts writing, and does not wait
        file->dirty = 0;
    }
    return whole;
}

// False if what was written is in no file that anyone could read, or did not reach the disk when it had to.
static bool is_kept(const struct log_file *file, bool durable)
{
    struct stat status;
    if (durable && fdatasync(file->fd) != 0 && errno != EINVAL) {
        log_limited(&complaints, "cannot flush the audit log to disk: %s", strerror(errno));
        return false;
    }
    return fstat(file->fd, &status) == 0 && status.st_nlink > 0;
}

// How much of `lines` goes into the present file, once it has been rotated if need be.
static size_t make_room(struct log_file *file, struct span lines)
{
    uint64_t limit = file->options.max_size;
    if (limit == 0)
        return lines.len;
    size_t first_line = (size_t)((const char *)memchr(lines.ptr, '\n', lines.len) - lines.ptr) + 1;
    if (file->size > 0 && file->size + first_line > limit)
        rotate(file);
    return file->size + first_line > limit ? lines.len : whole_lines_within(lines, limit - file->size);
}

size_t log_file_write(struct log_file *file, struct span lines, bool durable)
{
    if (!file->regular)
        return lines.len > 0 ? write_lines(file, lines) : 0;
    size_t done = 0;
    while (done < lines.len) {
        struct span rest = span_skip(lines, done);
        lock(file);
        size_t wanted = make_room(file, rest);
        size_t written = write_lines(file, span_head(rest, wanted));
        flock(file->fd, LOCK_UN);
        if (!is_kept(file, durable))
            break;
        done += written;
        if (written < wanted)
            break;
    }
    return done;
}
