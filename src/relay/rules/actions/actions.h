/* The actions. Each carries out shared->planned. If it is neither done nor stopped, the cause is in
 * shared->trouble. */
#pragma once

#include "relay/rules/context.h"

/* FILE and STDIOFILE. If shared->steps has an offset, an earlier attempt began there. */
outcome act_file(action_context *shared, const rule *entry, const pq_product *product);

/* Has the file that the action wrote, in a process that was then killed, synced. */
void act_file_sync(action_context *shared);

/* PIPE, SPIPE and XPIPE. */
outcome act_pipe(action_context *shared, const rule *entry, const pq_product *product);

outcome act_exec(action_context *shared, const rule *entry, const pq_product *product);

/* Closes the pipes and waits for the commands, for as long as one of them ends within each
 * time-out; those left then are ended. When the process is stopping, they are left to finish. */
void act_finish(action_context *shared);
