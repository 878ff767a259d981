#include "gate/views/sieve.h"
#include "views.h"

static void require_same_when_sifted(struct span input, bool is_accepted, struct span output)
{
    AUTO_BUF struct buf sifted = {0}, out = {0};
    size_t block_size = 200 + input.len % 999;
    for (; input.len > 0; input = span_skip(input, block_size)) {
        struct sieve sieve;
        sieve_make(&sieve, span_head(input, block_size));
        sieve_sift(&sieve, span_head(input, block_size), SPAN("a"), &sifted);
    }
    REQUIRE(run_view(VIEW_TENANT_METRICS, buf_span(&sifted), &out) == is_accepted);
    REQUIRE(!is_accepted || span_equal(buf_span(&out), output));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span input = {(const char *)data, size};
    AUTO_BUF struct buf out = {0};
    bool is_accepted = run_view(VIEW_TENANT_METRICS, input, &out);
    if (is_accepted)
        require_tenant_text(buf_span(&out));
    require_same_when_sifted(input, is_accepted, buf_span(&out));
    return 0;
}
