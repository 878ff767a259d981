#include "tools/session/transcript.h"

#include "tools/session/remarks.h"

#include <stdlib.h>

#define DAY_SECONDS 86400
#define DATE_LENGTH 10

struct transcript *transcript_new(struct line_sink *sink, enum input_form input_form, bool has_terminal,
                                  unsigned columns, unsigned rows)
{
    struct transcript *transcript = calloc(1, sizeof *transcript);
    if (!transcript)
        return NULL;
    transcript->input_form = input_form;
    transcript->filters[CHANNEL_STDIN].keys = true;
    transcript->typing.sink = sink;
    transcript->typing.edits = has_terminal && input_form == INPUT_AS_LINES;
    display_begin(&transcript->display, sink, has_terminal, columns, rows);
    return transcript;
}

void transcript_take(void *context, const struct moment *moment)
{
    struct transcript *transcript = context;
    display_advance(&transcript->display, moment->micros);
    if (moment->channel == CHANNEL_RESIZE) {
        display_resize(&transcript->display, moment->columns, moment->rows);
    } else if (moment->channel != CHANNEL_STDIN) {
        terminal_filter_feed(&transcript->filters[moment->channel], moment->bytes, display_take,
                             &transcript->display);
    } else if (transcript->input_form != INPUT_LEFT_OUT) {
        transcript->typing.now = moment->micros;
        terminal_filter_feed(&transcript->filters[CHANNEL_STDIN], moment->bytes, typing_take,
                             &transcript->typing);
    }
}

void transcript_finish(struct transcript *transcript)
{
    typing_finish(&transcript->typing);
    display_finish(&transcript->display);
    free(transcript);
}

bool transcript_read(struct archive *archive, const struct session *session, enum input_form input_form,
                     struct line_sink *sink, struct error *error)
{
    if (session->kept.size == 0)
        return true;
    struct transcript *transcript =
        transcript_new(sink, input_form, session_has_terminal(session), session->columns, session->rows);
    if (!transcript)
        return fail_memory(error);
    bool ok = archive_replay(archive, session, transcript_take, transcript, &sink->is_done, error);
    transcript_finish(transcript);
    return ok && (!sink->out_of_memory || fail_memory(error));
}

static int64_t second_of(const struct transcript_printer *printer)
{
    return (printer->started + (int64_t)printer->micros) / MICROS_PER_SECOND;
}

void transcript_print_line(struct line_sink *sink, const struct text_line *line)
{
    struct transcript_printer *printer = CONTAINER_OF(sink, struct transcript_printer, sink);
    char time[TIME_TEXT_SIZE];
    if ((sink->is_done = printer->size_limit > 0 && printer->size >= printer->size_limit))
        return;
    int64_t day = second_of(printer) / DAY_SECONDS;
    printer->micros = MAX(printer->micros, line->micros);
    struct span stamp = time_format(second_of(printer), time);
    if (second_of(printer) / DAY_SECONDS != day)
        fprintf(printer->out, "Date:      %.*s\n", DATE_LENGTH, time);
    fprintf(printer->out, "%.8s %s %c%s", span_skip(stamp, DATE_LENGTH + 1).ptr,
            line->is_input ? "in " : "out", line->mark,
            line->mark == MARK_SCREEN ? " screen"
            : line->text.len > 0      ? " "
                                      : "");
    text_print_line(printer->out, line->text);
    fputc('\n', printer->out);
    printer->size += strlen("15:04:05 out | \n") + line->text.len;
}

// Empties `text`.
static void print_field(FILE *out, const char *name, struct buf *text)
{
    if (text->len == 0)
        return;
    fprintf(out, "%-11s", name);
    text_print(out, buf_span(text));
    fputc('\n', out);
    text->len = 0;
}

bool transcript_print_head(FILE *out, const struct session *session)
{
    AUTO_BUF struct buf text = {0};
    char time[TIME_TEXT_SIZE];
    struct span caller = session_label(session, LABEL_USER);
    const struct {
        const char *name;
        struct span text;
    } facts[] = {
        {"Session:", span_of(session->id)},
        {"Person:", session_person(session)},
        {"Through:", span_equal(caller, session_person(session)) ? SPAN("") : caller},
        {"Namespace:", session_label(session, LABEL_NAMESPACE)},
        {"Pod:", session_label(session, LABEL_POD)},
        {"Container:", session_container(session)},
        {"Node:", session_label(session, LABEL_NODE)},
    };
    for (size_t i = 0; i < COUNT_OF(facts); i++) {
        buf_add(&text, facts[i].text);
        print_field(out, facts[i].name, &text);
    }
    fprintf(out, "Started:   %s (all times are in UTC)\n", time_format(session_time(session), time).ptr);
    session_write_duration(&text, session);
    print_field(out, "Lasted:", &text);
    session_write_activity(&text, session);
    print_field(out, "Command:", &text);
    if (session->exit_code != EXIT_CODE_UNKNOWN)
        fprintf(out, "Exit code: %d\n", session->exit_code);
    session_write_state(&text, session);
    print_field(out, "Recording:", &text);
    session_write_reasons(&text, session);
    print_field(out, "Warning:", &text);
    fputc('\n', out);
    return !text.failed;
}
