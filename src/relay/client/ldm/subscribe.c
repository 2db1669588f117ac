#include "relay/client/ldm/subscribe.h"

/* Only the feeds of a RECLASS are taken. It drops the signature, and no pattern of a peer's need
 * be compiled here. */
static pq_status narrow(ldm_class *class, const ldm_class *offered, pq_error *error)
{
    uint32_t asked = class->specs[0].feeds, left = 0;
    for (unsigned i = 0; i < offered->count; i++)
        left |= offered->specs[i].feeds & asked;
    class->specs[0].feeds = left;
    if (!left)
        return error_set(error, PQ_INVALID,
                         "refused: it already sends these feeds to this address, by the same "
                         "pattern; stop the other receiver, or write the pattern differently");
    if (left == asked)
        return error_set(error, PQ_INVALID, "refused: it wants another pattern or time asked for");
    return PQ_OK;
}

pq_status ldm_subscribe(link_dial *dial, ldm_connection *connection, const ldm_message *call,
                        uint32_t *granted, pq_error *error)
{
    ldm_class class = *call->class;
    ldm_message message;
    pq_status status = ldm_dial(dial, connection, error);
    while (status == PQ_OK) {
        message = *call;
        message.class = &class;
        if ((status = ldm_ask(dial, connection, &message, error)) != PQ_OK ||
            message.code != LDM_RECLASS)
            break;
        status = narrow(&class, message.class, error);
    }
    if (status != PQ_OK)
        return status;
    if (message.code != LDM_OK)
        return error_set(error, PQ_INVALID, "refused: %s",
                         message.code == LDM_BADPATTERN ? "it cannot use this pattern"
                                                        : "it gave no reason");
    *granted = class.specs[0].feeds;
    dial->connected = clock_steady();
    return PQ_OK;
}
