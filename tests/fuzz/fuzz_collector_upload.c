// Input: the body of a gate's upload, which is read both as events and as a recording.
#include "checks.h"
#include "gate/collect/batch.h"
#include "gate/collect/names.h"
#include "gate/collect/row.h"

#define NODE SPAN("node-1")
#define ID SPAN("45d38b68-0000-4000-8000-000000000000")

// The catalog and the selectors read a row as text, and must see what a parser of JSON sees.
static void require_sound_row(struct span row)
{
    AUTO_JSON cJSON *json = require_json(span_head(row, row.len - 1));
    const cJSON *metadata = json_get_object(json, "metadata"), *spec = json_get_object(json, "spec");
    int64_t started;
    REQUIRE(row.len < 64 * KIB && row_started(row, &started));
    REQUIRE(member_is(spec, "node", NODE) && span_equal(row_member(row, "node"), NODE));
    REQUIRE(member_is(metadata, "name", row_member(row, "name")) &&
            uuid_parse(row_member(row, "name"), &(struct uuid){{0}}));
    REQUIRE(member_is(metadata, "namespace", row_member(row, "namespace")));
    REQUIRE(member_is(json_get_object(json, "status"), "recording", row_member(row, "recording")));
    REQUIRE(!json_get_string(spec, "person") || member_is(spec, "naming", SPAN("named")) ||
            member_is(spec, "naming", SPAN("direct")));

    AUTO_BUF struct buf table_row = {0};
    row_write_table_row(&table_row, row, &(struct list_form){.table_version = "v1"});
    AUTO_JSON cJSON *cells = require_json(buf_span(&table_row));
    const cJSON *cell;
    cJSON_ArrayForEach (cell, json_get_array(cells, "cells"))
        REQUIRE(!holds_control(span_of(cell->valuestring)));
}

static void require_spec_kept(struct span known, struct span later)
{
    AUTO_BUF struct buf merged = {0};
    row_write_merged(&merged, known, later);
    if (merged.len == 0)
        return;
    require_sound_row(buf_span(&merged));
    REQUIRE(row_member(known, "ended").len == 0);
    REQUIRE(span_starts_with(buf_span(&merged), cut_at(&known, SPAN(",\"status\":{"))));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct span body = {(const char *)data, size};
    AUTO_BUF struct buf rows = {0};
    struct extent events = {0}, recording = {0};
    struct error error;
    if (batch_read_recording(body, NODE, ID, &recording, &error))
        REQUIRE(recording.size == size && (size == 0 || data[size - 1] == '\n'));
    if (!batch_read_events(body, NODE, &events, &rows, &error))
        return 0;
    REQUIRE(events.size == size);
    struct span known = SPAN("");
    for (struct span rest = buf_span(&rows); rest.len > 0;) {
        struct span row = span_cut(&rest, '\n');
        row.len++;
        require_sound_row(row);
        REQUIRE(!span_is(row_member(row, "recording"), "whole"));
        if (known.len > 0)
            require_spec_kept(known, row);
        known = row;
    }
    return 0;
}
