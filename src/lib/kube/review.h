// TokenReview and SubjectAccessReview as text: what we send, and what the answer means. No I/O.
#pragma once

#include "lib/base/identity.h"
#include "lib/policy/policy.h"

#define TOKEN_REVIEW_PATH "/apis/authentication.k8s.io/v1/tokenreviews"
#define ACCESS_REVIEW_PATH "/apis/authorization.k8s.io/v1/subjectaccessreviews"
#define REVIEW_SIZE_LIMIT (256 * KIB)
#define REVIEW_REASON_SIZE 320

enum review_answer {
    REVIEW_NO_VERDICT,
    REVIEW_REFUSED,
    REVIEW_ACCEPTED,
};

struct review_result {
    enum review_answer answer;
    bool authorizer_failed;    // no verdict on this right, though the API server may have one on another
    bool over_share;           // no verdict, because its party has caused too many refusals
    struct identity *identity; // of an accepted token; the receiver releases it
    // The authorizer's own words. For a token, or without a verdict, always ours: the server's may quote the
    // token.
    char reason[REVIEW_REASON_SIZE];
};

void token_review_write(struct buf *out, struct span token, const struct strings *audiences);
void token_review_read(struct span body, const struct strings *audiences, struct review_result *result);

// `question` has no placeholders left.
void access_review_write(struct buf *out, const struct identity *identity, const struct check *question);
void access_review_read(struct span body, struct review_result *result);
