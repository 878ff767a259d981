#include "tools/session/remarks.h"

#include "lib/base/log.h"

#include <inttypes.h>

// The detail may be the gate's, but whoever made the file chose it.
static void write_remark(struct buf *out, const char *subject, const struct session *session,
                         const char *remark, struct span detail)
{
    buf_printf(out, "the %s %s %s: ", subject, session->id, remark);
    log_write_printable(out, detail);
    buf_add_char(out, '\n');
}

static void write_lack(struct buf *out, const struct session *session)
{
    AUTO_BUF struct buf detail = {0};
    buf_add_text(&detail, session->lack ? session->lack : "the gate could not keep all of it");
    if (session->omitted > 0)
        buf_printf(&detail, "; it lacks %" PRIu64 " bytes of output", session->omitted);
    write_remark(out, "recording", session, "is partial", buf_span(&detail));
    out->failed |= detail.failed;
}

static void write_cut(struct buf *out, const struct session *session)
{
    AUTO_BUF struct buf detail = {0};
    buf_add_text(&detail, session->outcome);
    if (session->failure)
        buf_printf(&detail, " (%s)", session->failure);
    write_remark(out, "session", session, "was cut", buf_span(&detail));
    out->failed |= detail.failed;
}

void session_write_remarks(struct buf *out, const struct session *session)
{
    enum integrity integrity = session_integrity(session);
    bool is_unchecked = session->has_lines && !session->expected_sha256 && integrity != INTEGRITY_ALTERED;
    const struct {
        bool applies;
        const char *remark, *detail;
    } remarks[] = {
        {integrity == INTEGRITY_ALTERED, "was altered or shortened", session_alteration(session)},
        {integrity == INTEGRITY_MISSING, "is missing",
         "the gate's log has the session, and the input has no line of it"},
        {is_unchecked && session->ended, "is not verified",
         "give the gate's audit log too, which has its SHA-256"},
        {integrity == INTEGRITY_UNFINISHED || (is_unchecked && !session->ended),
         "is unfinished and not verified",
         session->awaits_rest ? "the session still runs, or its node has not sent the rest"
                              : "the session still runs, the gate was killed, or the file was cut"},
        {session->locked, "is sealed", "--key must name the private key that it was sealed to"},
        {session->doubt != NULL, "may not show exactly what ran", session->doubt},
    };
    for (size_t i = 0; i < COUNT_OF(remarks); i++)
        if (remarks[i].applies)
            write_remark(out, "recording", session, remarks[i].remark, span_of(remarks[i].detail));
    if (integrity == INTEGRITY_UNRECORDED)
        write_remark(out, "session", session, "is unrecorded",
                     span_of(session->lack ? session->lack
                             : session->has_last_event
                                 ? "its gate made no recording"
                                 : "the API server let it through, and no gate's log or "
                                   "recording has it"));
    else if (session->is_partial || integrity == INTEGRITY_PARTIAL)
        write_lack(out, session);
    if (session_was_cut(session))
        write_cut(out, session);
}

void session_write_state(struct buf *out, const struct session *session)
{
    buf_printf(out, "%s%s%s", integrity_names[session_integrity(session)], session->locked ? ", sealed" : "",
               session_was_cut(session) ? ", cut" : "");
}

void session_write_duration(struct buf *out, const struct session *session)
{
    uint64_t seconds = session_duration(session) / MICROS_PER_SECOND;
    if (seconds >= 3600)
        buf_printf(out, "%" PRIu64 "h", seconds / 3600);
    if (seconds >= 60)
        buf_printf(out, "%" PRIu64 "m%" PRIu64 "s", seconds / 60 % 60, seconds % 60);
    else if (session->has_lines || session->has_last_event)
        buf_printf(out, "%.1fs", (double)session_duration(session) / MICROS_PER_SECOND);
}

void session_write_activity(struct buf *out, const struct session *session)
{
    struct span subresource = session_label(session, LABEL_SUBRESOURCE);
    session_write_command(out, session);
    if (out->len == 0 && subresource.len > 0 && !span_is(subresource, "exec"))
        buf_printf(out, "(%.*s)", SPAN_ARG(subresource));
}

void session_write_reasons(struct buf *out, const struct session *session)
{
    AUTO_BUF struct buf remarks = {0};
    session_write_remarks(&remarks, session);
    for (struct span rest = buf_span(&remarks); rest.len > 0;) {
        struct span line = span_cut(&rest, '\n');
        span_cut(&line, ' ');
        struct span subject = span_cut(&line, ' ');
        span_cut(&line, ' ');
        buf_printf(out, "%sThe %.*s %.*s.", out->len > 0 ? " " : "", SPAN_ARG(subject), SPAN_ARG(line));
    }
    out->failed |= remarks.failed;
}
