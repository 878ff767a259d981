#include "lib/net/watch.h"

#include "lib/base/list.h"
#include "lib/base/log.h"
#include "lib/base/metrics.h"

#include <stdlib.h>

// A load can fail for a passing reason, such as a lack of file descriptors.
#define POLLS_BETWEEN_RETRIES 5

struct watch {
    struct link link;
    const char *name;
    watch_load_fn *load;
    void *context;
    struct file_set files; // as of the last load, good or not
    struct file_version last_poll[FILE_SET_LIMIT];
    bool failing;
    unsigned polls_since_load;
    uint64_t successes, failures;
};

static struct list watches;

struct watch *watch_new(const char *name, watch_load_fn *load, void *context, struct error *error)
{
    struct watch *watch = malloc(sizeof *watch);
    if (!watch) {
        error_set(error, "out of memory");
        return NULL;
    }
    *watch = (struct watch){.name = name, .load = load, .context = context};
    if (!load(context, &watch->files, error)) {
        watch_free(watch);
        return NULL;
    }
    list_append(&watches, &watch->link);
    return watch;
}

void watch_free(struct watch *watch)
{
    if (!watch)
        return;
    list_remove(&watch->link);
    file_set_free(&watch->files);
    free(watch);
}

static bool reload(struct watch *watch, bool is_retry)
{
    struct error error;
    struct file_set files = {0};
    bool loaded = watch->load(watch->context, &files, &error);
    // A failed load may not have reached every file, and any of them may bring the cure.
    for (size_t i = 0; !loaded && i < watch->files.count; i++)
        if (!file_set_note(&files, watch->files.files[i].path))
            break;
    file_set_free(&watch->files);
    watch->files = files;
    watch->failing = !loaded;
    watch->polls_since_load = 0;

    if (loaded) {
        watch->successes++;
        log_info("reloaded %s", watch->name);
    } else if (!is_retry) {
        watch->failures++;
        log_warning("cannot reload %s, so the last good one stays in use: %s", watch->name, error.text);
    }
    return loaded;
}

// Whether any file differs from what was loaded; `settled` says that none has changed since the last look.
static bool look(struct watch *watch, bool *settled)
{
    bool changed = false;
    *settled = true;
    for (size_t i = 0; i < watch->files.count; i++) {
        struct file_version now = file_version_of(watch->files.files[i].path);
        changed |= memcmp(&now, &watch->files.files[i].version, sizeof now) != 0;
        *settled &= memcmp(&now, &watch->last_poll[i], sizeof now) == 0;
        watch->last_poll[i] = now;
    }
    return changed;
}

void watch_poll_all(void)
{
    LIST_EACH (link, &watches) {
        struct watch *watch = CONTAINER_OF(link, struct watch, link);
        bool settled;
        bool changed = look(watch, &settled);
        if (changed ? settled : watch->failing && ++watch->polls_since_load >= POLLS_BETWEEN_RETRIES)
            reload(watch, !changed);
    }
}

void watch_reload_all(void)
{
    LIST_EACH (link, &watches) {
        struct watch *watch = CONTAINER_OF(link, struct watch, link);
        if (watch->files.count > 0)
            reload(watch, false);
    }
}

bool watch_refresh(struct watch *watch)
{
    bool settled;
    return look(watch, &settled) && reload(watch, false);
}

bool watch_each_path(bool (*visit)(void *context, const char *path), void *context)
{
    LIST_EACH (link, &watches) {
        const struct file_set *set = &CONTAINER_OF(link, struct watch, link)->files;
        for (size_t i = 0; i < set->count; i++)
            if (!visit(context, set->files[i].path))
                return false;
    }
    return true;
}

void watch_write_metrics(struct buf *out)
{
    metrics_write_family(out, "reloads_total", "counter", "Reloads of configuration from changed files.");
    LIST_EACH (link, &watches) {
        const struct watch *watch = CONTAINER_OF(link, struct watch, link);
        metrics_write_sample(out, "reloads_total", watch->successes, "config=\"%s\",result=\"success\"",
                             watch->name);
        metrics_write_sample(out, "reloads_total", watch->failures, "config=\"%s\",result=\"failure\"",
                             watch->name);
    }
    metrics_write_family(out, "reload_failing", "gauge",
                         "1 while the files are broken and the last good ones are in use.");
    LIST_EACH (link, &watches) {
        const struct watch *watch = CONTAINER_OF(link, struct watch, link);
        metrics_write_sample(out, "reload_failing", watch->failing, "config=\"%s\"", watch->name);
    }
}
