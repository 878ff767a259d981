#include "tools/session/screen.h"

#include "lib/base/clock.h"

#include <inttypes.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#define USUAL_COLUMNS 80
#define USUAL_ROWS 24
#define MICROS_PER_SECOND 1000000

static void add_shown(void *context, enum token_kind kind, struct span token)
{
    struct screen *screen = context;
    // A terminal would have done this. Without it a player shows each line further to the right.
    if (kind == TOKEN_CONTROL && token.ptr[0] == '\n' && !screen->has_terminal)
        buf_add_char(&screen->text, '\r');
    buf_add(&screen->text, token);
}

// A player can be told to print the input too. So the two keys that could drive a terminal become their
// symbols, U+241B and U+2405.
static void add_typed(void *context, enum token_kind kind, struct span token)
{
    struct screen *screen = context;
    bool is_escape = kind == TOKEN_CONTROL && token.ptr[0] == '\033';
    bool is_enquiry = kind == TOKEN_CONTROL && token.ptr[0] == '\005';
    buf_add(&screen->text, is_escape ? SPAN("\xe2\x90\x9b") : is_enquiry ? SPAN("\xe2\x90\x85") : token);
}

static struct span safe_text(struct screen *screen, const struct moment *moment)
{
    struct terminal_filter *filter = &screen->filters[moment->channel];
    filter->keys = moment->channel == CHANNEL_STDIN;
    buf_clear(&screen->text);
    terminal_filter_feed(filter, moment->bytes, filter->keys ? add_typed : add_shown, screen);
    return buf_span(&screen->text);
}

static void print_json_string(FILE *out, struct span text)
{
    AUTO_BUF struct buf json = {0};
    json_write_string(&json, text);
    fputs(buf_string(&json), out);
}

void asciicast_begin(struct screen *screen)
{
    const struct session *session = screen->session;
    AUTO_BUF struct buf title = {0};
    AUTO_BUF struct buf command = {0};
    screen->has_terminal = session_has_terminal(session);
    screen->columns = screen->columns > 0 ? screen->columns : USUAL_COLUMNS;
    screen->rows = screen->rows > 0 ? screen->rows : USUAL_ROWS;
    buf_printf(&title, "%.*s/%.*s", SPAN_ARG(span_of(session->labels[LABEL_NAMESPACE])),
               SPAN_ARG(span_of(session->labels[LABEL_POD])));
    session_write_command(&command, session);

    fprintf(screen->out,
            "{\"version\":2,\"width\":%u,\"height\":%u,\"timestamp\":%" PRId64 ",\"title\":", screen->columns,
            screen->rows, session->time);
    print_json_string(screen->out, buf_span(&title));
    fputs(",\"command\":", screen->out);
    print_json_string(screen->out, buf_span(&command));
    fputs("}\n", screen->out);
}

static void print_event(FILE *out, uint64_t micros, char code, struct span text)
{
    if (text.len == 0)
        return;
    fprintf(out, "[%" PRIu64 ".%06" PRIu64 ",\"%c\",", micros / MICROS_PER_SECOND, micros % MICROS_PER_SECOND,
            code);
    print_json_string(out, text);
    fputs("]\n", out);
}

void asciicast_take(void *context, const struct moment *moment)
{
    struct screen *screen = context;
    char size[sizeof "65535x65535"];
    if (moment->channel == CHANNEL_RESIZE) {
        snprintf(size, sizeof size, "%hux%hu", (unsigned short)moment->columns, (unsigned short)moment->rows);
        print_event(screen->out, moment->micros, 'r', span_of(size));
    } else if (moment->channel != CHANNEL_STDIN || screen->with_input) {
        print_event(screen->out, moment->micros, moment->channel == CHANNEL_STDIN ? 'i' : 'o',
                    safe_text(screen, moment));
    }
}

static void reset_and_die(int signal_number)
{
    (void)!write(STDOUT_FILENO, TERMINAL_RESET "\r\n", strlen(TERMINAL_RESET "\r\n"));
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

void replay_begin(struct screen *screen)
{
    screen->has_terminal = session_has_terminal(screen->session);
    if (isatty(fileno(screen->out))) {
        signal(SIGINT, reset_and_die);
        signal(SIGTERM, reset_and_die);
    }
}

void replay_take(void *context, const struct moment *moment)
{
    struct screen *screen = context;
    if (moment->channel != CHANNEL_STDOUT && moment->channel != CHANNEL_STDERR)
        return;
    double pause = (double)(moment->micros - screen->micros) / MICROS_PER_SECOND;
    pause = screen->idle_limit > 0 ? MIN(pause, (double)screen->idle_limit / SECOND) : pause;
    pause = MIN(pause / screen->speed, INT32_MAX);
    screen->micros = moment->micros;
    nanosleep(&(struct timespec){(time_t)pause, (long)((pause - (double)(time_t)pause) * 1e9)}, NULL);
    struct span text = safe_text(screen, moment);
    fwrite(text.ptr, 1, text.len, screen->out);
    fflush(screen->out);
}

void replay_end(struct screen *screen)
{
    if (isatty(fileno(screen->out)))
        fputs(TERMINAL_RESET, screen->out);
}
