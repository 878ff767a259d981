#include "tools/report/sessions.h"

#include "tools/logs/target.h"
#include "tools/session/remarks.h"
#include "tools/session/transcript.h"

#include <inttypes.h>
#include <stdlib.h>

#define SESSION_LIMIT 2000
#define TRANSCRIPT_SIZE_LIMIT (256 * KIB)
#define TRANSCRIPTS_SIZE_LIMIT (16 * MIB) // a browser still opens such a page
#define DATE_LENGTH 10

static bool is_flawed(const struct session *session)
{
    return session_was_cut(session) ||
           (!session_is_whole(session) && session_integrity(session) != INTEGRITY_NOT_GIVEN &&
            (session->names_recording || session->has_lines || !session->has_last_event));
}

// A report is mostly made from logs alone, and then no recording is missing.
static void excuse_absent_recordings(struct archive *archive)
{
    for (struct session *session = NULL; (session = archive_next(archive, session));) {
        if (session_integrity(session) != INTEGRITY_MISSING)
            continue;
        session->has_state = true;
        session->state = session->is_partial ? INTEGRITY_PARTIAL : INTEGRITY_NOT_GIVEN;
    }
}

bool report_sessions_finish(struct report_sessions *sessions, struct notices *notices)
{
    struct archive *archive = sessions->archive;
    struct session_list *all = &sessions->all, *flawed = &sessions->flawed;
    if (!archive->expects_recordings)
        excuse_absent_recordings(archive);
    if (archive->problem)
        notices_add_failure(notices, "sessions were not checked: %s", archive->problem);
    else if (!session_list_select(all, archive) ||
             !(flawed->items = calloc(all->count + 1, sizeof(struct session *))))
        return false;
    for (size_t i = 0; i < all->count; i++)
        if (is_flawed(all->items[i]))
            flawed->items[flawed->count++] = all->items[i];
    if (archive->expects_recordings && archive->forgotten_unrecorded > 0)
        notices_add(notices,
                    "gates that did not record ran further sessions (%" PRIu64 "); session list shows them",
                    archive->forgotten_unrecorded);
    sessions->sheet = session_list_sheet(flawed, &sessions->rows, true);
    sessions->sheet.title = "Sessions that are unrecorded, incomplete or cut";
    sessions->sheet.key = "incompleteSessions";
    return sessions->rows.left_out == 0;
}

static int compare_by_person(const void *left, const void *right)
{
    const struct session *a = *(const struct session *const *)left,
                         *b = *(const struct session *const *)right;
    int order = strcmp(session_person(a).ptr, session_person(b).ptr);
    return order != 0 ? order : (a->started > b->started) - (a->started < b->started);
}

// Empties `text`.
static void print_in(FILE *out, const char *opening, struct buf *text, const char *closing)
{
    if (text->len == 0)
        return;
    fputs(opening, out);
    text_print_html(out, span_head(buf_span(text), TALLY_FIELD_LIMIT));
    fputs(text->len > TALLY_FIELD_LIMIT ? "...TRUNCATED" : "", out);
    fputs(closing, out);
    text->len = 0;
}

static bool print_heading(FILE *out, const struct session *session)
{
    AUTO_BUF struct buf text = {0};
    char time[TIME_TEXT_SIZE];
    fprintf(out, "<details><summary><span class=\"quiet\">%.8s</span> ",
            span_skip(time_format(session_time(session), time), DATE_LENGTH + 1).ptr);
    pod_target_write(&text,
                     &(struct pod_target){session_label(session, LABEL_NAMESPACE),
                                          session_label(session, LABEL_POD), session_container(session)});
    print_in(out, "<span>", &text, "</span> ");
    session_write_activity(&text, session);
    print_in(out, "<span><code>", &text, "</code></span> ");
    session_write_duration(&text, session);
    print_in(out, "<span class=\"quiet\">", &text, "</span> ");
    session_write_state(&text, session);
    print_in(out, is_flawed(session) ? "<span class=\"flaw\">" : "<span class=\"quiet\">", &text, "</span>");
    fputs("</summary>\n", out);
    buf_add_text(&text, session->claimed_command);
    print_in(out, "<p class=\"quiet\">The client claimed to be ", &text, ".</p>\n");
    return !text.failed;
}

// Takes what it prints off `room`.
static bool print_session(FILE *out, struct archive *archive, const struct session *session, size_t *room,
                          struct error *error)
{
    char *text = NULL;
    size_t len = 0;
    struct transcript_printer printer = {{.take = transcript_print_line, .is_done = *room == 0},
                                         open_memstream(&text, &len),
                                         session->started,
                                         .size_limit = MIN(*room, TRANSCRIPT_SIZE_LIMIT)};
    if (!printer.out)
        return fail_memory(error);
    bool ok = ((print_heading(out, session) && transcript_print_head(printer.out, session)) ||
               fail_memory(error)) &&
              (*room == 0 || transcript_read(archive, session, INPUT_AS_LINES, &printer.sink, error));
    ok = (fclose(printer.out) == 0 || fail_memory(error)) && ok;
    *room -= MIN(*room, len);
    if (session->kept.size > 0 && (printer.sink.is_done || session->kept.is_cut))
        fputs(
            "<p class=\"warning\">This is only its start. <code>kubelet-gate session export --text --input</code> "
            "prints all of it.</p>\n",
            out);
    fputs("<pre>\n", out);
    text_print_markup_as_text(out, span_trim((struct span){text, len}));
    fputs("</pre></details>\n", out);
    free(text);
    return ok;
}

static void print_person_and_day(FILE *out, const struct session *session, const struct session *before)
{
    char day[TIME_TEXT_SIZE], day_before[TIME_TEXT_SIZE];
    bool is_same_person = before && span_equal(session_person(before), session_person(session));
    if (!is_same_person) {
        fputs("<h3>", out);
        text_print_html(out, session_person(session));
        fputs("</h3>\n", out);
    }
    time_format(session_time(session), day);
    if (!is_same_person || memcmp(day, time_format(session_time(before), day_before).ptr, DATE_LENGTH) != 0)
        fprintf(out, "<h4>%.*s</h4>\n", DATE_LENGTH, day);
}

bool report_sessions_print_html(FILE *out, const struct report_sessions *sessions, struct error *error)
{
    const struct session *shown[SESSION_LIMIT];
    size_t total = sessions->all.count, count = MIN(total, SESSION_LIMIT), room = TRANSCRIPTS_SIZE_LIMIT;
    if (count == 0)
        return true;
    memcpy(shown, sessions->all.items + total - count, count * sizeof(struct session *));
    qsort(shown, count, sizeof(struct session *), compare_by_person);
    fputs(
        "<h2 id=\"sessions\">Sessions by person and day</h2>\n<p class=\"quiet\">Open a session for its "
        "transcript. There, <code>in</code> was typed and <code>out</code> was shown. <code>~</code> marks a line "
        "that was then erased or drawn over, and <code>:</code> a row of a whole screen.</p>\n",
        out);
    if (count < total)
        fprintf(out,
                "<p class=\"warning\">These are the latest %zu of %zu sessions. Narrow the report, or use "
                "<code>kubelet-gate session export --text</code>.</p>\n",
                count, total);
    for (size_t i = 0; i < count; i++) {
        print_person_and_day(out, shown[i], i > 0 ? shown[i - 1] : NULL);
        if (!print_session(out, sessions->archive, shown[i], &room, error))
            return false;
    }
    return true;
}

void report_sessions_free(struct report_sessions *sessions)
{
    free(sessions->all.items);
    free(sessions->flawed.items);
    tally_free(&sessions->rows);
}
