#include "lib/formats/exec_status.h"

#include "lib/base/json.h"

int exec_status_exit_code(struct span status)
{
    AUTO_JSON cJSON *json = json_parse(status);
    const cJSON *cause;
    uint64_t code;
    if (json_string_is(json, "status", "Success"))
        return 0;
    cJSON_ArrayForEach (cause, json_get_array(json_get_object(json, "details"), "causes"))
        if (json_string_is(cause, "reason", "ExitCode") &&
            span_to_uint(span_of(json_get_string(cause, "message")), INT32_MAX, &code))
            return (int)code;
    return EXIT_CODE_UNKNOWN;
}
