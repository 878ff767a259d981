#include "gate/audit/sink.h"

#include "lib/base/log.h"

// A mark has the number that the next event will get, and stands for nothing but those before it.
static uint64_t last_number_in(const struct event_line *line)
{
    return line->number - (line->requests == 0);
}

void sink_drop(struct sink *sink, const struct event_line *line)
{
    sink->dropped += line->requests;
    sink->last_due = MAX(sink->last_due, last_number_in(line));
    sink->last_dropped = MAX(sink->last_dropped, last_number_in(line));
}

bool sink_offer(struct sink *sink, const struct event_line *line)
{
    sink->pending++;
    if (line->text.len > 0 && sink->ops->take(sink, line)) {
        sink->last_due = last_number_in(line);
        return true;
    }
    sink->pending--;
    if (line->countable)
        return false;
    sink_drop(sink, line);
    log_often("dropped an audit event: the %s is too far behind", sink->name);
    return false;
}

void sink_settle(struct sink *sink, struct list *events)
{
    LIST_EACH (link, events) {
        const struct queued_event *event = queued_event_of(link);
        sink->pending--;
        if (event->written) {
            sink->written += event->line.requests > 0;
            sink->last_written = MAX(sink->last_written, last_number_in(&event->line));
        } else {
            sink_drop(sink, &event->line);
        }
        sink->settled(sink->context, &event->line, event->written);
    }
    event_list_free(events);
}
