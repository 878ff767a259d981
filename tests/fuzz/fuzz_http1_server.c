// Input: a script, as conversation.h describes.
#include "conversation.h"
#include "fake_net.h"
#include "http1_reading.h"

#define CONTINUE SPAN("HTTP/1.1 100 Continue\r\n\r\n")

// Takes one answer off the output; false if nothing can follow it.
static bool take_answer(struct span *output, const struct answer *answer, char index)
{
    AUTO_BUF struct buf body = {0};
    char start[16];
    snprintf(start, sizeof start, "HTTP/1.1 %d ", answer->status);
    struct span head = cut_at(output, SPAN("\r\n\r\n"));
    REQUIRE(span_starts_with(head, span_of(start)));
    if (answer->status == 101) {
        buf_add(&body, *output);
        *output = SPAN("");
    } else if (span_contains(head, SPAN("\r\nTransfer-Encoding: chunked"))) {
        if (!take_chunks(output, &body)) {
            REQUIRE(!answer->whole);
            return false;
        }
        REQUIRE(answer->whole);
    } else if (!answer->bodiless && !span_contains(head, SPAN("\r\nContent-Length:"))) {
        // An answer to HTTP/1.0, which ends with the connection.
        REQUIRE(fake_socket.resets_unless_ended && (answer->whole || !fake_socket.ending));
        buf_add(&body, *output);
        *output = SPAN("");
    } else if (!answer->bodiless) {
        REQUIRE(span_contains(head, SPAN("\r\nContent-Length: 3")));
        buf_add(&body, span_head(*output, 3));
        *output = span_skip(*output, 3);
    }
    REQUIRE(body.len == answer->written);
    for (size_t i = 0; i < body.len; i += 1 + i / 16)
        REQUIRE(body.data[i] == index);
    return answer->whole && answer->status == 200 && !span_contains(head, SPAN("\r\nConnection: close"));
}

// The caller reads the answers in the order of its requests, and a broken one never looks whole.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct conversation *conversation =
        conversation_run((struct span){(const char *)data, size}, false);
    struct span output = conversation->output;
    for (size_t i = 0;; i++) {
        if (span_starts_with(output, CONTINUE))
            output = span_skip(output, CONTINUE.len);
        if (i == conversation->count)
            break;
        if (conversation->answers[i].status == 0 ||
            !take_answer(&output, &conversation->answers[i], (char)i)) {
            REQUIRE(i + 1 == conversation->count);
            break;
        }
    }
    REQUIRE(output.len == 0);
    return 0;
}
