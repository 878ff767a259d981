// A doubly linked list whose links live inside its members. Zeroed memory is an empty list or a free link.
#pragma once

#include "lib/base/compiler.h"

struct link {
    struct link *previous, *next;
    struct list *list;
};

struct list {
    struct link *first, *last;
    size_t count;
};

// The body may remove `link`, but no other member.
#define LIST_EACH(link_, list_) \
    for (struct link *link_ = (list_)->first, *after_; link_ && (after_ = link_->next, true); link_ = after_)

// Does nothing to a link that is in no list.
static inline void list_remove(struct link *link)
{
    struct list *list = link->list;
    if (!list)
        return;
    *(link->previous ? &link->previous->next : &list->first) = link->next;
    *(link->next ? &link->next->previous : &list->last) = link->previous;
    list->count--;
    *link = (struct link){0};
}

// Moves the link to the end of `list`, from wherever it was.
static inline void list_append(struct list *list, struct link *link)
{
    list_remove(link);
    *link = (struct link){.previous = list->last, .list = list};
    *(list->last ? &list->last->next : &list->first) = link;
    list->last = link;
    list->count++;
}

// Moves the link to the start of `list`, from wherever it was.
static inline void list_prepend(struct list *list, struct link *link)
{
    list_remove(link);
    *link = (struct link){.next = list->first, .list = list};
    *(list->first ? &list->first->previous : &list->last) = link;
    list->first = link;
    list->count++;
}

// Removes and returns the first link, or NULL.
static inline struct link *list_pop(struct list *list)
{
    struct link *link = list->first;
    if (!link)
        return NULL;
    list->first = link->next;
    *(link->next ? &link->next->previous : &list->last) = NULL;
    list->count--;
    *link = (struct link){0};
    return link;
}
