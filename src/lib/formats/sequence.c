#include "lib/formats/sequence.h"

#include <ctype.h>

#define NAME_LIMIT 253
// No gate comes near it, and no sum over the runs that a reader holds can overflow.
#define NUMBER_LIMIT UINT64_C(10000000000000)

bool sequence_name_may_hold(char byte)
{
    return isalnum((unsigned char)byte) || byte == '.' || byte == '-';
}

void sequence_write(struct buf *out, const struct sequence *sequence)
{
    buf_add(out, sequence->gate);
    buf_add_char(out, '/');
    buf_add(out, sequence->start);
    buf_add_char(out, '/');
    if (sequence->first < sequence->number) {
        buf_add_uint(out, sequence->first);
        buf_add_char(out, '-');
    }
    buf_add_uint(out, sequence->number);
    buf_add_char(out, '/');
    buf_add_uint(out, sequence->sensitive_before);
    buf_add_text(out, sequence->is_sensitive ? "+1" : "");
}

bool sequence_parse(struct span text, struct sequence *sequence)
{
    sequence->gate = span_cut(&text, '/');
    sequence->start = span_cut(&text, '/');
    struct span number = span_cut(&text, '/');
    struct span first = span_has(number, '-') ? span_cut(&number, '-') : number;
    sequence->is_sensitive = span_ends_with(text, SPAN("+1"));
    text.len -= sequence->is_sensitive ? strlen("+1") : 0;
    for (size_t i = 0; i < sequence->gate.len; i++)
        if (!sequence_name_may_hold(sequence->gate.ptr[i]))
            return false;
    return sequence->gate.len <= NAME_LIMIT && span_to_uint(number, NUMBER_LIMIT, &sequence->number) &&
           span_to_uint(first, sequence->number, &sequence->first) && sequence->first > 0 &&
           span_to_uint(text, sequence->first - 1, &sequence->sensitive_before);
}
