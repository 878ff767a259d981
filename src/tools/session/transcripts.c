#include "tools/session/transcripts.h"

#include "tools/session/remarks.h"
#include "tools/session/transcript.h"

#include <stdlib.h>

// A session's `extra`.
struct excerpt {
    struct transcript *transcript; // until the session is closed
    char *text;
    size_t len;
    bool cut;
};

static struct excerpt *excerpt_of(struct transcripts *transcripts, struct session *session)
{
    struct excerpt *excerpt = session->extra;
    if (excerpt || !(excerpt = session->extra = calloc(1, sizeof *excerpt)))
        return excerpt;
    struct transcript *transcript =
        transcripts->held < TRANSCRIPTS_HELD_LIMIT ? calloc(1, sizeof *transcript) : NULL;
    if (transcript && (transcript->out = open_memstream(&excerpt->text, &excerpt->len))) {
        excerpt->transcript = transcript;
        transcripts->held += sizeof *transcript;
    } else {
        free(transcript);
    }
    return excerpt;
}

static void on_moment(struct archive *archive, struct session *session, const struct moment *moment)
{
    // A few bytes can print a whole line of spaces, so the limits are checked often.
    const size_t step = 64;
    struct transcripts *transcripts = CONTAINER_OF(archive, struct transcripts, archive);
    bool is_shown = moment->channel == CHANNEL_STDOUT || moment->channel == CHANNEL_STDERR;
    struct excerpt *excerpt = is_shown ? excerpt_of(transcripts, session) : NULL;
    struct moment part = *moment;
    for (struct span rest = moment->bytes; excerpt && !excerpt->cut && rest.len > 0;
         rest = span_skip(rest, step)) {
        size_t before = excerpt->len;
        if (!excerpt->transcript || before >= TRANSCRIPT_SIZE_LIMIT ||
            transcripts->held >= TRANSCRIPTS_HELD_LIMIT) {
            excerpt->cut = true;
            return;
        }
        part.bytes = span_head(rest, step);
        transcript_take(excerpt->transcript, &part);
        excerpt->cut = fflush(excerpt->transcript->out) != 0;
        transcripts->held += excerpt->len - before;
    }
}

static void on_closed(struct archive *archive, struct session *session)
{
    struct excerpt *excerpt = session->extra;
    if (!excerpt || !excerpt->transcript)
        return;
    transcript_finish(excerpt->transcript);
    excerpt->cut |= fclose(excerpt->transcript->out) != 0;
    CONTAINER_OF(archive, struct transcripts, archive)->held -= sizeof *excerpt->transcript;
    free(excerpt->transcript);
    excerpt->transcript = NULL;
}

void transcripts_init(struct transcripts *transcripts)
{
    *transcripts = (struct transcripts){.archive = {.take = on_moment, .closed = on_closed}};
}

bool transcripts_find(void *context, struct span id, struct buf *text, struct buf *remark)
{
    const struct transcripts *transcripts = context;
    const struct session *session = archive_find(&transcripts->archive, id);
    if (!session || !session->has_lines)
        return false;
    const struct excerpt *excerpt = session->extra;
    session_write_remarks(remark, session);
    if (excerpt && excerpt->text)
        buf_add(text, (struct span){excerpt->text, excerpt->len});
    if (excerpt && excerpt->cut)
        buf_add_text(remark, "this is only its start; session export --text prints all of it\n");
    return true;
}

void transcripts_free(struct transcripts *transcripts)
{
    for (struct session *session = NULL; (session = archive_next(&transcripts->archive, session));) {
        struct excerpt *excerpt = session->extra;
        on_closed(&transcripts->archive, session);
        free(excerpt ? excerpt->text : NULL);
        free(excerpt);
    }
    archive_free(&transcripts->archive);
}
