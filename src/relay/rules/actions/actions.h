/* The actions. Each carries out scene->planned. If it is neither done nor stopped, the cause is in
 * scene->trouble. */
#pragma once

#include "relay/rules/context.h"

/* FILE and STDIOFILE. If scene->steps has an offset, an earlier attempt began there. */
outcome act_file(stage *scene, const rule *entry, const pq_product *product);

/* Has the file that the action wrote, in a process that was then killed, synced. */
void act_file_sync(stage *scene);

/* PIPE, SPIPE and XPIPE. */
outcome act_pipe(stage *scene, const rule *entry, const pq_product *product);

outcome act_exec(stage *scene, const rule *entry, const pq_product *product);

/* Closes the pipes and waits for the commands, for as long as one of them ends within each
 * time-out; those left then are ended. When the host is stopping, they are left to finish. */
void act_finish(stage *scene);
