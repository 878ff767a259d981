#include "gate/audit/backups.h"

#include "lib/base/clock.h"
#include "lib/base/log.h"

#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define TIME_PATTERN \
    "[0-9][0-9][0-9][0-9]-[01][0-9]-[0-3][0-9]T[0-2][0-9]-[0-5][0-9]-[0-5][0-9].[0-9][0-9][0-9]"
#define MICROS_PER_MILLI 1000

// Each log has a thread of its own.
static _Thread_local struct log_limit complaints;

// The length of the path without its extension.
static size_t stem_length(const char *path)
{
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    const char *dot = strrchr(name, '.');
    return dot && dot > name ? (size_t)(dot - path) : strlen(path);
}

static void write_glob_literal(struct buf *out, struct span text)
{
    for (size_t i = 0; i < text.len; i++) {
        buf_add_text(out, strchr("*?[\\", text.ptr[i]) ? "\\" : "");
        buf_add_char(out, text.ptr[i]);
    }
}

// Oldest first. The caller frees `backups` if this is true.
static bool find_backups(const char *path, glob_t *backups)
{
    AUTO_BUF struct buf pattern = {0};
    write_glob_literal(&pattern, span_head(span_of(path), stem_length(path)));
    buf_add_text(&pattern, "-" TIME_PATTERN);
    write_glob_literal(&pattern, span_skip(span_of(path), stem_length(path)));
    return !pattern.failed && glob(buf_string(&pattern), 0, NULL, backups) == 0;
}

// The time in a backup's name, in microseconds; 0 if it is no time.
static int64_t time_of_backup(const char *backup, const char *path)
{
    struct tm time = {0};
    uint64_t millis = 0;
    const char *stamp =
        backup + strlen(backup) - strlen(path + stem_length(path)) - strlen("2006-01-02T15-04-05.000");
    const char *fraction = strptime(stamp, "%Y-%m-%dT%H-%M-%S.", &time);
    if (!fraction || !span_to_uint(span_head(span_of(fraction), 3), 999, &millis))
        return 0;
    return (timegm(&time) * SECOND + (int64_t)millis) * MICROS_PER_MILLI;
}

static void name_backup(struct buf *name, const char *path, int64_t micros)
{
    size_t stem = stem_length(path);
    buf_clear(name);
    buf_printf(name, "%.*s-", (int)stem, path);
    clock_write_timestamp(name, micros);
    if (name->failed)
        return;
    name->len -= strlen("000Z");
    for (size_t i = stem; i < name->len; i++)
        if (name->data[i] == ':')
            name->data[i] = '-';
    buf_add_text(name, path + stem);
}

bool backup_make(const char *path)
{
    int64_t micros = clock_wall_micros();
    glob_t backups;
    if (find_backups(path, &backups)) {
        for (size_t i = 0; i < backups.gl_pathc; i++)
            micros = MAX(micros, time_of_backup(backups.gl_pathv[i], path) + MICROS_PER_MILLI);
        globfree(&backups);
    }
    AUTO_BUF struct buf backup = {0};
    name_backup(&backup, path, micros);
    if (!backup.failed && (rename(path, buf_string(&backup)) == 0 || errno == ENOENT))
        return true;
    log_limited(&complaints, "cannot rotate the audit log %s: %s", path, strerror(errno));
    return false;
}

static uint64_t size_if_young(const char *file, int64_t min_age)
{
    struct stat status;
    if (min_age == 0 || stat(file, &status) != 0)
        return 0;
    int64_t age = clock_wall_micros() / MICROS_PER_MILLI - (status.st_mtime + 1) * SECOND;
    return age < min_age ? (uint64_t)status.st_size : 0;
}

void backups_prune(const char *path, size_t keep, int64_t min_age)
{
    glob_t backups;
    if (!find_backups(path, &backups))
        return;
    for (size_t i = 0; i + keep < backups.gl_pathc; i++)
        if (size_if_young(backups.gl_pathv[i], min_age) == 0 && unlink(backups.gl_pathv[i]) == 0)
            log_info("removed the oldest audit log, %s", backups.gl_pathv[i]);
    globfree(&backups);
}

uint64_t backups_young_size(const char *path, int64_t min_age)
{
    uint64_t size = size_if_young(path, min_age);
    glob_t backups;
    if (min_age == 0 || !find_backups(path, &backups))
        return size;
    for (size_t i = 0; i < backups.gl_pathc; i++)
        size += size_if_young(backups.gl_pathv[i], min_age);
    globfree(&backups);
    return size;
}
