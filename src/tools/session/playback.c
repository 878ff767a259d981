#include "tools/session/playback.h"

#include "lib/base/clock.h"

#include <inttypes.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

static void add_shown(void *context, enum token_kind kind, struct span token)
{
    struct playback *playback = context;
    // A terminal would have done this. Without it a player shows each line further to the right.
    if (kind == TOKEN_CONTROL && token.ptr[0] == '\n' && !playback->has_terminal)
        buf_add_char(&playback->text, '\r');
    buf_add(&playback->text, token);
}

// A player can be told to print the input too. So the two keys that could drive a terminal become their
// symbols, U+241B and U+2405.
static void add_typed(void *context, enum token_kind kind, struct span token)
{
    struct playback *playback = context;
    bool is_escape = kind == TOKEN_CONTROL && token.ptr[0] == '\033';
    bool is_enquiry = kind == TOKEN_CONTROL && token.ptr[0] == '\005';
    buf_add(&playback->text, is_escape ? SPAN("\xe2\x90\x9b") : is_enquiry ? SPAN("\xe2\x90\x85") : token);
}

static struct span safe_text(struct playback *playback, const struct moment *moment)
{
    struct terminal_filter *filter = &playback->filters[moment->channel];
    filter->keys = moment->channel == CHANNEL_STDIN;
    buf_clear(&playback->text);
    terminal_filter_feed(filter, moment->bytes, filter->keys ? add_typed : add_shown, playback);
    playback->out_of_memory |= playback->text.failed;
    return buf_span(&playback->text);
}

static void print_json_string(FILE *out, struct span text)
{
    AUTO_BUF struct buf json = {0};
    json_write_string(&json, text);
    fputs(buf_string(&json), out);
}

void asciicast_begin(struct playback *playback)
{
    const struct session *session = playback->session;
    AUTO_BUF struct buf title = {0};
    AUTO_BUF struct buf command = {0};
    playback->has_terminal = session_has_terminal(session);
    buf_printf(&title, "%.*s/%.*s", SPAN_ARG(span_of(session->labels[LABEL_NAMESPACE])),
               SPAN_ARG(span_of(session->labels[LABEL_POD])));
    session_write_command(&command, session);

    fprintf(playback->out, "{\"version\":2,\"width\":%u,\"height\":%u,\"timestamp\":%" PRId64 ",\"title\":",
            session->columns > 0 ? session->columns : USUAL_COLUMNS,
            session->rows > 0 ? session->rows : USUAL_ROWS, session_time(session));
    print_json_string(playback->out, buf_span(&title));
    fputs(",\"command\":", playback->out);
    print_json_string(playback->out, buf_span(&command));
    fputs("}\n", playback->out);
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
    struct playback *playback = context;
    char size[sizeof "65535x65535"];
    if (moment->channel == CHANNEL_RESIZE) {
        snprintf(size, sizeof size, "%hux%hu", (unsigned short)moment->columns, (unsigned short)moment->rows);
        print_event(playback->out, moment->micros, 'r', span_of(size));
    } else if (moment->channel != CHANNEL_STDIN || playback->with_input) {
        print_event(playback->out, moment->micros, moment->channel == CHANNEL_STDIN ? 'i' : 'o',
                    safe_text(playback, moment));
    }
}

static void reset_and_die(int signal_number)
{
    (void)!write(STDOUT_FILENO, TERMINAL_RESET "\r\n", strlen(TERMINAL_RESET "\r\n"));
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

void replay_begin(struct playback *playback)
{
    playback->has_terminal = session_has_terminal(playback->session);
    if (isatty(fileno(playback->out))) {
        signal(SIGINT, reset_and_die);
        signal(SIGTERM, reset_and_die);
    }
}

void replay_take(void *context, const struct moment *moment)
{
    struct playback *playback = context;
    if (moment->channel != CHANNEL_STDOUT && moment->channel != CHANNEL_STDERR)
        return;
    double pause = (double)(moment->micros - playback->micros) / MICROS_PER_SECOND;
    pause = playback->idle_limit > 0 ? MIN(pause, (double)playback->idle_limit / SECOND) : pause;
    pause = MIN(pause / playback->speed, INT32_MAX);
    playback->micros = moment->micros;
    nanosleep(&(struct timespec){(time_t)pause, (long)((pause - (double)(time_t)pause) * 1e9)}, NULL);
    struct span text = safe_text(playback, moment);
    fwrite(text.ptr, 1, text.len, playback->out);
    fflush(playback->out);
}

void replay_end(struct playback *playback)
{
    if (isatty(fileno(playback->out)))
        fputs(TERMINAL_RESET, playback->out);
}
