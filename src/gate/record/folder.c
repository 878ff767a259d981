#include "gate/record/folder.h"

#include "lib/base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define UUID_PATTERN "???????\?-???\?-???\?-???\?-????????????"
#define PARTY_ATTRIBUTE "user.kubelet-gate.party"
#define SENT_ATTRIBUTE "user.kubelet-gate.sent"

bool folder_open(struct folder *folder, const char *path, struct error *error)
{
    *folder = (struct folder){path, access(path, W_OK | X_OK) == 0 ? opendir(path) : NULL};
    if (!folder->entries)
        return fail(error, "cannot write in %s: %s; create that folder, and let the gate write there", path,
                    strerror(errno));
    if (getxattr(path, PARTY_ATTRIBUTE, NULL, 0) >= 0 || errno != ENOTSUP)
        return true;
    folder_close(folder);
    return fail(error,
                "the file system of %s has no extended attributes; use one that has, such as ext4 or XFS",
                path);
}

void folder_close(struct folder *folder)
{
    if (folder->entries)
        closedir(folder->entries);
    folder->entries = NULL;
}

bool folder_party_of(struct span name, struct digest *party)
{
    return EVP_Digest(name.ptr, name.len, (unsigned char *)party, NULL, EVP_sha256(), NULL);
}

int folder_create(const struct folder *folder, const char *name, const struct digest *party)
{
    int fd = openat(dirfd(folder->entries), name, O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    // The lock says that the file is open, to another gate too, and ends when its process is killed.
    if (fd < 0 || (fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0 &&
                   fsetxattr(fd, PARTY_ATTRIBUTE, party, sizeof *party, 0) == 0))
        return fd;
    int problem = errno;
    unlinkat(dirfd(folder->entries), name, 0);
    close(fd);
    errno = problem;
    return -1;
}

bool folder_still_has(const struct folder *folder, const char *name, int fd)
{
    struct stat named, opened;
    return fstatat(dirfd(folder->entries), name, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
           fstat(fd, &opened) == 0 && named.st_ino == opened.st_ino && named.st_dev == opened.st_dev;
}

size_t folder_append(int fd, uint64_t size, struct span text)
{
    size_t done = 0;
    while (done < text.len) {
        ssize_t written = write(fd, text.ptr + done, text.len - done);
        if (written < 0 && errno != EINTR) {
            int problem = errno;
            done = ftruncate(fd, (off_t)size) == 0 ? 0 : done;
            errno = problem;
            break;
        }
        done += written > 0 ? (size_t)written : 0;
    }
    return done;
}

int folder_open_to_read(const struct folder *folder, const char *name, bool *is_open)
{
    struct flock lock = {.l_type = F_RDLCK};
    int fd = openat(dirfd(folder->entries), name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    *is_open = fd >= 0 && fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    return fd;
}

void folder_mark_sent(int fd)
{
    fsetxattr(fd, SENT_ATTRIBUTE, "", 0, 0);
}

bool folder_remove_unless_open(const struct folder *folder, const char *name)
{
    bool is_open;
    int fd = folder_open_to_read(folder, name, &is_open);
    if (fd >= 0)
        close(fd);
    return fd >= 0 && !is_open && unlinkat(dirfd(folder->entries), name, 0) == 0;
}

static bool is_our_name(const char *name)
{
    return fnmatch(UUID_PATTERN RECORDING_EXTENSION, name, 0) == 0 ||
           fnmatch(UUID_PATTERN ".???\?-?\?-??" EVENTS_EXTENSION, name, 0) == 0;
}

bool folder_next(struct folder *folder, struct folder_entry *entry)
{
    for (const struct dirent *found; (found = readdir(folder->entries));) {
        char path[PATH_MAX];
        struct stat status;
        if (!is_our_name(found->d_name) ||
            fstatat(dirfd(folder->entries), found->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
            !S_ISREG(status.st_mode))
            continue;
        int64_t written = status.st_mtim.tv_sec * SECOND + status.st_mtim.tv_nsec / 1000000;
        *entry = (struct folder_entry){.name = found->d_name,
                                       .size = (uint64_t)status.st_size,
                                       .age = clock_wall_micros() / 1000 - written};
        snprintf(path, sizeof path, "%s/%s", folder->path, found->d_name);
        lgetxattr(path, PARTY_ATTRIBUTE, &entry->party, sizeof entry->party);
        entry->is_sent = entry->size == 0 || lgetxattr(path, SENT_ATTRIBUTE, NULL, 0) >= 0;
        return true;
    }
    rewinddir(folder->entries);
    return false;
}
