#include "gate/collect/answer.h"

#include <stdlib.h>

void *answer_new(size_t size, struct store *store, enum outcome (*step)(struct answer *, struct error *),
                 void (*clear)(struct answer *), struct error *error)
{
    struct answer *answer = calloc(1, size);
    if (answer)
        *answer =
            (struct answer){step, clear, store, .content_type = "application/json", .length = LENGTH_UNKNOWN};
    else
        error_set(error, "out of memory");
    return answer;
}

void answer_free(struct answer *answer)
{
    if (!answer)
        return;
    answer->clear(answer);
    buf_free(&answer->out);
    free(answer);
}
