#include "usw/session/send_buffer.h"

#include "base/alloc.h"
#include "base/bytes.h"

#include <assert.h>
#include <stdlib.h>

#define BUDGET (192 * MIB)

void usw_loan_return(usw_loan *loan)
{
    atomic_store_explicit(&loan->returned, true, memory_order_release);
}

void usw_loans_open(usw_loans *loans, usw_budget *budget)
{
    *loans = (usw_loans){.end = &loans->first, .budget = budget};
    budget->senders++;
}

void usw_loans_close(usw_loans *loans)
{
    usw_loans_collect(loans);
    assert(!loans->first);
    loans->budget->senders--;
}

static usw_loan *add(usw_loans *loans, const void *bytes, size_t size)
{
    usw_loan *loan = must_alloc(1, sizeof *loan);
    loan->bytes = bytes;
    loan->size = size;
    *loans->end = loan;
    loans->end = &loan->next;
    loans->bytes += size;
    return loan;
}

usw_loan *usw_loan_buffer(usw_loans *loans, void *buffer, size_t size)
{
    usw_loan *loan = add(loans, buffer, size);
    loan->buffer = buffer;
    loans->buffered += size;
    loans->budget->used += size;
    return loan;
}

usw_loan *usw_loan_content(usw_loans *loans, const void *bytes, size_t size, uint64_t seq)
{
    usw_loan *loan = add(loans, bytes, size);
    loan->seq = seq;
    if (!loans->oldest_seq)
        loans->oldest_seq = seq;
    return loan;
}

static void forget(usw_loans *loans, usw_loan *loan)
{
    loans->bytes -= loan->size;
    if (loan->buffer) {
        loans->buffered -= loan->size;
        loans->budget->used -= loan->size;
    }
    free(loan->buffer);
    free(loan);
}

void usw_loans_collect(usw_loans *loans)
{
    loans->oldest_seq = 0;
    usw_loan **link = &loans->first;
    for (usw_loan *loan; (loan = *link);) {
        if (atomic_load_explicit(&loan->returned, memory_order_acquire)) {
            *link = loan->next;
            forget(loans, loan);
            continue;
        }
        if (!loans->oldest_seq)
            loans->oldest_seq = loan->seq;
        link = &loan->next;
    }
    loans->end = link;
}

bool usw_loans_over_budget(const usw_loans *loans)
{
    return loans->budget->used > BUDGET && loans->buffered > BUDGET / loans->budget->senders;
}
