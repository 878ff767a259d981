// Input: the bytes of an upstream's answer, read as the answer to a GET and to a HEAD.
#include "http1_reading.h"

// What follows the first empty line after the status line, however the lines end.
static struct span after_head(struct span input)
{
    for (size_t lines = 0; input.len > 0;) {
        struct span line = span_cut(&input, '\n');
        if (line.len > 0 && !span_is(line, "\r"))
            lines++;
        else if (lines > 0)
            break;
    }
    return input;
}

static void read_answer(struct span input, bool answers_head)
{
    struct reading reading;
    const struct head *head = &reading.message.head;
    read_in_every_way(&reading, HTTP_RESPONSE, answers_head, input);
    AUTO_BUF struct buf tidied = {0};
    if (reading.parser.in_body && reading.parser.tidied) {
        // From here on, the body must be read as if the head had come in its tidy form.
        REQUIRE(!http1_keeps_alive(&reading.parser));
        buf_add(&tidied, buf_span(&reading.message.text));
        buf_add(&tidied, after_head(input));
        reading.used = reading.used + tidied.len - input.len;
        input = buf_span(&tidied);
    }
    bool has_body = !answers_head && head->status >= 200 && head->status != 204 && head->status != 304;
    bool framed = head_has(head, HEADER_CONTENT_LENGTH) || head_has(head, HEADER_TRANSFER_ENCODING);
    if (reading.step == HTTP1_END) {
        require_same_message(&reading, input, has_body);
    } else if (reading.step == HTTP1_MORE && reading.parser.in_body) {
        // Otherwise a body that was cut short would pass for a whole one.
        REQUIRE(has_body && http1_ends_at_close(&reading.parser) == !framed);
        struct span rest = require_same_headers(head, input);
        REQUIRE(framed || span_equal(rest, buf_span(&reading.message.body)));
    }
    request_free(&reading.message);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    read_answer((struct span){(const char *)data, size}, false);
    read_answer((struct span){(const char *)data, size}, true);
    return 0;
}
