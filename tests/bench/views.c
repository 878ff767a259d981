// Measures each view's speed in CPU time and its peak heap. The baseline is what a filter would cost that did
// not stream: cJSON parsing the whole body, or a regular expression run on each line.
#include "gate/views/view.h"
#include "lib/base/json.h"
#include "views_bodies.h"

#include <malloc.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define PIECE (16 * KIB) // one TLS record
#define SECONDS_PER_FIGURE 0.3

struct job {
    struct view_options options;
    struct span body;
    size_t *peak_heap; // NULL while timing
};

static void require(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "bench_views: %s\n", what);
        exit(EXIT_FAILURE);
    }
}

static size_t heap_in_use(void)
{
    struct mallinfo2 info = mallinfo2();
    return info.uordblks + info.hblkhd;
}

static void run_view(struct job *job)
{
    AUTO_BUF struct buf out = {0};
    struct view *view = view_new(&job->options);
    require(view != NULL, "out of memory");
    for (struct span rest = job->body;; rest = span_skip(rest, PIECE)) {
        bool ok = rest.len > 0 ? view_feed(view, span_head(rest, PIECE), &out) : view_finish(view, &out);
        require(ok, view_error(view));
        if (job->peak_heap)
            *job->peak_heap = MAX(*job->peak_heap, heap_in_use());
        buf_clear(&out);
        if (rest.len == 0)
            break;
    }
    view_free(view);
}

static void run_cjson(struct job *job)
{
    AUTO_JSON cJSON *json = cJSON_ParseWithLength(job->body.ptr, job->body.len);
    require(json != NULL, "cJSON refused the body");
}

static void run_regex(struct job *job)
{
    AUTO_BUF struct buf line = {0};
    regex_t pattern;
    size_t matches = 0;
    require(regcomp(&pattern, "[{,]namespace=\"team-3\"", REG_NOSUB) == 0, "bad pattern");
    for (struct span rest = job->body; rest.len > 0; buf_clear(&line)) {
        buf_add(&line, span_cut(&rest, '\n'));
        matches += regexec(&pattern, buf_string(&line), 0, NULL, 0) == 0;
    }
    regfree(&pattern);
    require(matches > 0, "no line matched");
}

static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static double megabytes_per_second(void (*run)(struct job *), struct job *job)
{
    double start = cpu_seconds(), spent, bytes = 0;
    do {
        run(job);
        bytes += (double)job->body.len;
    } while ((spent = cpu_seconds() - start) < SECONDS_PER_FIGURE);
    return bytes / 1e6 / spent;
}

static void measure(enum view_kind kind, bool gzip, int pods)
{
    static const char *prefixes[] = {"kubernetes.io/config.", "prometheus.io/scrape"};
    bool is_text = kind == VIEW_TENANT_METRICS;
    AUTO_BUF struct buf body = {0};
    (is_text ? write_cadvisor : kind == VIEW_TENANT_STATS ? write_summary : write_pod_list)(&body, pods);
    require(!body.failed, "out of memory");

    struct span namespace = view_types[kind].needs_namespace ? SPAN("team-3") : SPAN("");
    size_t before = heap_in_use(), peak = before;
    struct job job = {
        {kind, namespace, {prefixes, COUNT_OF(prefixes)}, .gzip = gzip}, buf_span(&body), &peak};
    run_view(&job);
    job.peak_heap = NULL;

    double speed = megabytes_per_second(run_view, &job);
    double baseline = megabytes_per_second(is_text ? run_regex : run_cjson, &job);
    printf("| `%s` | %d | %s | %.0f | %.1f | %zu |\n", view_types[kind].name, pods, gzip ? "yes" : "no",
           speed, speed / baseline, (peak - before) / KIB);
}

int main(void)
{
    puts("| View | Pods | gzip | MB/s | Times the baseline | Peak heap, KiB |\n|---|---|---|---|---|---|");
    for (enum view_kind kind = VIEW_NONE + 1; kind < VIEW_KIND_COUNT; kind++) {
        measure(kind, false, 250);
        measure(kind, false, 2500);
        measure(kind, true, 250);
    }
    return EXIT_SUCCESS;
}
