// Input: the query of a tenant's request for sessions, and after a line break its Accept header.
#include "checks.h"
#include "gate/collect/row.h"
#include "gate/collect/selection.h"

#define ID SPAN("45d38b68-0000-4000-8000-000000000000")
#define STARTED (20000 * DAY_MICROS)

// Whatever it asks for, it gets nothing of another namespace, and its continue token is taken back.
static void require_confined(struct span name, struct span query, struct span accept)
{
    AUTO_BUF struct buf row = {0}, next_query = {0};
    struct selection selection, next;
    struct error error = {0};
    if (selection_read(&selection, SPAN("team-a"), name, query, accept, &error)) {
        const struct opening other = {.type = "exec", .namespace = "team-b", .pod = "web"};
        row_write_spec(&row, &other, &(struct row_spec){.id = ID, .person = query, .started = STARTED});
        row_write_notice(&row, "none", accept);
        REQUIRE(!selection_has_row(&selection, buf_span(&row), STARTED));
        selection_has_day(&selection, day_of(STARTED));

        buf_add_text(&next_query, "?continue=");
        selection_write_token(&next_query, &selection.after);
        REQUIRE(selection_read(&next, SPAN(""), SPAN(""), buf_span(&next_query), SPAN(""), &error));
        REQUIRE(memcmp(&next.after, &selection.after, sizeof next.after) == 0);
        buf_free(&next.text);
    } else {
        REQUIRE(error.text[0]);
    }
    buf_free(&selection.text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span accept = {(const char *)data, size}, query = span_cut(&accept, '\n');
    require_confined(SPAN(""), query, accept);
    require_confined(ID, query, accept);
    return 0;
}
