#include "gate/audit/sink.h"

#include "lib/base/log.h"

bool sink_offer(struct sink *sink, const struct event_line *line)
{
    sink->pending++;
    if (line->text.len > 0 && sink->ops->take(sink, line))
        return true;
    sink->pending--;
    if (line->countable)
        return false;
    sink->dropped += line->requests;
    log_often("dropped an audit event: the %s is too far behind", sink->name);
    return false;
}

void sink_settle(struct sink *sink, struct list *events)
{
    LIST_EACH (link, events) {
        const struct queued_event *event = queued_event_of(link);
        sink->pending--;
        sink->written += event->written;
        sink->dropped += event->written ? 0 : event->line.requests;
        sink->settled(sink->context, &event->line, event->written);
    }
    event_list_free(events);
}
