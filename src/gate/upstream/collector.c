#include "gate/upstream/collector.h"

#include "lib/base/json.h"
#include "lib/base/log.h"

void collector_note_result(struct collector_link *collector, const struct transfer_result *result,
                           const char *what)
{
    collector->is_silent = result->failure == FAILURE_TIMEOUT;
    if (result->status == 0) {
        log_often("the collector did not %s: %s", what, result->problem);
    } else if (result->status != 200) {
        AUTO_JSON cJSON *status = json_parse(result->body);
        log_often("the collector did not %s: %d %.*s", what, result->status,
                  SPAN_ARG(span_of(json_get_string(status, "message"))));
    }
}
