#include "gate/cli/daemon.h"

#include "lib/base/log.h"
#include "lib/net/listener.h"
#include "lib/net/loop.h"
#include "lib/net/watch.h"

#include <signal.h>

#define FILE_POLL_INTERVAL SECOND

struct run {
    struct daemon *daemon;
    struct admin *admin;
    struct timer *file_poll;
    uv_signal_t signals[3];
    struct sandbox sandbox;
    struct error error;
};

static bool validate(struct daemon *daemon, struct error *error)
{
    if (!daemon->validate(daemon->hooks.context, error))
        return false;
    if (daemon->admin_text && !address_parse(daemon->admin_text, &daemon->admin_address, error))
        return fail_in(error, "--admin-listen-address");
    return daemon->admin_address.any.sa_family != AF_UNIX ||
           fail(error, "--admin-listen-address: give IP:PORT");
}

void daemon_announce(const char *listener, const struct address *address)
{
    char ip[INET6_ADDRSTRLEN];
    address_format_ip(address, ip);
    log_info("%s listener on [%s]:%u", listener, ip, address_port(address));
}

static void on_signal(uv_signal_t *handle, int number)
{
    (void)handle;
    if (number == SIGHUP)
        watch_reload_all();
    else
        loop_stop();
}

static void poll_files(void *context)
{
    struct run *run = context;
    watch_poll_all();
    timer_start(run->file_poll, FILE_POLL_INTERVAL);
}

static bool allow_watched_file(void *context, const char *path)
{
    struct run *run = context;
    return sandbox_allow_reading(&run->sandbox, path, &run->error);
}

static bool confine(struct run *run)
{
    const struct daemon *daemon = run->daemon;
    return (sandbox_open(&run->sandbox, &run->error) && watch_each_path(allow_watched_file, run) &&
            (!daemon->confine || daemon->confine(daemon->hooks.context, &run->sandbox, &run->error)) &&
            sandbox_enter(&run->sandbox, &run->error)) ||
           fail_in(&run->error, "--sandbox (set it to false to run unconfined)");
}

// Files and sockets first, then the sandbox, and only then threads and connections.
static bool start(struct run *run)
{
    static const int numbers[] = {SIGTERM, SIGINT, SIGHUP};
    struct daemon *daemon = run->daemon;
    struct error *error = &run->error;
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        if (uv_signal_init(loop_get(), &run->signals[i]) != 0)
            return fail(error, "cannot handle signals; check the limit on open files");
        uv_signal_start(&run->signals[i], on_signal, numbers[i]);
    }
    if (!daemon->prepare(daemon->hooks.context, error))
        return false;
    int admin_fd = daemon->admin_text ? listener_bind(&daemon->admin_address, 0, error) : -1;
    if (daemon->admin_text && admin_fd < 0)
        return fail_in(error, "--admin-listen-address %s", daemon->admin_text);
    if (!daemon->sandboxed)
        log_warning("--sandbox=false: the process is not confined");
    else if (!confine(run))
        return false;

    if (!(run->file_poll = timer_new(poll_files, run)))
        return fail_memory(error);
    timer_start(run->file_poll, FILE_POLL_INTERVAL);
    // The hooks are called only once the loop runs.
    if (admin_fd >= 0 && !(run->admin = admin_start(admin_fd, &daemon->hooks, error)))
        return fail_in(error, "--admin-listen-address");
    if (admin_fd >= 0)
        daemon_announce("admin", &daemon->admin_address);
    return daemon->start(daemon->hooks.context, error);
}

static int run_until_stopped(struct daemon *daemon)
{
    static struct run run;
    run.daemon = daemon;
    if ((daemon->sandboxed && !sandbox_refuse_io_uring(&run.error)) || !loop_init(&run.error))
        return report_failure(&run.error);
    bool started = start(&run);
    if (started)
        loop_run();
    admin_stop(run.admin);
    timer_free(run.file_poll);
    daemon->stop(daemon->hooks.context);
    loop_close();
    return started ? EXIT_OK : report_failure(&run.error);
}

int daemon_main(struct daemon *daemon, struct command_line *line, int argc, char **argv)
{
    int exit_code = EXIT_OK;
    struct error error;
    if (flags_parse(line, argc, argv, &exit_code))
        exit_code =
            validate(daemon, &error) ? run_until_stopped(daemon) : usage_error(line->name, "%s", error.text);
    arena_free(&line->arena);
    return exit_code;
}
