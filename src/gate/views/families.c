#include "gate/views/families.h"

#include "gate/views/exposition.h"
#include "gate/views/text.h"

// These carry a container's labels, but can describe the node's file system.
static const char *const node_figures[] = {"container_fs_limit_bytes", "container_fs_inodes_free",
                                           "container_fs_inodes_total"};

static bool is_kept(const struct filter *filter, const struct exposition_line *sample)
{
    if (!span_equal(sample->labels[LABEL_NAMESPACE], filter->options.namespace))
        return false;
    if (filter->options.pod.len > 0 && !span_equal(sample->labels[LABEL_POD], filter->options.pod))
        return false;
    // A series that names no object of the tenant's may mean something else by "namespace".
    if (sample->labels[LABEL_POD].len == 0 && sample->labels[LABEL_VOLUME_CLAIM].len == 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(node_figures); i++)
        if (span_is(sample->name, node_figures[i]))
            return false;
    return true;
}

static bool is_member(const struct family *family, struct span name)
{
    if (!span_starts_with(name, buf_span(&family->name)))
        return false;
    struct span suffix = span_skip(name, family->name.len);
    return suffix.len == 0 || (family->has_buckets && span_is(suffix, "_bucket")) ||
           (family->has_totals && (span_is(suffix, "_sum") || span_is(suffix, "_count")));
}

static void add_line(struct buf *out, const struct exposition_line *line, struct span text)
{
    if (!line->has_stray_bytes) {
        buf_add(out, text);
        return;
    }
    for (size_t len; text.len > 0; text = span_skip(text, MAX(len, 1))) {
        len = utf8_length(text);
        buf_add(out, len > 0 ? span_head(text, len) : REPLACEMENT_CHARACTER);
    }
}

static void start_family(struct family *family, struct span name)
{
    *family = (struct family){.name = family->name, .heading = family->heading};
    empty_and_shrink(&family->name);
    empty_and_shrink(&family->heading);
    buf_add(&family->name, name);
}

static void read_heading(struct family *family, struct filter *filter, const struct exposition_line *line,
                         struct span text)
{
    if (!span_equal(line->name, buf_span(&family->name)))
        start_family(family, line->name);
    bool *seen = line->kind == LINE_HELP ? &family->has_help : &family->has_type;
    if (*seen || family->has_samples)
        filter_fail(filter, "a repeated or late HELP or TYPE line");
    *seen = true;
    if (line->kind == LINE_TYPE) {
        family->has_buckets = span_is(line->type, "histogram");
        family->has_totals = family->has_buckets || span_is(line->type, "summary");
    }
    add_line(&family->heading, line, text);
    if (family->name.failed || family->heading.failed)
        filter_fail(filter, OUT_OF_MEMORY);
}

static void read_sample(struct family *family, struct filter *filter, const struct exposition_line *line,
                        struct span text)
{
    if (!is_member(family, line->name))
        start_family(family, line->name);
    family->has_samples = true;
    if (family->name.failed)
        filter_fail(filter, OUT_OF_MEMORY);
    if (!is_kept(filter, line))
        return;
    buf_add(filter->out, buf_span(&family->heading));
    buf_clear(&family->heading);
    add_line(filter->out, line, text);
}

// `text` ends with its line feed.
static void read_line(struct family *family, struct filter *filter, struct span text)
{
    struct exposition_line line;
    if (!exposition_parse(span_head(text, text.len - 1), &line))
        filter_fail(filter, "a malformed or ambiguous line of Prometheus text");
    else if (line.kind == LINE_SAMPLE)
        read_sample(family, filter, &line, text);
    else if (line.kind != LINE_IGNORED)
        read_heading(family, filter, &line, text);
}

// Whether a line starts as a labelled sample of the family that the last TYPE line declared.
static bool continues_family(const struct family *family, struct span line)
{
    const char *brace = memchr(line.ptr, '{', line.len);
    return family->has_type && brace && is_member(family, span_between(line.ptr, brace));
}

// Where `text` first has the tenant's name in quotes, or else its end.
static const char *find_mention(const struct families *families, struct span text)
{
    const char *found = memmem(text.ptr, text.len, families->mention.data, families->mention.len);
    return found ? found : text.ptr + text.len;
}

// Drops a part of a line that is over the limit, and returns how much.
static size_t drop_long_line(struct families *families, struct filter *filter, struct span part, bool is_last)
{
    families->long_line_has_mention |= span_contains(part, buf_span(&families->mention));
    families->in_long_line = !is_last;
    if (!is_last)
        return part.len - MIN(part.len, families->mention.len); // a mention may go on in the next part
    if (families->long_line_has_mention)
        buf_add(filter->out, SPAN(FAMILIES_LINE_OMITTED));
    families->long_line_has_mention = false;
    return part.len;
}

size_t families_read(struct families *families, struct filter *filter, struct span input)
{
    if (families->mention.len == 0)
        buf_printf(&families->mention, "\"%.*s\"", SPAN_ARG(filter->options.namespace));
    if (families->mention.failed)
        return filter_fail(filter, OUT_OF_MEMORY);

    struct span rest = input;
    const char *mention = NULL;
    while (rest.len > 0 && !filter->error) {
        const char *line_feed = memchr(rest.ptr + families->searched, '\n', rest.len - families->searched);
        families->searched = 0;
        struct span line = line_feed ? span_between(rest.ptr, line_feed + 1) : rest;
        if (line_feed && (!mention || mention < line.ptr))
            mention = find_mention(families, rest);

        if (families->in_long_line || line.len + !line_feed > FAMILIES_LINE_LIMIT)
            line.len = drop_long_line(families, filter, line, line_feed != NULL);
        else if (!line_feed)
            line.len = 0;
        // Most lines are other tenants' samples. Without the tenant's name no line is kept, so they go
        // unparsed.
        else if (mention > line_feed && continues_family(&families->current, line))
            families->current.has_samples = true;
        else
            read_line(&families->current, filter, line);
        rest = span_skip(rest, line.len);
        if (!line_feed)
            break;
    }
    families->searched = filter->error ? 0 : rest.len;
    return input.len - rest.len;
}

size_t families_memory(const struct families *families)
{
    return families->mention.capacity + families->current.name.capacity + families->current.heading.capacity;
}

void families_free(struct families *families)
{
    buf_free(&families->mention);
    buf_free(&families->current.name);
    buf_free(&families->current.heading);
}
