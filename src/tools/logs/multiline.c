#include "tools/logs/multiline.h"

// Larger than nearly any one event, so that the lists inside an event are not cut into batches.
#define BATCH_SIZE (512 * KIB)

static void hand_on(struct multiline *document, multiline_fn *take, void *context)
{
    take(context, document->too_long ? SPAN("") : buf_span(&document->text));
    document->too_long = false;
}

// Hands on the list's items so far. Only objects enclose the outermost list, so braces close the rest.
static void hand_on_batch(struct multiline *document, multiline_fn *take, void *context)
{
    for (size_t depth = document->list_depth; depth > 0; depth--)
        buf_add_char(&document->text, depth == document->list_depth ? ']' : '}');
    hand_on(document, take, context);
    document->text.len = document->items_end = document->list_start;
}

static void close_document(struct multiline *document)
{
    *document = (struct multiline){.text = document->text};
    document->text.len = 0; // the owner still sees a failed allocation
}

static void follow_brackets(struct multiline *document, char byte)
{
    if (byte == '{' || byte == '[') {
        document->depth++;
        if (byte == '[' && document->list_depth == 0) {
            document->list_depth = document->depth;
            document->list_start = document->items_end = document->text.len;
        }
    } else if ((byte == '}' || byte == ']') && document->depth > 0) {
        if (document->depth-- == document->list_depth)
            document->list_depth = 0;
        else if (document->depth == document->list_depth)
            document->items_end = document->text.len;
    }
}

struct span multiline_feed(struct multiline *document, struct span input, size_t size_limit,
                           multiline_fn *take, void *context)
{
    document->is_open = true;
    for (size_t i = 0; i < input.len; i++) {
        char byte = input.ptr[i];
        bool is_syntax = !document->in_string;
        document->in_string ^= byte == '"' && !document->after_backslash;
        document->after_backslash = byte == '\\' && !document->after_backslash;
        if (is_syntax && (byte == ' ' || byte == '\t'))
            continue;
        if (is_syntax && byte == ',' && document->list_depth > 0 && document->depth == document->list_depth &&
            document->text.len > BATCH_SIZE) {
            hand_on_batch(document, take, context);
            continue;
        }
        document->too_long |= document->text.len >= size_limit;
        if (!document->too_long)
            buf_add_char(&document->text, byte);
        if (is_syntax)
            follow_brackets(document, byte);
        if (document->depth == 0) {
            hand_on(document, take, context);
            close_document(document);
            return span_skip(input, i + 1);
        }
    }
    return SPAN("");
}

void multiline_abandon(struct multiline *document, multiline_fn *take, void *context)
{
    if (document->list_depth > 0 && document->items_end > document->list_start) {
        document->text.len = document->items_end;
        hand_on_batch(document, take, context);
    }
    close_document(document);
}
