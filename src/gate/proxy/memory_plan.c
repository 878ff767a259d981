#include "gate/proxy/memory_plan.h"

// The program and its libraries, the loop's buffers, and what one step of work needs for a moment.
#define FIXED_MEMORY (18 * MIB)
#define LEAST_AUDIT_MEMORY (4 * MIB)
#define IDLE_CONNECTION_SIZE (46 * KIB)

struct memory_plan memory_plan_for(size_t limit)
{
    limit = MAX(limit, LEAST_MEMORY_LIMIT);
    size_t audit = MAX(limit / 16, LEAST_AUDIT_MEMORY);
    // A quarter is left for the holes between allocations, which are resident too.
    size_t budget = (limit - FIXED_MEMORY - audit) / 4 * 3;
    // The gate's own parts come to five eighths of the budget at the very most.
    return (struct memory_plan){
        .audit = audit,
        .budget = budget,
        .cache_table = budget / 24,
        .idle_connections = budget / 8 / IDLE_CONNECTION_SIZE,
        .snapshots = budget / 4,
        .largest_snapshot = budget / 8,
        // A deep backlog keeps a bulk copy fast, but a small budget must still have room for several copies.
        .recording_backlog = MIN(MAX(budget / 64, 512 * KIB), 2 * MIB),
    };
}
