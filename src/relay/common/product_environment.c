#include "relay/common/product_environment.h"

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "product/feed.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PRODUCT_VARIABLES = 7 };

char **product_environment(const pq_info *info)
{
    char signature[2 * PQ_SIGNATURE_SIZE + 1];
    size_t inherited = 0, count = 0;
    while (environ[inherited])
        inherited++;
    char **list = must_alloc(PRODUCT_VARIABLES + inherited + 1, sizeof *list);
    list[count++] = must_format("PQ_ID=%s", info->id);
    list[count++] = must_format("PQ_FEED=%s", feed_show(info).text);
    list[count++] = must_format("PQ_SIZE=%" PRIu64, info->size);
    list[count++] = must_format("PQ_CREATED=%s", show_exact_time(info->created).text);
    list[count++] = must_format("PQ_ORIGIN=%s", info->origin);
    list[count++] = must_format("PQ_NUMBER=%" PRIu64, info->number);
    list[count++] =
        must_format("PQ_SIGNATURE=%s", hex_encode(signature, info->signature, PQ_SIGNATURE_SIZE));
    for (char **variable = environ; *variable; variable++) {
        bool replaced = false;
        for (size_t i = 0; i < PRODUCT_VARIABLES; i++)
            replaced |= strncmp(*variable, list[i], strcspn(list[i], "=") + 1) == 0;
        if (!replaced)
            list[count++] = *variable;
    }
    return list;
}

void product_environment_free(char **list)
{
    for (size_t i = 0; i < PRODUCT_VARIABLES; i++)
        free(list[i]);
    free((void *)list);
}
