/* Whom the folders around a file keep from it, so that its copies can keep them out too. A folder
 * keeps out those who cannot both list and enter it. */
#pragma once

#include <sys/types.h>

typedef struct privacy {
    mode_t closed; /* S_IRWXG, S_IRWXO, both or neither */
    /* How many of the folders in the file's id, from the innermost outwards, each cannot see into.
     */
    int group_depth, others_depth;
} privacy;

/* What holds inside a folder of this mode, given what holds around it. The first is for a folder
 * that is no part of the id, such as the watched one. */
privacy privacy_of_top(privacy around, mode_t mode);
privacy privacy_of_folder(privacy around, mode_t mode);
