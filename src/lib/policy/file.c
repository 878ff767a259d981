#include "lib/policy/file.h"

struct policy *policy_read(const char *path, struct file_set *files, struct error *error)
{
    AUTO_BUF struct buf text = {0};
    if (path && !file_read(path, files, &text, error)) {
        error_prefix(error, "--policy-file");
        return NULL;
    }
    struct policy *policy = policy_parse(path ? buf_span(&text) : policy_default_text(), error);
    if (!policy)
        error_prefix(error, "--policy-file %s", path ? path : "(built in)");
    return policy;
}
