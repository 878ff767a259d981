// libnftables, which only steer loads. So the process that callers reach has none of its code.
#pragma once

#include "lib/base/error.h"

#include <nftables/libnftables.h>

// packaging/stage-image puts it in the image.
#define NFTABLES_LIBRARY "libnftables.so.1"

struct nftables {
    __typeof__(nft_ctx_new) *ctx_new;
    __typeof__(nft_ctx_free) *ctx_free;
    __typeof__(nft_ctx_buffer_output) *ctx_buffer_output;
    __typeof__(nft_ctx_buffer_error) *ctx_buffer_error;
    __typeof__(nft_ctx_get_output_buffer) *ctx_get_output_buffer;
    __typeof__(nft_ctx_get_error_buffer) *ctx_get_error_buffer;
    __typeof__(nft_ctx_output_set_flags) *ctx_output_set_flags;
    __typeof__(nft_run_cmd_from_buffer) *run_cmd_from_buffer;
};

// Before the sandbox. The library stays for as long as the process runs.
MUST_USE bool nftables_load(struct nftables *nftables, struct error *error);
