// Replaces free for the whole process, so that a caller's token is wiped wherever a library copied it.
//
// The libraries' own allocator hooks cannot keep that promise. libjwt 1.10, which Debian 12 has, copies the
// whole token with strdup and has no hook, so its signature stays in the heap even with OpenSSL and jansson
// hooked. tests/scenario/test_confinement.py searches the memory for it.
//
// realloc does not come through here, so our own buffers with secrets never use it (see `secret` in buf.h).
// This takes the GNU C library, without which meson refuses to build. Sanitizer builds have their own free.
#include "lib/base/compiler.h"

#include <malloc.h>
#include <string.h>

// Larger blocks hold bodies or TLS records, and wiping one for each read would be dear. The few that hold
// secrets are wiped by their owners.
#define WIPED_SIZE_LIMIT (16 * KIB)

void __libc_free(void *block);

// Inlined beside a malloc, it would abort: _FORTIFY_SOURCE takes wiping a block's slack for an overflow.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's own name is reserved
__attribute__((visibility("default"), used, noinline)) void free(void *block)
{
    size_t size = block ? malloc_usable_size(block) : 0;
    if (size > 0 && size <= WIPED_SIZE_LIMIT)
        explicit_bzero(block, size);
    __libc_free(block);
}
