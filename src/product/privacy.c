#include "product/privacy.h"

#include <sys/stat.h>

privacy privacy_of_top(privacy around, mode_t mode)
{
    if (~mode & (S_IRGRP | S_IXGRP))
        around.closed |= S_IRWXG;
    if (~mode & (S_IROTH | S_IXOTH))
        around.closed |= S_IRWXO;
    return around;
}

privacy privacy_of_folder(privacy around, mode_t mode)
{
    privacy inside = privacy_of_top(around, mode);
    inside.group_depth += (inside.closed & S_IRWXG) != 0;
    inside.others_depth += (inside.closed & S_IRWXO) != 0;
    return inside;
}
