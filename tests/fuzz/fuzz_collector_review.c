// Input: an AdmissionReview, or a gate's URL. The URL that the API server would make of a review has its key.
#include "checks.h"
#include "gate/collect/opening.h"
#include "lib/base/percent.h"

static void write_url(struct buf *url, const struct opening *asked)
{
    buf_printf(url, "/%s/%s/%s/app?input=%d&output=%d&error=%d&tty=%d", asked->type, asked->namespace,
               asked->pod, asked->has_stdin, asked->has_stdout, asked->has_stderr, asked->has_tty);
    for (struct span rest = buf_span(&asked->command); rest.len > 0;) {
        buf_add_text(url, "&command=");
        percent_encode(url, span_cut(&rest, '\0'));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct span text = {(const char *)data, size};
    AUTO_JSON cJSON *review = json_parse_bounded(text, 1000);
    AUTO_OPENING struct opening asked = {0}, opened = {0};
    if (review ? !opening_from_review(&asked, json_get_object(review, "request"))
               : !opening_from_url(&asked, text))
        return 0;
    AUTO_BUF struct buf url = {0};
    struct digest asked_key, opened_key;
    write_url(&url, &asked);
    REQUIRE(opening_from_url(&opened, buf_span(&url)));
    REQUIRE(opening_key(&asked, &asked_key) && opening_key(&opened, &opened_key));
    REQUIRE(digest_equal(&asked_key, &opened_key));
    REQUIRE(span_equal(buf_span(&asked.command), buf_span(&opened.command)));
    return 0;
}
