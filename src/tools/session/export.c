#include "tools/session/export.h"

static void show(struct export *export, const struct moment *moment)
{
    if (export->form == FORM_TEXT)
        transcript_take(&export->transcript, moment);
    else
        (export->form == FORM_ASCIICAST ? asciicast_take : replay_take)(&export->screen, moment);
}

static void show_held(struct export *export)
{
    export->screen.session = export->session;
    export->transcript.with_input = export->screen.with_input;
    if (export->form != FORM_TEXT)
        (export->form == FORM_ASCIICAST ? asciicast_begin : replay_begin)(&export->screen);
    export->begun = true;
    for (struct span rest = buf_span(&export->held); rest.len > 0;) {
        struct moment moment;
        memcpy(&moment, rest.ptr, sizeof moment);
        moment.bytes.ptr = rest.ptr + sizeof moment;
        show(export, &moment);
        rest = span_skip(rest, sizeof moment + moment.bytes.len);
    }
    buf_free(&export->held);
}

static void on_moment(struct archive *archive, struct session *session, const struct moment *moment)
{
    struct export *export = CONTAINER_OF(archive, struct export, archive);
    export->session = export->session ? export->session : session;
    if (session != export->session)
        return;
    if (moment->channel == CHANNEL_RESIZE && export->screen.columns == 0) {
        export->screen.columns = moment->columns;
        export->screen.rows = moment->rows;
    }
    size_t size = sizeof *moment + moment->bytes.len;
    if (!export->begun && (export->held.len + size > EXPORT_HOLD_LIMIT || !buf_reserve(&export->held, size)))
        show_held(export);
    if (export->begun) {
        show(export, moment);
        return;
    }
    buf_add(&export->held, (struct span){(const char *)moment, sizeof *moment});
    buf_add(&export->held, moment->bytes);
}

void export_init(struct export *export, FILE *out)
{
    *export = (struct export){.archive.take = on_moment, .screen.out = out, .transcript.out = out};
}

const struct session *export_choose(struct export *export, struct error *error)
{
    const struct archive *archive = &export->archive;
    struct session *chosen = NULL;
    size_t count = 0;
    for (struct session *session = NULL; (session = archive_next(archive, session));) {
        chosen = session->has_lines ? session : chosen;
        count += session->has_lines;
    }
    if (count == 0 && archive->only.len > 0)
        error_set(error, "the input holds no recording whose ID starts with %.*s", SPAN_ARG(archive->only));
    else if (count == 0)
        error_set(error, "the input holds no recording");
    else if (count > 1)
        error_set(error,
                  "the input holds %zu recordings; find one with session list, and choose it with --id",
                  count);
    else if (chosen->locked && archive->key)
        error_set(error, "the recording is sealed to another key than --key, or its first line was altered");
    else if (chosen->locked)
        error_set(error, "the recording is sealed; give the private key with --key");
    else
        return export->session = chosen;
    return NULL;
}

void export_finish(struct export *export)
{
    if (!export->begun)
        show_held(export);
    if (export->form == FORM_TEXT)
        transcript_finish(&export->transcript);
    if (export->form == FORM_REPLAY)
        replay_end(&export->screen);
}

void export_free(struct export *export)
{
    archive_free(&export->archive);
    buf_free(&export->held);
    buf_free(&export->screen.text);
}
