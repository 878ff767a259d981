#include "tools/session/spool.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define EXTENT_LIMIT MIB

// Of whole lines.
struct spooled_range {
    uint64_t offset;
    uint32_t len;
    bool in_file;
};

static FILE *open_nameless_file(void)
{
    AUTO_BUF struct buf path = {0};
    const char *folder = getenv("TMPDIR");
    buf_printf(&path, "%s/kubelet-gate-XXXXXX", folder && *folder ? folder : "/tmp");
    int fd = *buf_string(&path) ? mkostemp(path.data, O_CLOEXEC) : -1;
    FILE *file = fd >= 0 && unlink(path.data) == 0 ? fdopen(fd, "w+") : NULL;
    if (!file && fd >= 0)
        close(fd);
    return file;
}

bool spool_add(struct spool *spool, struct kept_lines *kept, struct span line)
{
    bool in_file = spool->file || spool->memory.len + line.len >= SPOOL_MEMORY_LIMIT;
    struct spooled_range extent = {in_file ? spool->file_size : spool->memory.len, (uint32_t)line.len,
                                   in_file};
    if (!in_file)
        buf_add(&spool->memory, line);
    else if ((spool->file || (spool->file = open_nameless_file())) &&
             fwrite(line.ptr, line.len, 1, spool->file))
        spool->file_size += line.len;
    else
        return false;
    kept->size += line.len;
    struct spooled_range *last =
        kept->extents.len > 0 ? (struct spooled_range *)(void *)(kept->extents.data + kept->extents.len) - 1
                              : NULL;
    if (last && last->in_file == in_file && last->offset + last->len == extent.offset &&
        last->len < EXTENT_LIMIT)
        last->len += extent.len;
    else
        buf_add(&kept->extents, (struct span){(const char *)&extent, sizeof extent});
    return !spool->memory.failed && !kept->extents.failed;
}

bool spool_each_line(struct spool *spool, const struct kept_lines *kept,
                     bool (*take)(void *context, struct span line), void *context)
{
    AUTO_BUF struct buf read = {0};
    const struct spooled_range *extents = (const struct spooled_range *)(const void *)kept->extents.data;
    for (size_t i = 0; i < kept->extents.len / sizeof *extents; i++) {
        size_t len = extents[i].len;
        if (extents[i].in_file &&
            (fflush(spool->file) != 0 || !buf_reserve(&read, len) ||
             pread(fileno(spool->file), read.data, len, (off_t)extents[i].offset) != (ssize_t)len))
            return false;
        struct span lines = {extents[i].in_file ? read.data : spool->memory.data + extents[i].offset, len};
        while (lines.len > 0)
            if (!take(context, span_cut(&lines, '\n')))
                return true;
    }
    return true;
}

void spool_free(struct spool *spool)
{
    buf_free(&spool->memory);
    if (spool->file)
        fclose(spool->file);
}
