// Parties take turns on the loop. In each round, which is one poll for events, a party may work for one slice
// of time. What it has left to do waits for later rounds, behind whatever other parties bring meanwhile.
// Rounds follow each other at once while anyone waits, so a party that is alone has the whole loop.
#pragma once

#include "lib/net/party.h"

// One piece of work, such as a read from a socket. It lives inside its owner, who zeroes it and sets `run`.
struct turn {
    void (*run)(struct turn *turn); // may free the turn
    struct party *party;            // while it waits
    struct link link;
};

// Runs the turn before returning, if the party has time left in this round and nothing waiting, and returns
// true. Otherwise it is as turn_queue. Only for the loop's own callbacks, with no caller on the stack.
bool turn_take(struct turn *turn, struct party *party);
// Has the turn run in a later round. One that is waiting already keeps its place.
void turn_queue(struct turn *turn, struct party *party);
// Safe at any time, also on zeroed memory.
void turn_cancel(struct turn *turn);

static inline bool turn_is_waiting(const struct turn *turn)
{
    return turn->link.list != NULL;
}

static inline size_t turns_waiting(const struct party *party)
{
    return party ? party->turns.members.count : 0;
}
