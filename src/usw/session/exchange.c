#include "usw/session/exchange.h"

const char *usw_exchange_take(usw_exchange *exchange, const usw_message *message)
{
    usw_mailbox *mailbox = exchange->mailbox;
    if (!mailbox)
        return NULL;
    if (message->consumed > exchange->sent)
        return "an acknowledgement fits no receipts that were sent";
    exchange->peer_stored = MAX(exchange->peer_stored, message->consumed);
    if (!exchange->peer_opened && mailbox->start)
        mailbox->start(mailbox, message->since);
    exchange->peer_opened = true;
    if (!message->number)
        return NULL;
    if (message->number != ++exchange->received ||
        exchange->received > exchange->stored + USW_EXCHANGE_WINDOW)
        return "a batch of receipts is out of order, or beyond the window";
    return mailbox->put && mailbox->put(mailbox, message->entries, message->until)
               ? NULL
               : "a receipt is malformed";
}

bool usw_exchange_next(usw_exchange *exchange, usw_message *message)
{
    usw_mailbox *mailbox = exchange->mailbox;
    if (!mailbox)
        return false;
    uint64_t stored = mailbox->stored ? mailbox->stored(mailbox) : 0;
    if (!exchange->opened) {
        if (!(exchange->opened = !mailbox->resume || mailbox->resume(mailbox, &message->since)))
            return false;
    } else if (exchange->peer_opened && mailbox->get &&
               exchange->sent < exchange->peer_stored + USW_EXCHANGE_WINDOW &&
               mailbox->get(mailbox, &message->entries, &message->until)) {
        message->number = ++exchange->sent;
    } else if (stored == exchange->stored) {
        return false;
    }
    message->type = USW_RECEIPTS;
    message->consumed = exchange->stored = stored;
    return true;
}
