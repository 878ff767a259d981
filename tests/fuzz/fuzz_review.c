// Input: the API server's answer, read as that to a TokenReview and to a SubjectAccessReview.
#include "checks.h"
#include "lib/kube/review.h"

// Go takes the last of repeated names, so an acceptance must hold under that reading too.
static const cJSON *last_member(const cJSON *object, const char *name)
{
    const cJSON *member, *found = NULL;
    cJSON_ArrayForEach (member, object)
        if (member->string && strcmp(member->string, name) == 0)
            found = member;
    return found;
}

static bool lists(const cJSON *array, const char *wanted)
{
    const cJSON *item;
    cJSON_ArrayForEach (item, array)
        if (cJSON_IsString(item) && strcmp(item->valuestring, wanted) == 0)
            return true;
    return false;
}

// The authorizer must be asked about the very user that the authenticator named.
static void require_same_user(const struct identity *identity, const cJSON *user)
{
    AUTO_BUF struct buf text = {0};
    access_review_write(&text, identity, &(struct check){.verb = SPAN("get"), .resource = SPAN("nodes")});
    AUTO_JSON cJSON *review = require_json(buf_span(&text));
    const cJSON *spec = json_get_object(review, "spec"), *groups = last_member(spec, "groups"), *group;
    const cJSON *extra = last_member(user, "extra");
    REQUIRE(cJSON_Compare(last_member(spec, "user"), last_member(user, "username"), true));
    REQUIRE(identity->username[0] && strcmp(identity->username, "system:anonymous") != 0);
    cJSON_ArrayForEach (group, groups)
        REQUIRE(lists(last_member(user, "groups"), group->valuestring) ||
                strcmp(group->valuestring, "system:authenticated") == 0);
    REQUIRE(cJSON_GetArraySize(groups) >= cJSON_GetArraySize(last_member(user, "groups")));
    REQUIRE(cJSON_GetArraySize(last_member(spec, "extra")) == cJSON_GetArraySize(extra));
    REQUIRE(!identity->node_name ||
            lists(last_member(extra, "authentication.kubernetes.io/node-name"), identity->node_name));
}

static void read_token_review(struct span body, const cJSON *review, const struct strings *audiences)
{
    const cJSON *status = last_member(review, "status");
    struct review_result result;
    token_review_read(body, audiences, &result);
    REQUIRE((result.answer == REVIEW_ACCEPTED) == (result.identity != NULL));
    REQUIRE(result.answer == REVIEW_NO_VERDICT || (json_string_is(review, "kind", "TokenReview") && status));
    // The server's words may quote the token.
    const char *said = json_get_string(status, "error");
    REQUIRE(!said || !strstr(said, "s3cret") || !strstr(result.reason, "s3cret"));
    if (!result.identity)
        return;
    REQUIRE(cJSON_IsTrue(last_member(status, "authenticated")));
    REQUIRE(audiences->count == 0 || lists(last_member(status, "audiences"), audiences->items[0]));
    require_same_user(result.identity, last_member(status, "user"));
    identity_unref(result.identity);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span body = {(const char *)data, size};
    AUTO_JSON cJSON *review = cJSON_ParseWithLength(body.ptr, body.len);
    read_token_review(body, review, &(struct strings){0});
    read_token_review(body, review, &(struct strings){(const char *[]){"gate"}, 1});

    const cJSON *status = last_member(review, "status");
    struct review_result result;
    access_review_read(body, &result);
    if (result.answer != REVIEW_NO_VERDICT) {
        REQUIRE(json_string_is(review, "kind", "SubjectAccessReview"));
        REQUIRE((result.answer == REVIEW_ACCEPTED) == cJSON_IsTrue(last_member(status, "allowed")));
        REQUIRE(result.answer == REVIEW_REFUSED || !cJSON_IsTrue(last_member(status, "denied")));
    }

    // As a token, the same bytes stay inside their string.
    AUTO_BUF struct buf question = {0};
    token_review_write(&question, body, &(struct strings){0});
    AUTO_JSON cJSON *written = require_json(buf_span(&question));
    REQUIRE(cJSON_GetArraySize(written) == 3 &&
            cJSON_GetArraySize(last_member(written, "spec")) == (size > 0));
    return 0;
}
