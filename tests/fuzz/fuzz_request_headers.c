// Input: the bytes of an HTTP/1.1 request from the front proxy, read for the user that its headers name.
#include "gate/auth/request_headers.h"
#include "http1_reading.h"

static size_t count_headers(const struct request *request, const char *wanted_name, const char *wanted_value)
{
    size_t count = 0;
    struct span name, value;
    for (size_t cursor = 0; request_next_extension(request, &cursor, &name, &value);)
        count +=
            span_equal_fold(name, span_of(wanted_name)) && (!wanted_value || span_is(value, wanted_value));
    return count;
}

// The user and each group are exactly what one header says, and a review would name the same user.
static void require_named_by_headers(const struct identity *identity, const struct request *request)
{
    REQUIRE(identity->username[0] && count_headers(request, "X-Remote-User", NULL) == 1 &&
            count_headers(request, "X-Remote-User", identity->username) == 1);
    for (size_t i = 0; i < identity->groups.count; i++)
        REQUIRE(count_headers(request, "X-Remote-Group", identity->groups.items[i]) > 0 ||
                strcmp(identity->groups.items[i], "system:authenticated") == 0);

    AUTO_BUF struct buf text = {0};
    buf_printf(&text, "{\"a\":0%.*s}", SPAN_ARG(identity->details));
    AUTO_JSON cJSON *details = require_json(buf_span(&text));
    REQUIRE((size_t)cJSON_GetArraySize(json_get_array(details, "groups")) == identity->groups.count);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct header_names names = {
        .username = {(const char *[]){"X-Remote-User"}, 1},
        .uid = {(const char *[]){"X-Remote-Uid"}, 1},
        .group = {(const char *[]){"X-Remote-Group"}, 1},
        .extra_prefix = {(const char *[]){"X-Remote-Extra-"}, 1},
    };
    struct reading reading;
    read_in_every_way(&reading, HTTP_REQUEST, false, (struct span){(const char *)data, size});
    struct identity *identity =
        reading.step == HTTP1_END ? identity_from_headers(&names, &reading.message) : NULL;
    if (identity)
        require_named_by_headers(identity, &reading.message);
    identity_unref(identity);
    request_free(&reading.message);
    return 0;
}
