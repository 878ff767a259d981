#include "tools/session/export.h"

#include "tools/session/playback.h"
#include "tools/session/remarks.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

const char *const channel_names[CHANNEL_STDERR + 1] = {"stdin", "stdout", "stderr"};

struct raw_stream {
    FILE *out;
    enum channel_id channel;
};

static void write_raw(void *context, const struct moment *moment)
{
    const struct raw_stream *stream = context;
    if (moment->channel == stream->channel)
        fwrite(moment->bytes.ptr, 1, moment->bytes.len, stream->out);
}

static bool write_session(FILE *out, const struct export_options *options, struct archive *archive,
                          const struct session *session, struct error *error)
{
    const bool never = false;
    if (options->form == FORM_RAW)
        return archive_replay(archive, session, write_raw, &(struct raw_stream){out, options->channel},
                              &never, error);
    if (options->form == FORM_TEXT) {
        struct transcript_printer printer = {
            {.take = transcript_print_line}, out, .started = session->started};
        return (transcript_print_head(out, session) || fail_memory(error)) &&
               transcript_read(archive, session, options->input_form, &printer.sink, error);
    }
    bool is_replay = options->form == FORM_REPLAY;
    struct playback playback = {out, session, options->input_form != INPUT_LEFT_OUT, options->speed,
                                .idle_limit = options->idle_limit};
    (is_replay ? replay_begin : asciicast_begin)(&playback);
    bool ok =
        archive_replay(archive, session, is_replay ? replay_take : asciicast_take, &playback, &never, error);
    if (is_replay)
        replay_end(&playback);
    buf_free(&playback.text);
    return ok && (!playback.out_of_memory || fail_memory(error));
}

// As private as the recording that it comes from.
static bool write_file(const struct export_options *options, struct archive *archive,
                       const struct session *session, struct error *error)
{
    AUTO_BUF struct buf path = {0};
    buf_printf(&path, "%s/%s.%s", options->folder, session->id,
               options->form == FORM_RAW    ? channel_names[options->channel]
               : options->form == FORM_TEXT ? "txt"
                                            : "cast");
    int fd = mkdir(options->folder, 0700) == 0 || errno == EEXIST
                 ? open(buf_string(&path), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600)
                 : -1;
    FILE *out = fd >= 0 ? fdopen(fd, "w") : NULL;
    bool is_decoded = !out || write_session(out, options, archive, session, error);
    bool is_written = out && !ferror(out);
    is_written &= out && fclose(out) == 0;
    return is_decoded &&
           (is_written || fail(error, "cannot write %s: %s", buf_string(&path), strerror(errno)));
}

bool export_takes_one(const struct export_options *options)
{
    return options->form != FORM_TEXT && !options->folder;
}

static bool check_choice(const struct export_options *options, const struct archive *archive,
                         const struct session_list *list, struct error *error)
{
    const char *id = archive->selection->id;
    size_t count = 0, locked = 0;
    for (size_t i = 0; i < list->count; i++) {
        count += list->items[i]->has_lines || list->items[i]->has_state;
        locked += list->items[i]->locked;
    }
    if (count == 0)
        return fail(error, "the input holds no recording%s%s",
                    id                                          ? " whose ID starts with "
                    : selection_is_narrowed(archive->selection) ? " that is selected"
                                                                : "",
                    id ? id : "");
    if (count > 1 && export_takes_one(options))
        return fail(error,
                    "the input holds %zu recordings; find one with session list, and choose it with --id%s",
                    count, options->form == FORM_REPLAY ? "" : ", or write them all with --dir");
    if (locked == count)
        return fail(error,
                    archive->key
                        ? "the recording is sealed to another key than --key, or its first line was altered"
                        : "the recording is sealed; give the private key with --key");
    return true;
}

// One file may be exported beside a log that knows of other sessions. But whoever selects wants all that
// match.
bool export_sessions(const struct export_options *options, struct archive *archive,
                     const struct session_list *list, struct notices *notices, struct error *error)
{
    size_t written = 0, absent = 0;
    bool wants_all = selection_is_narrowed(archive->selection) || options->folder;
    for (size_t i = 0; i < list->count; i++)
        if (wants_all && !list->items[i]->has_lines && !list->items[i]->has_state)
            session_write_remarks(&notices->all, list->items[i]);
    if (!check_choice(options, archive, list, error))
        return false;
    for (size_t i = 0; i < list->count; i++) {
        const struct session *session = list->items[i];
        absent += !session->has_lines;
        if (!session->has_lines && !wants_all && !session->has_state)
            continue;
        notices->is_failure |= !session_is_whole(session) || session->locked;
        if (session->has_lines || session->has_state)
            session_write_remarks(&notices->all, session);
        // A transcript's head says that there is no more. The other forms could not.
        if ((!session->has_lines || session->locked) && (options->form != FORM_TEXT || options->folder))
            continue;
        if (written++ > 0 && !options->folder)
            putchar('\n');
        if (!(options->folder ? write_file(options, archive, session, error)
                              : write_session(stdout, options, archive, session, error)))
            return false;
    }
    if (absent > 0 && !wants_all)
        notices_add(notices, "session list shows further sessions (%zu), of which the input has no recording",
                    absent);
    return true;
}
