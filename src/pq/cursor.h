/* Cursors: named positions that live in the queue file, and the holds that they can exert.
 * A queue has room for 512. One handle at a time has a cursor open. */
#pragma once

#include "product/position.h"
#include "product/selector.h"

#include <pqrelay/pq.h>

enum { PQ_CURSORS = 512, PQ_CURSOR_NAME_MAX = 255, PQ_CURSOR_SELECTION_MAX = 1023 };
enum { PQ_CURSOR_HOLDER_SIZE = 16 };

/* Stored. Names are unique within a kind. */
typedef enum pq_cursor_kind {
    PQ_CURSOR_INBOUND = 1, /* how far a link has come in an upstream's queue */
    PQ_CURSOR_SUBSCRIBER =
        2,                /* how far a downstream has acknowledged this queue (hold-for, SEND) */
    PQ_CURSOR_FILING = 3, /* how far a STORE or RULES line has come in this queue */
} pq_cursor_kind;

typedef struct pq_hold {
    bool held;          /* eviction does not pass the cursor... */
    uint64_t max_bytes; /* ...unless more than this is behind it (0: no limit) */
    int64_t max_age;    /* ...or for products older than this (0: no limit) */
} pq_hold;

typedef struct pq_cursor pq_cursor;

/* Creates the cursor if it is new, and sets its hold, whoever has it open. A new inbound cursor
 * has no position; another starts at the first product inserted at or after `since` (0: the
 * oldest; INT64_MAX: after the newest). A name too long is shortened, and stays distinct. */
pq_status pq_cursor_declare(pq *queue, pq_cursor_kind kind, const char *name, const pq_hold *hold,
                            int64_t since, pq_error *error);

/* PQ_NOT_FOUND: never declared. PQ_BUSY: it is open, in this handle or another living one. */
pq_status pq_cursor_open(pq *queue, pq_cursor_kind kind, const char *name, pq_cursor **opened,
                         pq_error *error);
void pq_cursor_close(pq_cursor *cursor);

/* The same, for a moment's upkeep while its reader is away: it is not shown as open, so only the
 * process that would open it may do this. */
pq_status pq_cursor_borrow(pq *queue, pq_cursor_kind kind, const char *name, pq_cursor **opened,
                           pq_error *error);

/* Where it was last moved to. */
pq_position pq_cursor_position(const pq_cursor *cursor);

/* For a cursor in this queue: all up to `position` is safe elsewhere, and the hold lets go of it.
 * For an inbound one: all up to there has been inserted. A power cut takes an inbound cursor back
 * to a position whose products survived. It may move backwards. */
pq_status pq_cursor_move(pq_cursor *cursor, const pq_position *position, pq_error *error);

/* Notes work that is done but not yet synced. It takes no lock, and moves no hold. `note` is the
 * caller's own, for instance to undo a half-done step. It survives a kill, but not a restart of
 * the machine. */
void pq_cursor_step(pq_cursor *cursor, const pq_position *position, uint64_t note);

/* pq_cursor_move() for a cursor in this queue whose steps have gone ahead: the last step stays in
 * force, whenever the process is killed. */
pq_status pq_cursor_move_behind(pq_cursor *cursor, const pq_position *position, pq_error *error);

/* The last step and its note if that survived and came after the last move; otherwise the last
 * move, and 0. `note` may be NULL. */
pq_position pq_cursor_live(const pq_cursor *cursor, uint64_t *note);

/* Moves a hold whose reader is away over a run with nothing for it, which starts after the number
 * `after`. This does not count as the reader's advance. */
pq_status pq_cursor_pass(pq_cursor *cursor, uint64_t after, const pq_position *position,
                         pq_error *error);

typedef struct pq_cursor_past {
    int64_t declared_at;                   /* 0 if unknown */
    uint64_t released;                     /* the newest number that pq_cursor_release() gave up */
    uint64_t passed_after, passed_through; /* the last unbroken run of pq_cursor_pass() */
} pq_cursor_past;

pq_cursor_past pq_cursor_past_of(const pq_cursor *cursor);

/* Stores who reads under this cursor, and gives back who did before: all zeros if nobody. */
void pq_cursor_swap_holder(pq_cursor *cursor, uint8_t holder[PQ_CURSOR_HOLDER_SIZE]);

/* Whether its hold covers this product: it has been neither passed nor released. */
bool pq_cursor_holds(pq_cursor *cursor, uint64_t seq);

/* The next two keep pq_cursor_state.proven_after true. Say what the reader selects whenever it
 * starts; say that it lost something at or before `seq` (a gap, a skip) before moving past that. */
pq_status pq_cursor_select(pq_cursor *cursor, const selector *selection, pq_error *error);
void pq_cursor_lost(pq_cursor *cursor, uint64_t seq);

/* pq_cursor_select() for a reader whose passing proves no delivery. */
pq_status pq_cursor_select_unproven(pq_cursor *cursor, const selector *selection, pq_error *error);

/* Whether a selection is stored, and is another one than this. */
bool pq_cursor_selected_otherwise(const pq_cursor *cursor, const selector *selection);

/* The stored one, for selector_parse(); the caller frees it. Empty if there is none, NULL if it
 * cannot be told. What was too long to store comes back as a clause that selects anything, but for
 * a first clause and its alternatives that are those of `current`. */
char *pq_cursor_selection(const pq_cursor *cursor, const selector *current);

/* Asks a cursor's worker to go back to a time. It signals PQ_EVENT_PRODUCTS. */
pq_status pq_cursor_ask_rewind(pq *queue, pq_cursor_kind kind, const char *name, int64_t since,
                               pq_error *error);

/* True once for each request. Cheap enough to call for every product. The cursor's next opener is
 * asked again, unless pq_cursor_went_back() says that it has been moved. */
bool pq_cursor_take_rewind(pq_cursor *cursor, int64_t *since);
void pq_cursor_went_back(pq_cursor *cursor);

/* From taking a rewind until the cursor is again where it had been. */
bool pq_cursor_is_repeating(const pq_cursor *cursor);

/* Lets go of all that is held now, and logs the gap, which is also returned (count 0: nothing was
 * held). The hold goes on for later products. */
pq_status pq_cursor_release(pq *queue, pq_cursor_kind kind, const char *name, pq_gap *gap,
                            pq_error *error);

/* Forgets a cursor, with its hold and its partial product. PQ_BUSY: it is open. */
pq_status pq_cursor_remove(pq *queue, pq_cursor_kind kind, const char *name, pq_error *error);

/* What lies after a position in this queue, selected or not. */
typedef struct pq_lag {
    uint64_t products, bytes;
    int64_t oldest; /* insertion time of the first of them; 0 if there is none */
} pq_lag;

pq_status pq_lag_after(pq *queue, uint64_t seq, pq_lag *lag, pq_error *error);

typedef struct pq_cursor_state {
    pq_cursor_kind kind;
    char name[PQ_CURSOR_NAME_MAX + 1];
    pq_hold hold;
    pq_position position;
    pq_lag lag;    /* for a hold, what it holds; zero for an inbound cursor */
    bool open;     /* by a living handle */
    bool blocking; /* an insert is waiting for it */
    int64_t moved; /* when it last advanced, or was created */
    /* Every product in (proven_after, position.seq] that `selection` matches was delivered.
     * UINT64_MAX until pq_cursor_select(), and if the selection is too long to store. */
    uint64_t proven_after;
    uint64_t lost_through; /* the newest sequence number that it may have lost; 0 if none */
    char selection[PQ_CURSOR_SELECTION_MAX + 1]; /* for selector_parse() */
} pq_cursor_state;

/* Its selection, with any first clause and its alternatives that were too long to store as one that
 * selects anything. NULL if there is none. The caller frees it. */
selector *pq_cursor_request(const pq_cursor_state *state);

/* The caller frees *states. */
pq_status pq_cursor_list(pq *queue, pq_cursor_state **states, size_t *count, pq_error *error);

/* A name as pq_cursor_list() gives it. */
void pq_cursor_stored_name(const char *name, char stored[PQ_CURSOR_NAME_MAX + 1]);

const char *pq_cursor_kind_name(pq_cursor_kind kind);
