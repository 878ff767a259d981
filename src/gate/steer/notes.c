#include "gate/steer/notes.h"

#include "lib/base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define FRESH_FOR (20 * SECOND)

const char *const gap_reason_names[GAP_REASON_COUNT] = {
    "node_started", "lease_ended", "rules_removed", "given_back", "older_connections",
};

int64_t node_uptime(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec * SECOND + now.tv_nsec / 1000000;
}

void note_path(char path[PATH_SIZE], const char *dir, const char *side, const char *name)
{
    snprintf(path, PATH_SIZE, "%s/%s/%s", dir, side, name);
}

bool file_replace(const char *path, const struct buf *contents, struct error *error)
{
    char draft[PATH_SIZE + sizeof ".new"];
    if (contents->failed)
        return fail_memory(error);
    snprintf(draft, sizeof draft, "%s.new", path);
    int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    errno = fd < 0 ? errno : ENOSPC; // for a short write
    bool replaced = fd >= 0 && write(fd, contents->data, contents->len) == (ssize_t)contents->len &&
                    rename(draft, path) == 0;
    if (!replaced)
        error_set(error, "cannot write %s: %s", path, strerror(errno));
    if (fd >= 0)
        close(fd);
    return replaced;
}

cJSON *note_load(const char *path)
{
    AUTO_BUF struct buf text = {0};
    struct error ignored;
    // Only a regular file has a version. Reading a pipe could take for ever.
    bool loaded = file_version_of(path).inode != 0 && file_read(path, NULL, &text, &ignored);
    return loaded ? json_parse(buf_span(&text)) : NULL;
}

int64_t note_number(const cJSON *note, const char *name, int64_t max)
{
    double value = cJSON_GetNumberValue(json_get_member(note, name));
    return value >= 0 && value <= (double)max ? (int64_t)value : 0;
}

bool note_flag(const cJSON *note, const char *name)
{
    return note_number(note, name, 1) == 1;
}

void gap_write(struct buf *out, const char *name, const struct gap *gap)
{
    buf_printf(out, ",\"%s\":{\"from\":%" PRId64 ",\"until\":%" PRId64 ",\"reason\":%u}", name, gap->from,
               gap->until, gap->reason);
}

struct gap gap_read(const cJSON *note, const char *name)
{
    const cJSON *gap = json_get_object(note, name);
    double from = cJSON_GetNumberValue(json_get_member(gap, "from")); // negative before the node's start
    return (struct gap){from > -NEVER && from < NEVER ? (int64_t)from : 0, note_number(gap, "until", NEVER),
                        (enum gap_reason)note_number(gap, "reason", GAP_REASON_COUNT - 1)};
}

static bool finish_note(const char *dir, const char *side, struct buf *text, const struct error *problem,
                        struct error *error)
{
    char path[PATH_SIZE];
    note_path(path, dir, side, NOTE_FILE);
    json_write_member(text, "problem", span_of(problem->text));
    buf_printf(text, ",\"written\":%" PRId64 "}\n", node_uptime());
    return file_replace(path, text, error);
}

static cJSON *load_note(const char *dir, const char *side)
{
    char path[PATH_SIZE];
    note_path(path, dir, side, NOTE_FILE);
    return note_load(path);
}

bool serve_note_write(const char *dir, const struct serve_note *note, struct error *error)
{
    AUTO_BUF struct buf text = {0};
    buf_printf(&text,
               "{\"secondPair\":%d,\"enforces\":%d,\"ready\":%d,\"confirmed\":%d,\"gapRecorded\":%" PRId64,
               note->has_second_pair, note->enforces, note->ready, note->confirmed, note->gap_recorded);
    return finish_note(dir, SERVE_FOLDER, &text, &note->problem, error);
}

void serve_note_read(const char *dir, struct serve_note *note)
{
    AUTO_JSON cJSON *json = load_note(dir, SERVE_FOLDER);
    *note = (struct serve_note){
        .has_second_pair = note_flag(json, "secondPair"),
        .enforces = note_flag(json, "enforces"),
        .ready = note_flag(json, "ready"),
        .confirmed = note_flag(json, "confirmed"),
        .gap_recorded = note_number(json, "gapRecorded", NEVER),
    };
    error_set(&note->problem, "%.*s", SPAN_ARG(span_of(json_get_string(json, "problem"))));
}

bool steer_note_write(const char *dir, const struct steer_note *note, struct error *error)
{
    AUTO_BUF struct buf text = {0};
    buf_printf(&text, "{\"hold\":%u,\"leaving\":%d,\"olderConnections\":%" PRIu64, note->hold, note->leaving,
               note->older_connections);
    gap_write(&text, "gap", &note->gap);
    return finish_note(dir, STEER_FOLDER, &text, &note->problem, error);
}

void steer_note_read(const char *dir, struct steer_note *note)
{
    AUTO_JSON cJSON *json = load_note(dir, STEER_FOLDER);
    *note = (struct steer_note){
        .hold = (enum hold)note_number(json, "hold", HOLD_COUNT - 1),
        .leaving = note_flag(json, "leaving"),
        .gap = gap_read(json, "gap"),
        .older_connections = (uint64_t)note_number(json, "olderConnections", NEVER),
    };
    error_set(&note->problem, "%.*s", SPAN_ARG(span_of(json_get_string(json, "problem"))));
}

bool note_is_fresh(const char *dir, const char *side)
{
    AUTO_JSON cJSON *json = load_note(dir, side);
    return json && node_uptime() - note_number(json, "written", NEVER) < FRESH_FOR;
}

bool kubelet_url_read(const char *dir, struct file_set *files, struct url *url, struct error *error)
{
    char path[PATH_SIZE];
    AUTO_BUF struct buf text = {0};
    note_path(path, dir, STEER_FOLDER, KUBELET_URL_FILE);
    return file_read(path, files, &text, error) && url_parse(buf_string(&text), url, error);
}

bool serve_mark_alive(const char *dir, struct error *error)
{
    char path[PATH_SIZE];
    note_path(path, dir, SERVE_FOLDER, ALIVE_FILE);
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return (fd >= 0 && fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0) ||
           fail(error, "cannot lock %s: %s", path, strerror(errno));
}

bool serve_is_alive(const char *dir)
{
    char path[PATH_SIZE];
    struct flock lock = {.l_type = F_RDLCK};
    note_path(path, dir, SERVE_FOLDER, ALIVE_FILE);
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool locked = fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    close(fd);
    return locked;
}
