#include "gate/steer/nftables.h"

#include <dlfcn.h>

#define FIND(name) (nftables->name = dlsym(library, "nft_" #name))

bool nftables_load(struct nftables *nftables, struct error *error)
{
    void *library = dlopen(NFTABLES_LIBRARY, RTLD_NOW);
    return (library && FIND(ctx_new) && FIND(ctx_free) && FIND(ctx_buffer_output) && FIND(ctx_buffer_error) &&
            FIND(ctx_get_output_buffer) && FIND(ctx_get_error_buffer) && FIND(ctx_output_set_flags) &&
            FIND(run_cmd_from_buffer)) ||
           fail(error, "%s; install libnftables", dlerror());
}
